"""The smoke preset through `dvc repro`, on the real models."""

import json
import re
import shutil

import polars as pl
import pytest
from safetensors.torch import load_file

from coa_core.evaluation.intervals import wilson
from coa_core.stages import STAGES
from tests.workspace import commit, edit, metrics, repro, run, runs_in

pytestmark = pytest.mark.slow
AFTER_RL = {"rl", "comas", "comas_audit", "evaluate", "xmas_bench", "xmas_design", "report"}


def new_workspace(folder):
    run(folder, "coa_core", "init", ".", "--preset", "smoke")
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = new_workspace(tmp_path_factory.mktemp("smoke"))
    edit(folder, {"rl.reward": "tests.rewards:arbitrary"})  # so that RL has something to learn
    commit(folder)
    assert sorted(repro(folder)) == sorted(["settings", *STAGES])
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_every_model_is_scored_with_an_interval_and_a_cost(finished):
    scores = metrics(finished, "evaluate")
    assert list(scores) == ["base", "plain", "teacher", "sft", "rl", "comas"]
    episodes = pl.read_parquet(finished / "artifacts" / "evaluate" / "episodes.parquet")
    for name, row in scores.items():
        right = len(episodes.filter(model=name, outcome="right"))
        found = row["accuracy"], row["ci_low"], row["ci_high"]
        assert found == pytest.approx((right / 3, *wilson(right, 3)))
        assert row["n"] == 3 and row["tokens_per_task"] > 0
    assert "3 tasks are too few to mean" in (finished / "reports" / "index.html").read_text()


def test_weights_move_exactly_where_a_stage_made_an_update(finished):
    """With so few turns an agent's rewards can all be equal, and which differs between CPUs."""

    def total(folder):
        weights = load_file(finished / "artifacts" / folder / "adapter_model.safetensors")
        return sum(each.double().sum().item() for each in weights.values())

    rl, comas = metrics(finished, "rl"), metrics(finished, "comas")
    assert rl["updates"] and total("rl/model") != total("sft/model")
    assert set(comas["updates_by_agent"]) == {"agent0"}
    for agent, updates in comas["updates_by_agent"].items():
        kept = comas["dev"][agent]
        assert (total(f"comas/{agent}") != total("rl/model")) == bool(updates and kept["best_step"])
        assert (kept["dev_accuracy"] > kept["dev_at_start"]) == bool(kept["best_step"])


def test_sft_learns_and_the_sampler_agrees_with_the_learner(finished):
    sft, *later = (
        pl.read_parquet(finished / "artifacts" / stage / "curve.parquet")
        for stage in ("sft", "rl", "comas")
    )
    assert sft["loss"].tail(4).mean() < sft["loss"].head(4).mean() / 2
    gaps = [gap.max() for curve in later for gap in curve if gap.name.endswith("sampler_gap")]
    assert max(gaps) < 1e-3


def test_mlflow_has_each_stage_under_the_pipelines_run(finished):
    client, found = runs_in(finished)
    runs = {each.info.run_name: each for each in found}
    whole = runs.pop("pipeline 1")
    assert set(runs) == set(STAGES[:-1])
    for each in runs.values():
        assert each.data.tags["mlflow.parentRunId"] == whole.info.run_id
        assert each.data.params and client.list_artifacts(each.info.run_id)
        assert each.data.metrics or each.info.run_name == "synthesize"  # which is off
    assert whole.data.metrics["sft.accuracy"] == metrics(finished, "evaluate")["sft"]["accuracy"]
    assert whole.data.params["rl.steps"] == "1"
    stages = sum(each.info.end_time - each.info.start_time for each in runs.values())
    assert whole.info.end_time - whole.info.start_time > 0.9 * stages
    tags = runs["rl"].data.tags
    assert tags["dvc.artifacts/sft"] in (finished / "dvc.lock").read_text()
    assert len(tags["mlflow.source.git.commit"]) == 40
    assert "system/cpu_utilization_percentage" in runs["rl"].data.metrics
    assert len(client.get_metric_history(runs["sft"].info.run_id, "train.loss")) > 4


