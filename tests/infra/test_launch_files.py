"""No container engine or cluster runs here, so the files are checked against their schemas."""

import json
import os
import subprocess

import pytest
from ruamel.yaml import YAML

from tests.graph import ROOT

pytestmark = pytest.mark.services
INFRA = ROOT / "infra"
SECRETS = ("POSTGRES_PASSWORD", "PREFECT_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY")


def compose(programs, secrets):
    (program,) = [p for p in programs.parent.rglob("docker-compose") if p.is_file()][:1]
    env = dict.fromkeys(secrets, "x") | {"COA_WORKSPACE": "/w"}
    command = [program, "--env-file", os.devnull, "-f", INFRA / "compose.yaml", "config"]
    return subprocess.run([*command, "--format=json"], env=env, capture_output=True, text=True)


def test_compose_is_valid_and_publishes_on_loopback_alone(programs):
    done = compose(programs, SECRETS)
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"].values()
    assert {port["host_ip"] for each in services for port in each.get("ports", ())} == {"127.0.0.1"}


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_password(programs, missing):
    done = compose(programs, set(SECRETS) - {missing})
    assert done.returncode and missing in done.stderr


def test_the_scripts_pass_shellcheck(programs):
    scripts = [*INFRA.glob("*.sh"), *INFRA.glob("slurm/*.sbatch")]
    assert subprocess.run([programs / "shellcheck", *scripts]).returncode == 0


def test_the_image_copies_what_exists_and_its_commands_pass_shellcheck(programs):
    from dockerfile_parse import DockerfileParser

    with (INFRA / "Dockerfile").open("rb") as file:
        steps = [(s["instruction"], s["value"]) for s in DockerfileParser(fileobj=file).structure]
    copied = {path for kind, value in steps if kind == "COPY" for path in value.split()[:-1]}
    allowed = (INFRA / "Dockerfile.dockerignore").read_text().split()
    assert copied and all((ROOT / path).exists() and f"!{path}" in allowed for path in copied)
    script = "\n".join(value for kind, value in steps if kind == "RUN")
    check = [programs / "shellcheck", "--shell=sh", "-"]
    assert subprocess.run(check, input=script, text=True).returncode == 0


def test_the_kubernetes_files_suit_prefects_worker_and_match_the_schemas():
    from kubernetes_validate import utils
    from prefect.utilities.templating import apply_values
    from prefect_kubernetes.worker import KubernetesWorkerJobConfiguration

    template = json.loads((INFRA / "kubernetes" / "job-template.json").read_text())
    variables = template["variables"]["properties"]
    values = {name: each.get("default") for name, each in variables.items()}
    values |= {"name": "run", "command": "prefect", "env": {}, "labels": {}}
    filled = apply_values(template["job_configuration"], values)
    job = KubernetesWorkerJobConfiguration(**filled).job_manifest
    pod = job["spec"]["template"]["spec"]
    pod["containers"][0] |= {"args": ["prefect"], "env": []}  # as the worker converts them
    for name in (
        "parallelism",
        "completions",
    ):  # the worker demands them, and Kubernetes ignores them
        pod.pop(name, None)
    objects = [job, *YAML(typ="safe").load_all(INFRA / "kubernetes" / "worker.yaml")]
    assert len([utils.validate(each, utils.latest_version(), strict=True) for each in objects]) == 6
