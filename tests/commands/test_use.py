"""`coa ask`, `export` and `doctor`, the Python API's example, and the wheel."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoTokenizer

from coa_core.models.engine import backend
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.toolbox import Toolbox
from coa_core.serving.assistant import Streaming
from coa_core.types import Sample
from tests.graph import ROOT
from tests.servers import Response, serve
from tests.tiny import FakeTool, plain_model, renderer
from tests.workspace import edit, run

pytestmark = pytest.mark.slow


async def test_streaming_gives_the_episode_in_pieces_and_stops_inside_a_chunk():
    turns = {False: "<plan>héé 日本</plan><code>1</code>and on", True: "<answer>1</answer>and on"}

    async def sample(tokens, settings):
        seen = renderer().decode(tokens)
        whole = renderer().encode(turns["</observation>" in seen])
        start = max(n for n in range(len(whole)) if tokens[len(tokens) - n :] == whole[:n])
        return Sample(
            part := whole[start : start + settings.max_tokens], [0.0] * len(part), "length", 0
        )

    heard = []
    policy = Streaming(
        SimpleNamespace(sample=sample, tokens=renderer()), lambda *piece: heard.append(piece)
    )
    tools = Toolbox([FakeTool("code", "1")])
    agent = Agent(policy, tools, AgentSettings(), True, lambda text: heard.append((text, False)))
    done = await agent.run("q", 0, 0)
    assert done.answer == "1" and "and on" not in done.transcript
    assert "".join(text for text, _ in heard) == done.transcript
    assert [text for text, own in heard if not own] == ["<observation>1</observation>"] and len(
        heard
    ) > 6


def test_a_file_of_questions_gives_lines_in_order_and_one_bad_question_loses_nothing(coa, tmp_path):
    (tmp_path / "q.txt").write_text(f"Who?\n{'long ' * 900}\nWhy?\n")
    lines = list(
        map(json.loads, coa("ask", "--file", str(tmp_path / "q.txt"), status=75).out.splitlines())
    )
    assert [("error" in line, line["id"]) for line in lines] == [
        (False, "0"),
        (True, "1"),
        (False, "2"),
    ]
    assert lines[0]["generated_tokens"] > 0 and lines[0]["transcript"]


def test_a_question_is_streamed_without_control_characters(coa):
    shown = coa(
        "ask",
        "Who?",
        "--model",
        "sft",
        "--temperature",
        "5",
        status="coa: the model gave no answer.",
    )
    assert shown.err.strip() and not re.search("[\x00-\x08\x1b]", shown.err)
    assert "[m]" in coa("ask", "Who?", "--model", "team").err
    assert "Cannot read none.json" in coa("ask", "Who?", "--model", "none.json", status=2).err


def test_the_documented_python_example_runs(coa, capsys):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text(), re.S)[1]
    exec(example, {})
    assert re.search(r"\d+ tokens", capsys.readouterr().out)


def test_the_documented_plug_ins_are_the_ones_that_tests_run():
    page = (ROOT / "docs/python-api.md").read_text()
    for file in (ROOT / "plugins").glob("*.py"):
        assert file.read_text().split("\n\n\n")[1] in page


def test_an_export_is_the_same_model_to_plain_transformers(coa, tiny, tmp_path):
    coa("export", str(folder := tmp_path / "out"), "--model", "rl", "--dtype", "float32")
    tokens = torch.tensor([AutoTokenizer.from_pretrained(folder).encode("a cat")])
    adapted = PeftModel.from_pretrained(plain_model(tiny()), "artifacts/rl/model")
    merged, expected, base = (
        m(tokens).logits for m in (plain_model(folder), adapted, plain_model(tiny()))
    )
    assert torch.allclose(merged, expected, atol=1e-4) and not torch.allclose(
        merged, base, atol=1e-2
    )
    card = (folder / "README.md").read_text()
    assert "Tools: code." in card and str(tmp_path.parent) not in card
    assert "exists" in coa("export", str(folder), status=2).err
    (tmp_path / "q.txt").write_text("Who?")
    asked = (
        coa("ask", "--file", str(tmp_path / "q.txt"), "--model", m).out for m in ("rl", str(folder))
    )
    assert len(set(asked)) == 1


def test_an_export_is_in_16_bits_and_as_readable_as_any_other_file(coa, tmp_path):
    coa("export", str(folder := tmp_path / "out"))
    (tmp_path / "plain").touch()
    assert {each.dtype for each in load_file(folder / "model.safetensors").values()} == {
        torch.bfloat16
    }
    assert {file.stat().st_mode for file in folder.iterdir()} == {
        (tmp_path / "plain").stat().st_mode
    }


def test_the_doctor_passes_a_sound_workspace_and_shows_the_mask(coa):
    report = coa("doctor").out
    assert "FAIL" not in report
    assert re.search(r"trained +<code>.*\n +masked +<observation>42", report)
    assert all(f"ok   {name}" in report for name in ("disk", "memory", "sampler and learner"))


def test_the_doctor_does_not_hold_an_int8_teacher_to_a_learners_precision(coa, tiny, tmp_path):
    edit(tmp_path / "copy", {"teacher.model": f"{tiny()}:int8"})
    report = coa("doctor").out
    assert f"ok   sampler and learner of {tiny()}:int8: not checked" in report
    assert f"ok   sampler and learner of {tiny()}: their log-probabilities" in report


def test_the_doctor_names_each_fault_with_its_fix(coa, tiny, tmp_path, monkeypatch):
    bare = shutil.copytree(tiny(), tmp_path / "bare")
    (bare / "chat_template.jinja").unlink()
    pick = backend._pick
    monkeypatch.setattr(
        backend, "_pick", lambda *args: [(r, t, p - 0.1) for r, t, p in pick(*args)]
    )
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1))
    with serve(Response({"error": "no"}, 401)) as server:
        files = {"mine": {"path": "gone.csv", "use": "train"}}
        changes = {
            "judge": {"url": server.url, "model": "m"},
            "teacher.model": str(bare),
            "data.files": files,
        }
        edit(
            tmp_path / "copy",
            changes | {"rl.reward": "plugins.rewards:nothing", "sampler.cache_tokens": 10**12},
        )
        report = coa("doctor", status=2).out
    failed = list(dict.fromkeys(re.findall(r"^FAIL (\w+)", report, re.M)))
    assert failed == ["data", "rl", "endpoint", "template", "disk", "memory", "sampler"]
    assert all(
        fix in report for fix in ("api_key_env", "chat_template.jinja", "or sampler.cache_tokens")
    )


def test_help_imports_nothing_heavy():
    code = "import sys, coa_core.cli; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "polars", "pydantic", "mlflow", "numpy"} & set(loaded)


def test_a_wheel_holds_all_that_a_workspace_needs(tmp_path):
    run(ROOT, "hatchling", "build", "--target", "wheel", "--directory", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    sources = {f.relative_to(ROOT) for f in (ROOT / "coa_core").rglob("*.*") if f.suffix != ".pyc"}
    assert all((site / file).is_file() for file in sources)
    run(tmp_path, "coa_core", "init", "space", "--preset", "smoke", env={"PYTHONPATH": str(site)})
    run(tmp_path / "space", "dvc", "repro", "prepare", env={"PYTHONPATH": str(site)})
    assert (tmp_path / "space/artifacts/prepare/test.parquet").exists()
