"""`coa export`: a checkpoint as one merged Hugging Face folder, with a model card."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from peft import PeftModel
from transformers import GenerationConfig

from coa_core import __version__
from coa_core.commands.gguf import Quantisation, converter, write_gguf
from coa_core.commands.options import (
    Model,
)
from coa_core.data.tables import read_parts
from coa_core.models.folders import adapter_config, base_of, refuse_other_base
from coa_core.models.loading import load_model, load_tokenizer
from coa_core.models.rendering import Renderer
from coa_core.params import read_params
from coa_core.report.tables import agreement_note
from coa_core.rollouts.native_template import defaults, native_template
from coa_core.rollouts.tag_format import agent_messages
from coa_core.rollouts.toolbox import ToolSpec, specs_of
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import (
    OWN,
    Checkpoint,
    checkpoint_named,
    find_checkpoint,
    record_training,
)
from coa_core.system.errors import UserError

TOOLS_FILE = "tools.json"
_ON_SQL = """

The user's message is the database's schema and then the question, as in the workspace's
`artifacts/filter/kept.jsonl`. Run each `sql` call read-only, and take the last query that ran as
the answer. `coa serve --model FOLDER` does all of this."""


def export(
    folder: Path,
    /,
    model: Model = None,
    *,
    gguf: Quantisation | None = None,
    dtype: Literal["bfloat16", "float16", "float32"] = "bfloat16",
) -> None:
    """Merges any adapter into its base.

    Args:
        gguf: Also write a GGUF file of this type for llama.cpp, and a Modelfile for Ollama.
        dtype: The type in which the weights are stored.
    """
    params: Any = read_params()["evaluate"]
    checkpoint = find_checkpoint(model, params.student)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists, and is left as it is. Name a new folder.")
    if gguf:
        converter()
    base = base_of(checkpoint.source)
    merged = load_model(base, torch.device("cpu"), torch.float32)
    refuse_other_base(checkpoint.source)
    if adapter_config(checkpoint.source):
        merged = PeftModel.from_pretrained(merged, checkpoint.source).merge_and_unload()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as scratch:
            draft = Path(scratch, "model")
            merged.to(getattr(torch, dtype)).save_pretrained(draft)
            _spell_layers_as_published(draft / "config.json")
            tokenizer, agent, use = load_tokenizer(base), checkpoint.settings(params.agent), ""
            if agent.format == "native":
                use = _save_natively(tokenizer, draft, agent.system) + _ON_SQL * bool(
                    params.tools.sql
                )
            elif checkpoint.distilled and (specs := _trained_tools()):
                use = use_in_tags(specs, agent.system)
            tokenizer.save_pretrained(draft)
            checkpoint.trained(draft, agent)
            (draft / "README.md").write_text(
                model_card(checkpoint, params.student, use), encoding="utf-8"
            )
            record_training(draft, checkpoint.source)
            if gguf:
                write_gguf(draft, folder.resolve().name, gguf, params.sampler.context_tokens)
            for file in draft.glob(
                "*.safetensors"
            ):  # That library leaves them to their owner alone.
                shutil.copymode(draft / "config.json", file)
            draft.rename(folder)
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Name another folder."
        ) from error
    print(f"Exported {checkpoint.source} to {folder}.")


def _spell_layers_as_published(path: Path) -> None:
    """transformers renames Granite's layers, and other programs then take them for Mamba."""
    config = json.loads(path.read_text())
    if config["model_type"] == "granitemoehybrid":
        names = {"full_attention": "attention", "linear_attention": "mamba"}
        config["layer_types"] = [names.get(each, each) for each in config["layer_types"]]
        path.write_text(json.dumps(config, indent=2) + "\n")


def _trained_tools() -> list[ToolSpec]:
    kept = paths.table("filter", "kept")
    first = next(read_parts(kept)).head(1).to_dicts() if kept.is_file() else []
    return specs_of(first[0]) if first else []


def _save_natively(tokenizer: Any, folder: Path, system: str) -> str:
    """Saves all that training added to the chat template. Returns how to serve it."""
    codec = Renderer(tokenizer)
    template = native_template(codec, thinking=True)
    tokenizer.chat_template = defaults(system) + template.prelude + tokenizer.get_chat_template()
    generation = GenerationConfig.from_pretrained(folder)
    generation.eos_token_id = sorted(codec.ends)
    generation.save_pretrained(folder)
    functions = [spec.function for spec in _trained_tools()]
    (folder / TOOLS_FILE).write_text(json.dumps(functions, indent=2) + "\n")
    return use_natively(template.parser)


def model_card(checkpoint: Checkpoint, student: str, use: str) -> str:
    own = Path(checkpoint.source).parent in (paths.ARTIFACTS / "sft", paths.ARTIFACTS / "rl")
    base = base_of(checkpoint.source)
    base = student if own and base == checkpoint.source else base  # full weights name none
    header = {"library_name": "transformers", "pipeline_tag": "text-generation"}
    header |= {} if Path(base).exists() else {"base_model": base}
    lines = ["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---", ""]
    lines += ["# Chain-of-agents model", ""]
    lines += [f"Trained with coa-core {__version__}. The base model's licence applies to it.", ""]
    return "\n".join(lines + ["## Use", "", use, ""] * bool(use) + _results(checkpoint))


def use_in_tags(specs: Sequence[ToolSpec], system: str) -> str:
    prompt = agent_messages("", specs, system=system)[0]["content"].replace("\n", "\n    ")
    stops = ", ".join(f"`</{tag}>`" for tag in (*(spec.name for spec in specs), "answer"))
    return (
        f"The system prompt is:\n\n    {prompt}\n\n"
        f"Stop at {stops}. After a tool's closing tag, run the tool, append its output as "
        "`<observation>…</observation>`, and go on in the same turn. "
        '`coa ask --model FOLDER "question"` and `coa serve` do this.'
    )


def use_natively(parser: str) -> str:
    return f"""```sh
vllm serve FOLDER --host 127.0.0.1 --enable-auto-tool-choice --tool-call-parser {parser}
```

Send the tools in `{TOOLS_FILE}` as `tools`, run the `tool_calls` of each reply, and send back that
reply and the results. A conversation with no system message gets the one that the model was trained
with. A reply's `content` opens with the agent's steps in `<think>…</think>`. Keep them in the
conversation, and show a user only what follows."""


def _results(checkpoint: Checkpoint) -> list[str]:
    """Returns scores only if `evaluate` ran after these very weights were made."""
    file = paths.METRICS / "evaluate.json"
    for stage, row in json.loads(file.read_text()).items() if file.is_file() else ():
        record = paths.ARTIFACTS / stage / "models.json"
        fresh = stage in OWN and record.is_file() and record.stat().st_mtime <= file.stat().st_mtime
        if fresh and checkpoint_named(stage).source == checkpoint.source:
            return [
                "## Results",
                "",
                f"{row['accuracy']:.1%} right (95% interval {row['ci_low']:.1%} to "
                f"{row['ci_high']:.1%}) on {row['n']} tasks of the workspace's "
                f"{row.get('split', 'test')} split, with its tools, before merging.",
                *agreement_note({stage: row}),
                "",
            ]
    return []