def test_mlflow_has_models_without_their_weights_and_episodes_as_traces(finished):
    client, found = runs_in(finished)
    experiment = [found[0].info.experiment_id]
    models = {model.name: model.tags for model in client.search_logged_models(experiment)}
    assert set(models) == {"sft", "rl", "comas-agent0"}
    assert (finished / models["rl"]["dvc.path"] / "adapter_model.safetensors").exists()
    assert not list((finished / "mlruns").rglob("*.safetensors"))
    traces = client.search_traces(locations=experiment)
    spans = {(span.name, span.span_type) for trace in traces for span in trace.data.spans}
    assert len(traces) == 10 + 6 * 3
    assert {("teacher", "AGENT"), ("plan", "AGENT"), ("code", "TOOL")} <= spans


def test_dvc_plots_the_curves(finished):
    plots = json.loads(run(finished, "dvc", "plots", "show", "--json").stdout)
    assert set(plots["data"]) == {"sft_loss", "rl_reward", "comas_reward"}
    assert not plots.get("errors")


def test_a_second_run_does_nothing(finished):
    assert repro(finished) == ["settings"]


def test_the_flow_runs_what_is_stale_a_task_a_stage(copy, tmp_path):
    (copy / "dvc.lock").write_text((copy / "dvc.lock").read_text().split("  report:")[0])
    shutil.rmtree(copy / "reports")
    shutil.rmtree(copy / ".dvc" / "cache" / "runs", ignore_errors=True)
    log = run(copy, "flows.pipeline", env={"PREFECT_HOME": str(tmp_path / "prefect")}).stderr
    assert all(f"Task run '{stage}' - Finished in state Skipped" in log for stage in STAGES[:-1])
    assert "Task run 'report' - Finished in state Completed" in log
    assert re.findall("Running stage '(.*)'", log) == ["settings", "report"]
    assert (copy / "reports" / "index.html").exists()
    whole = {each.info.run_name: each for each in runs_in(copy)[1]}
    first, second = whole["pipeline 1"], whole["pipeline 2"]
    assert second.data.metrics["rl.accuracy"] == first.data.metrics["rl.accuracy"]
    assert second.data.tags["stage.sft"] == first.data.tags["stage.sft"]


def test_an_rl_setting_reruns_rl_and_what_follows_and_nothing_before(copy):
    edit(copy, {"rl.enabled": False})
    assert repro(copy, "rl") == ["settings", "rl"]
    assert set(json.loads(run(copy, "dvc", "status", "--json").stdout)) == AFTER_RL ^ {
        "rl",
        "settings",
    }
    (handed_on,) = json.loads((copy / "artifacts/rl/models.json").read_text())["models"]
    assert (handed_on["source"], handed_on["note"]) == ("artifacts/sft/model", "switched off")


def test_when_nothing_survives_the_run_stops_or_goes_on_untrained_and_marked(copy):
    edit(copy, {"filter.min_interactions": 99})
    message = run(copy, "coa_core", "stage", "filter", status=2).stderr
    assert re.search(r"complexity took \d+ \(too few interactions\): lower filter.min_", message)
    assert "Traceback" not in message
    edit(copy, {"filter.allow_empty": True})
    assert repro(copy, "sft") == ["settings", "filter", "sft"]
    printed = run(copy, "coa_core", "stage", "report").stdout
    assert "sft added nothing: no trajectory survived" in printed
    assert "<b>sft added nothing:</b>" in (copy / "reports" / "index.html").read_text()


def test_an_edit_to_a_users_file_reruns_prepare(tmp_path):
    folder, tasks = new_workspace(tmp_path), tmp_path / "my tasks.csv"
    edit(folder, {"data.files": {"mine": {"path": "my tasks.csv", "use": "train"}}})
    for count, first in ((9, ["synthesize"]), (10, [])):
        tasks.write_text("question,answer\n" + "".join(f"Who is {n}?,Ola\n" for n in range(count)))
        assert repro(folder, "prepare") == ["settings", *first, "prepare"]
        assert sum(metrics(folder, "prepare")["tasks"].values()) == count
    assert "exists" in run(folder, "coa_core", "init", ".", status=2).stderr
