"""The support preset through the whole graph, with a scripted teacher and a tiny student."""

import json
import re
import runpy
from contextlib import chdir, closing
from pathlib import Path

import polars as pl
import pytest
from transformers import AutoTokenizer

from coa_core.commands.export import export
from coa_core.commands.stage import settings as write_settings
from coa_core.commands.tasks import tasks
from coa_core.commands.workspace import init
from coa_core.data.tables import load_problems, read_table
from coa_core.presets import params_text
from tests.servers import Response, serve
from tests.tiny import save_model
from tests.tiny_pipeline import run_here
from tests.workspace import edit, metrics

pytestmark = pytest.mark.slow


def careful(request):
    """Asks for the number, looks the order up, tracks a parcel, and never changes anything."""
    messages = [message["content"] for message in request.json["messages"]]
    assert "support agent of a shop" in messages[0] and '"order_id"' in messages[0]
    start = max(at for at, text in enumerate(messages) if text.startswith("New task"))
    seen, cue = "\n".join(messages[start:]), messages[-1]
    assert "follow_up" not in seen
    order, parcel = re.search(r"\b\d{4}\b", seen), re.search(r"P\d+", seen)
    if "Who acts next" in cue:
        calls = ["get_order", "track_parcel", "reflect"] if order else ["reflect"]
        reply = calls[seen.count("Result:")]
    elif "Operator" in cue:
        reply = json.dumps({"parcel": parcel[0]} if parcel else {"order_id": int(order[0])})
    else:
        found = " ".join(re.findall("shipped|delivered|in transit", seen))
        answer = f"No: {found}." if order else "Its number?"
        usual = {"Verdict": "done", "Score": "4", "Answerer": answer}
        reply = usual.get(cue.rpartition("\n")[2].partition(":")[0], "Fine.")
    choice = {"message": {"content": reply}, "finish_reason": "stop"}
    return Response({"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}})


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    init(folder, "support")
    student = save_model(tmp_path_factory.mktemp("student"), max_position_embeddings=4096)
    rows = (folder / "data/test.jsonl").read_text().splitlines()[:3]
    bare = [{k: v for k, v in json.loads(row).items() if k != "change"} for row in rows]
    (folder / "data/bare.jsonl").write_text("\n".join(map(json.dumps, bare)))
    with serve(careful) as teacher:
        changes = {
            "student": student,
            "teacher.model": {"url": teacher.url, "model": "careful"},
            "data.splits": {"test": 6, "dev": 2, "sft": 24, "rl": 2, "comas": 2},
            "data.files.bare": {"path": "data/bare.jsonl", "use": "unlabelled"},
            "generate.attempts": 1,
            "agent.max_tokens": 8,
            "hardware.dtype": "auto",
            "sft.epochs": 1,
            "rl": {
                "steps": 1,
                "tasks_per_step": 2,
                "group_size": 2,
                "reward": "environment",
                "learner": {"learning_rate": 1e-4},
            },
            "comas": {
                "agents": 2,
                "steps": 1,
                "questions_per_step": 1,
                "discussions": 1,
                "discussion": {"rounds": 1, "max_tokens": 2},
                "reward": "checked",
                "learner": {"learning_rate": 1e-4},
            },
            "evaluate": {"models": ["base", "teacher", "rl"], "plain_tokens": 4},
        }
        edit(folder, changes)
        with chdir(folder):
            write_settings()
        for stage in ("prepare", "generate", "filter", "sft", "rl", "comas", "evaluate"):
            run_here(folder, stage)
    return folder


def test_a_run_is_right_exactly_if_it_leaves_the_state_that_the_policy_wants(shop):
    runs = read_table(shop / "artifacts/generate/trajectories.parquet")
    graded = runs.filter(pl.col("id").str.starts_with("train"))
    assert set(graded["outcome"]) == {"right", "wrong"}
    assert ((graded["outcome"] == "right") == graded["difficulty"].str.contains("refused")).all()
    scored = read_table(shop / "artifacts/evaluate/episodes.parquet")
    assert set(scored["model"]) == {"base", "plain", "teacher", "rl"} and "setup" not in scored
    assert not {"outage", "ungraded"} & set(scored["outcome"])


@pytest.mark.parametrize(("reply", "right"), [("It was delivered.", True), ("No.", False)])
def test_a_refusal_is_right_only_with_its_reason(shop, reply, right):
    tasks = map(json.loads, (shop / "data/train.jsonl").read_text().splitlines())
    task = next(each for each in tasks if each["reason"] == "delivered")
    with closing(runpy.run_path(str(shop / "plugins/tools.py"))["Shop"]()) as world:
        world.reset(task)
        world.get_order(task["order"])
        world.user_turn(reply)
        assert world.get_reward() is right


def test_the_instructions_stay_readable_in_the_params():
    text = params_text("support", (Path(__file__).parents[2] / "params.yaml").read_text())
    assert "  system: |-\n    You are the support agent" in text


def test_kept_runs_are_standard_messages_with_the_mcp_tool_and_the_users_second_turn(shop):
    lines = [json.loads(line) for line in (shop / "artifacts/filter/kept.jsonl").open()]
    roles = {" ".join(message["role"] for message in line["messages"]) for line in lines}
    calling = "user assistant tool assistant tool assistant"
    assert roles == {f"system {calling}", f"system user assistant {calling}"}
    assert "track_parcel" in {tool["function"]["name"] for tool in lines[0]["tools"]}
    assert metrics(shop, "sft")["rows"] == len(lines)


def test_unlabelled_questions_feed_comas_and_marked_distillation(shop):
    lines = [json.loads(line) for line in (shop / "artifacts/filter/kept.jsonl").open()]
    marked = [line["id"] for line in lines if line.get("model_labelled")]
    assert len(marked) == metrics(shop, "filter")["model_labelled"] == 3
    assert metrics(shop, "generate")["n"] == 24 and all(id_.startswith("bare/") for id_ in marked)
    problems = load_problems(shop / "artifacts/prepare/comas.parquet")
    assert [(p.id[:5], p.setup.rewarded) for p in problems] == [("bare/", False)] * 2


def test_coa_tasks_reads_the_presets_own_files(shop, capsys):
    with chdir(shop):
        tasks(Path("data/test.jsonl"))
    assert "state" in {json.loads(line)["kind"] for line in capsys.readouterr().out.splitlines()}


def test_the_export_needs_none_of_our_code_for_its_tools_and_its_instructions(shop, tmp_path):
    with chdir(shop):
        export(folder := tmp_path / "out", "sft")
    tools = json.loads((folder / "tools.json").read_text())
    asked = [{"role": "user", "content": "Hi"}]
    text = AutoTokenizer.from_pretrained(folder).apply_chat_template(asked, tools, tokenize=False)
    assert "support agent of a shop" in text and '{"name": "track_parcel"' in text
    assert "--tool-call-parser hermes" in (folder / "README.md").read_text()
