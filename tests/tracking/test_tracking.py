"""MLflow and DVC's experiments, on stages that need no model."""

import json
import shutil
import socket

import pytest

from coa_core.runtime.run import spans_of
from coa_core.tracking.server import TrackingServer
from tests.tiny_pipeline import make_workspace
from tests.workspace import commit, metrics, run, runs_in


def test_a_span_is_an_agent_or_a_tool_with_its_observation():
    transcript = "<plan>a</plan>\n<code>1</code><observation>2</observation><answer>2</answer><thi"
    assert spans_of({"blocks": [], "transcript": transcript}) == [
        ("plan", "AGENT", None, "a"),
        ("code", "TOOL", "1", "2"),
        ("answer", "AGENT", None, "2"),
    ]


def test_a_native_episode_has_its_tools_and_its_answer_as_spans():
    blocks = {"task-context": "t(a)", "sql": "SELECT 1", "observation": "1", "answer": "One."}
    episode = {
        "blocks": [{"tag": tag, "text": text} for tag, text in blocks.items()],
        "transcript": "<tool_call>{}</tool_call><tool_response>1</tool_response>One.",
    }
    assert spans_of(episode) == [
        ("task-context", "UNKNOWN", None, "t(a)"),
        ("sql", "TOOL", "SELECT 1", "1"),
        ("answer", "AGENT", None, "One."),
    ]


@pytest.mark.slow
def test_pipeline_runs_are_named_for_what_changed_and_last_as_long_as_their_stages(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # so that what MLflow sets is undone
    server, usual = TrackingServer(), dict.fromkeys("abcde", "0")
    assert server.comparison_page().endswith("/runs")
    changes = [{}, {"a": "1"}, {"a": "1"}, {"a": "x" * 99, "b": "1", "c": "1", "d": "1", "e": "1"}]
    for number, changed in enumerate(changes):
        at, start = 10**6 + 1000 * number, {"name": "pipeline", "params": usual | changed}
        server.deliver(tmp_path, str(number), "start", at, start | {"earlier_s": 60 * number})
        server.deliver(tmp_path, str(number), "end", at, {"status": "FINISHED"})
    runs = [each.info for each in runs_in(tmp_path)[1]]
    assert {each.run_name: each.end_time - each.start_time for each in runs} == {
        "pipeline 1": 0,
        "pipeline 2: a=1": 60_000,
        "pipeline 3": 120_000,
        "pipeline 4: a, b=1, c=1, 2 more": 180_000,
    }
    assert all(each.run_id in server.comparison_page() for each in runs)


@pytest.mark.slow
def test_a_server_that_is_down_costs_neither_the_stage_nor_its_metrics(tmp_path, tiny):
    folder = make_workspace(tmp_path, tiny())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = {"MLFLOW_TRACKING_URI": f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}"}
        done = run(folder, "coa_core", "stage", "prepare", env=down)
    assert "`coa sync`" in done.stderr
    assert "hunter2" not in done.stderr + "".join(
        p.read_text() for p in folder.glob(".coa/*/*.json")
    )
    assert "were delivered" in run(folder, "coa_core", "sync").stdout
    client, (found,) = runs_in(folder)
    assert found.info.status == "FINISHED"
    assert found.data.metrics["passages"] == metrics(folder, "prepare")["passages"]
    assert "prepare.json" in [file.path for file in client.list_artifacts(found.info.run_id)]
    assert [path.name for path in (folder / ".coa" / "outbox").iterdir()] == ["lock"]

    client.delete_experiment(found.info.experiment_id)
    run(folder, "coa_core", "stage", "prepare")
    assert "was deleted; restore it" in run(folder, "coa_core", "sync", status=75).stderr
    client.restore_experiment(found.info.experiment_id)
    run(folder, "coa_core", "sync")
    assert [each.info.status for each in runs_in(folder)[1]] == ["FINISHED"] * 2


@pytest.mark.slow
def test_a_temporary_experiment_is_tracked_in_the_real_workspace(tmp_path, tiny):
    folder = make_workspace(tmp_path, tiny())
    commit(folder)
    run(folder, "dvc", "exp", "run", "--temp", "-n", "few", "-S", "data.splits.rl=2", "prepare")
    shown = json.loads(run(folder, "dvc", "metrics", "diff", "HEAD", "few", "--json").stdout)
    assert shown["metrics/prepare.json"]["tasks.rl"]["new"] == 2
    (found,) = (each for each in runs_in(folder)[1] if each.info.run_name == "prepare")
    assert found.data.params["data.splits.rl"] == "2"


@pytest.mark.slow
def test_a_copied_workspace_keeps_its_artifacts_to_itself(tmp_path, tiny):
    original, copy = make_workspace(tmp_path / "original", tiny()), tmp_path / "copy"
    run(original, "coa_core", "stage", "prepare")
    shutil.copytree(original, copy)
    before = sorted((original / "mlruns").rglob("*"))
    run(copy, "coa_core", "stage", "prepare")
    assert sorted((original / "mlruns").rglob("*")) == before
    places = [each.info.artifact_uri for each in runs_in(copy)[1]]
    assert len(places) == 2 and all(place.startswith(copy.as_uri()) for place in places)
