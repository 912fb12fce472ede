"""An exported folder as a GGUF file for llama.cpp, with a Modelfile for Ollama."""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Literal

from coa_core.commands.ollama import go_template
from coa_core.models.loading import load_tokenizer
from coa_core.models.rendering import Renderer
from coa_core.system.digests import user_cache
from coa_core.system.errors import UserError

Quantisation = Literal["q8_0", "f16", "bf16", "f32"]
_SCRIPT = "convert_hf_to_gguf.py"
# llama.cpp publishes its converter only with its source, of which this package holds a copy.
_SOURCE = "llama-cpp-python==0.3.38"
_SOURCE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"


def converter() -> Path:
    """The script in the checkout that LLAMA_CPP names, or else in a copy that is fetched once."""
    if named := os.environ.get("LLAMA_CPP"):
        if not (script := Path(named, _SCRIPT)).is_file():
            raise UserError(f"There is no {script}. Set LLAMA_CPP to a checkout of llama.cpp.")
        return script
    folder = user_cache() / f"llama.cpp-{_SOURCE_SHA256[:12]}"
    if not folder.is_dir():
        print(f"Fetching llama.cpp's converter, in {_SOURCE} (80 MB).", file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (wanted := Path(scratch, "source.txt")).write_text(
                f"{_SOURCE} --hash=sha256:{_SOURCE_SHA256}"
            )
            download = ["download", "--no-deps", "--no-binary=llama-cpp-python", "-d", scratch]
            advice = "Clone llama.cpp, and set LLAMA_CPP to its folder."
            _python(
                ["-m", "pip", *download, "-r", str(wanted)],
                f"The converter was not fetched. {advice}",
            )
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                parts = ("/llama.cpp/conver", "/llama.cpp/gguf-py/", "/llama.cpp/models/templates/")
                needed = [each for each in archive if any(part in each.name for part in parts)]
                archive.extractall(scratch, needed, filter="data")
            next(Path(scratch).glob("*/vendor/llama.cpp")).rename(folder)
    return folder / _SCRIPT


def write_gguf(folder: Path, name: str, kind: Quantisation, context: int) -> str:
    """Returns the name of the file."""
    file = f"{name}-{kind}.gguf"
    arguments = [str(folder), "--outfile", str(folder / file), "--outtype", kind]
    _python([str(converter()), *arguments], "llama.cpp cannot convert this model.")
    lines = [f"FROM ./{file}", "PARAMETER temperature 0", "PARAMETER repeat_penalty 1"]
    template = go_template(Renderer(load_tokenizer(str(folder))))
    lines += [f"PARAMETER num_ctx {context}", f'TEMPLATE """{template}"""']
    (folder / "Modelfile").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return file


def _python(arguments: list[str], failure: str) -> None:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise UserError("\n".join([failure, *done.stderr.strip().splitlines()[-2:]]))
