import shutil
from pathlib import Path

import pytest

from coa_core.commands.check import check, refuse_changed_rank
from coa_core.params import read_params
from coa_core.presets import PRESETS, params_text
from coa_core.stages import STAGES
from coa_core.system.errors import UserError
from tests.graph import ROOT
from tests.params_page import params_page
from tests.workspace import edit


@pytest.fixture
def params(tmp_path):
    return tmp_path / shutil.copy(ROOT / "params.yaml", tmp_path)


def test_the_checkouts_params_serve_every_stage(params):
    assert tuple(read_params(params)) == (*STAGES, "run")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("sead", 1, "sead: unknown key; did you mean seed?"),
        ("rl.group_sise", 4, "rl.group_sise: unknown key; did you mean group_size?"),
        ("sft.learner.lora", 4, "sft.learner.lora: unknown key; did you mean lora_rank?"),
        ("rl.top_p", 0.9, "rl.top_p: unknown key; remove it, or use one of"),  # case O4
        ("rl.group_size", 1, "rl: a group of one has nothing to compare with"),
        ("rl.steps", 0, "rl.steps: it should be greater than 0, not 0"),
        ("rl.reward", "em", "rl.reward: use one of correct, f1, judge, correct_format"),
        ("rl.reward", "judge", "rl.reward is judge, and there is none"),
        ("tools.custom", {"plan": {"path": "a:b"}}, "'plan' cannot be a tag"),
        ("tools.custom", {"t": {"path": "a.py"}}, "tools.custom.t.path: write an import path"),
        ("teacher.prompts", {"writer": {}}, "prompts has 'writer'; choose from planner"),
        ("teacher.prompts", {"reader": {"form": "{txt}"}}, "prompts.reader: its form has {txt}"),
        ("teacher.prompts", {"reader": {"examples": [{"text": "a"}]}}, "example 1 has no `goal`"),
        ("comas.agents", [{"modle": "rl"}], "comas.agents.0.modle: unknown key"),
        ("comas.reward", "no_scoring", "set discussion.evaluations above 1"),
        ("xmas.prices", {"small": {"input": 1, "output": 1}}, "prices lacks ['agent', 'large']"),
        ("xmas_design.teams", ["swarm"], "teams has 'swarm'; choose from proto, debate"),
        ("xmas_design.roles", {"all": {"qa": "huge"}}, "xmas_design.roles names ['huge']"),
        ("rl.learner.learning_rate", -1, "rl.learner: learning_rate must be above 0"),
        ("comas.backend", "tgi", "comas.backend: it should be 'torch' or 'vllm'"),
        ("teacher", {}, "teacher.model: this key is missing"),
        ("xmas.helpers", ["tiny"], "xmas: helpers names ['tiny']"),
        (
            "judge",
            {"url": "http://127.0.0.1:1", "modle": "m"},
            "judge.modle: unknown key; did you mean model?",
        ),
        (
            "data.files",
            {"a": {"path": "x", "use": "train", "limt": 1}},
            "data.files.a.limt: unknown key; did you mean limit?",
        ),
    ],
)
def test_a_mistake_names_the_key_and_the_fix_once(params, key, value, message):
    edit(params.parent, {key: value})
    with pytest.raises(UserError) as error:
        read_params(params)
    assert str(error.value).count(message) == 1


def test_an_adapter_cannot_go_on_at_another_rank_but_can_be_merged(params):
    edit(params.parent, {"rl.learner.lora_rank": None, "comas.learner.lora_rank": 8})
    refuse_changed_rank(read_params(params))
    edit(params.parent, {"rl.enabled": False})
    with pytest.raises(UserError, match=r"comas\.learner\.lora_rank: sft hands on .* rank 16"):
        refuse_changed_rank(read_params(params))


def test_a_source_can_be_a_folder_and_a_pattern_needs_a_key_of_its_own(params, monkeypatch):
    monkeypatch.chdir(params.parent)
    (params.parent / "texts").mkdir()
    (params.parent / "tasks.jsonl").touch()
    tasks, mine = {"path": "tasks.jsonl", "use": "train"}, {"path": "texts", "use": "corpus"}
    edit(params.parent, {"data.files": {"tasks": tasks, "mine": mine}})
    check()
    edit(params.parent, {"data.files.mine": {"path": "texts/*.csv", "use": "train"}})
    with pytest.raises(UserError, match=r'mine\.path: .*`path: texts` and `pattern: "\*\.csv"`'):
        check()


@pytest.mark.parametrize("text", ["seed: [sk-secret\nrl: 1", "a: sk-secret\na: sk-secret"])
def test_broken_yaml_names_the_line_and_quotes_nothing(params, text):
    params.write_text(text)
    with pytest.raises(UserError, match="line 2") as error:
        read_params(params)
    assert "sk-secret" not in str(error.value)


@pytest.mark.parametrize(
    "value", ["[" * 40 + "]" * 40, "[" * 2000 + "]" * 2000, "&itself [*itself]"], ids=len
)
def test_nesting_too_deep_gets_a_message(params, value):
    params.write_text(f"judge: {{extra_body: {{a: {value}}}}}")
    with pytest.raises(UserError, match="nested more than 32 levels"):
        read_params(params)


def test_a_section_may_be_left_out_or_empty(params, monkeypatch):
    monkeypatch.chdir(params.parent)
    edit(params.parent, {"tools": None})
    check()
    assert read_params()["rl"].tools.top_k == 3
    edit(params.parent, {"rl": {"enabled": False}})
    check()


@pytest.fixture
def made(tmp_path, monkeypatch):
    def workspace(preset):
        Path("params.yaml").write_text(params_text(preset, (ROOT / "params.yaml").read_text()))
        return read_params()

    monkeypatch.chdir(tmp_path)
    return workspace


def test_a_preset_that_needs_vllm_does_not_pass_without_it(made, monkeypatch):
    made("gpu")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(UserError, match="backend is vllm, but vLLM is not installed"):
        check()


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_is_valid_and_keeps_the_comments(preset, made, tmp_path):
    params, text = made(preset), (tmp_path / "params.yaml").read_text()
    refuse_changed_rank(params)
    assert params["rl"].sandbox.require_isolation or not preset.startswith(("gpu", "paper"))
    assert text.startswith(PRESETS[preset].read_text().splitlines()[0])
    assert "# drives the whole run" in text


def test_the_quickstart_is_the_checkouts_short_file(made, tmp_path):
    made("quickstart")
    assert (tmp_path / "params.yaml").read_text() == (ROOT / "params.yaml").read_text()
    assert len((ROOT / "params.yaml").read_text().splitlines()) < 100


def test_a_preset_starts_from_the_defaults_and_not_from_the_quickstart(made):
    params = made("gpu")
    sft, rl, comas = params["sft"].sft, params["rl"].rl, params["comas"].comas
    assert (sft.closing_review, rl.mini_batches, rl.group_size) == (True, 1, 8)
    assert comas.discussion.max_tokens == 256 and params["xmas_design"].xmas.helpers == ()


def test_the_page_of_params_is_current_and_describes_every_key():
    assert (ROOT / "docs" / "params.md").read_text() == params_page()
    assert "|  |\n" not in params_page()


def test_a_no_break_space_is_named_on_its_own_line(params):
    params.write_text("# Pasted\nseed:\xa00\nstudent: m\n", encoding="utf-8")
    with pytest.raises(UserError, match="line 2 has a no-break space"):
        read_params(params)
