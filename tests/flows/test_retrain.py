"""From logs alone to a model in the registry, and a second week whose model is refused."""

import json

import pytest
from mlflow import MlflowClient

from tests.data.test_logs import talks
from tests.tiny_pipeline import make_workspace
from tests.workspace import metrics, run

pytestmark = pytest.mark.slow


def test_the_alias_moves_only_behind_the_gate(tmp_path, tiny):
    changes = {
        "data.files": {"logs": {"path": "logs.jsonl", "use": "trajectories"}},
        "data.splits": {"test": 6, "dev": 3},
        "agent": {"format": "native", "max_tokens": 4},
        "sft": {"epochs": 1, "batch_size": 32, "validation": None},
    }
    folder, env = tmp_path / "desk", {"PREFECT_HOME": str(tmp_path / "prefect")}
    make_workspace(folder, tiny(), changes)

    def week(count, max_loss, status):
        (folder / "logs.jsonl").write_text(
            "".join(json.dumps(row) + "\n" for row in talks(range(count)))
        )
        return run(folder, "flows.retrain", "--max-loss", max_loss, status=status, env=env)

    week(40, 100, 0)
    first, frozen = (
        (folder / "releases/champion").resolve(),
        (folder / "releases/frozen_test.parquet").read_bytes(),
    )
    assert "so `champion` stays" in week(80, 0, 1).stderr
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    assert client.get_model_version_by_alias("agent", "champion").source == first.as_uri()
    assert client.get_model_version("agent", "2").tags["passed"] == "False"
    assert (folder / "releases/champion").resolve() == first
    assert (folder / "releases/frozen_test.parquet").read_bytes() == frozen
    assert "tasks are too few to mean anything" in run(folder, "dvc", "repro").stdout
    assert list(metrics(folder, "evaluate")) == ["base", "sft", "rl", "comas"]


def test_a_schedule_is_refused_where_no_server_would_start_it(tmp_path):
    env = {"PREFECT_HOME": str(tmp_path / "prefect")}
    done = run(tmp_path, "flows.retrain", "--cron", "0 2 * * 1", status=2, env=env)
    assert "--cron needs a Prefect server" in done.stderr
