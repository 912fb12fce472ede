"""The smoke preset against MLflow on a real PostgreSQL, and a DVC remote on a real S3 server."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from coa_core.stages import STAGES
from coa_core.system.processes import Child, free_port
from tests.workspace import commit, environment, metrics, repro, run, runs_in, wait_until

pytestmark = pytest.mark.services


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def postgres(programs):
    port, password, user = free_port(), secrets.token_hex(), []
    with tempfile.TemporaryDirectory() as folder:
        if os.geteuid() == 0:  # which PostgreSQL refuses
            user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
            shutil.chown(folder, "nobody")
        Path(folder, "password").write_text(password)
        setup = [
            "-D",
            "data",
            "-U",
            "coa",
            "--auth=scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
        ]
        subprocess.run([*user, programs / "initdb", *setup], cwd=folder, check=True)
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with Child([*user, programs / "postgres", *options], os.environ, cwd=folder):
            ready = [programs / "pg_isready", "-h", "127.0.0.1", "-p", str(port)]
            wait_until(lambda: subprocess.run(ready).returncode == 0)
            yield f"postgresql+psycopg2://coa:{password}@127.0.0.1:{port}/postgres"


@pytest.fixture
def s3(programs, tmp_path_factory):
    import boto3

    folder = tmp_path_factory.mktemp("s3")
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    keys = {"AWS_ACCESS_KEY_ID": secrets.token_hex(8), "AWS_SECRET_ACCESS_KEY": secrets.token_hex()}
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}", "-s3", "-volume.max=100"]
    options += [
        "-master.volumeSizeLimitMB=256",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    options += ["-s3.port.iceberg=0", "-master.telemetry=false"]
    with Child([programs / "weed", "server", *options], os.environ | keys, cwd=folder):
        wait_until(lambda: listening(ports["s3.port"]))
        url = f"http://127.0.0.1:{ports['s3.port']}"
        client = boto3.client(
            "s3", "us-east-1", endpoint_url=url, **{k.lower(): v for k, v in keys.items()}
        )
        for bucket in ("dvc", "mlflow"):
            client.create_bucket(Bucket=bucket)
        yield client, keys | {"AWS_ENDPOINT_URL": url, "AWS_DEFAULT_REGION": "us-east-1"}


@pytest.fixture
def mlflow(postgres, s3, tmp_path_factory):
    port = free_port()
    env = {"MLFLOW_BACKEND_STORE_URI": postgres, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    env["MLFLOW_DISABLE_TELEMETRY"] = "true"
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--workers=1", "--artifacts-destination=s3://mlflow"]
    with Child(command, environment(s3[1] | env), cwd=tmp_path_factory.mktemp("mlflow")):
        wait_until(lambda: listening(port))
        yield f"http://127.0.0.1:{port}"


def test_a_second_clone_pulls_the_run_and_reruns_nothing(mlflow, s3, tmp_path):
    (store, keys), first, second = s3, tmp_path / "first", tmp_path / "second"
    run(tmp_path, "coa_core", "init", first, "--preset", "smoke")
    run(first, "dvc", "remote", "add", "--default", "store", "s3://dvc")
    run(first, "dvc", "repro", env={"MLFLOW_TRACKING_URI": mlflow})
    run(first, "dvc", "push", env=keys)
    commit(first)

    _, runs = runs_in(first, mlflow)
    assert {each.info.run_name for each in runs} == {"pipeline 1", *STAGES[:-1]}
    assert {each.info.status for each in runs} == {"FINISHED"}
    (whole,) = (each for each in runs if each.info.run_name == "pipeline 1")
    assert whole.data.metrics["rl.accuracy"] == metrics(first, "evaluate")["rl"]["accuracy"]
    stored = [each["Key"] for each in store.list_objects_v2(Bucket="mlflow")["Contents"]]
    assert any(key.endswith("index.html") for key in stored)
    assert not (first / "mlflow.db").exists()

    subprocess.run(["git", "clone", "--quiet", first, second], check=True)
    run(second, "dvc", "pull", env=keys)
    assert repro(second) == ["settings"]
    for file in ("reports/index.html", "artifacts/rl/model/adapter_model.safetensors"):
        assert (second / file).read_bytes() == (first / file).read_bytes()
