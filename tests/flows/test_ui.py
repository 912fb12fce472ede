"""Real Prefect and MLflow servers, as `make ui` starts them, seen through Chromium."""

import os
import shutil
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import pytest

from coa_core.stages import STAGES
from coa_core.system.processes import free_port
from coa_core.tracking.server import TrackingServer
from tests.tiny_pipeline import make_workspace
from tests.workspace import processes_in, run, start, wait_until

pytestmark = pytest.mark.ui


@dataclass
class Ui:
    folder: Path
    prefect: str
    mlflow: str
    deployment: str = ""

    def api(self, method, route, body=None):
        reply = httpx.request(method, f"{self.prefect}/api{route}", json=body, timeout=60)
        return reply.raise_for_status().json() if reply.content else None

    def submit(self, **parameters):
        route = f"/deployments/{self.deployment}/create_flow_run"
        return self.api("POST", route, {"parameters": parameters})["id"]

    def ended(self, id_):
        def state():
            found = self.api("GET", f"/flow_runs/{id_}")["state_type"]
            return found in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and found

        return wait_until(state, 600)

    def tasks(self, id_):
        found = self.api("POST", "/task_runs/filter", {"flow_runs": {"id": {"any_": [id_]}}})
        return {task["name"]: task for task in found}

    def stage(self, name):
        found = [p for p in processes_in(self.folder) if p.info["cmdline"][-2:] == ["stage", name]]
        return found[0] if found else None


@pytest.fixture(scope="module")
def ui(tiny, tmp_path_factory):
    folder, ports = (
        make_workspace(tmp_path_factory.mktemp("ui"), tiny()),
        (free_port(), free_port()),
    )
    options = ["--prefect-port", ports[0], "--mlflow-port", ports[1], "--cron", "* * * * *"]
    served = Ui(folder, *(f"http://127.0.0.1:{port}" for port in ports))

    def deployed():
        try:
            return served.api("GET", "/deployments/name/coa/local")["id"]
        except httpx.HTTPError:
            return None

    with start(folder, "flows.ui", *options) as process:
        try:
            served.deployment = wait_until(deployed, 300)
            yield served
        finally:
            process.terminate()
    wait_until(lambda: not processes_in(folder))


@pytest.fixture(scope="module")
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(90_000)
        page.route(
            "**/*", lambda r: r.continue_() if "//127.0.0.1:" in r.request.url else r.abort()
        )
        yield page


def shows(page, name, *texts):
    try:
        for text in texts:
            page.get_by_text(text).locator("visible=true").first.wait_for()
    finally:
        if folder := os.environ.get("COA_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}.png")


@pytest.fixture(scope="module")
def scheduled(ui):
    """The first run of the schedule, which is then switched off."""
    started = {"flow_runs": {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}}
    (first,) = wait_until(lambda: ui.api("POST", "/flow_runs/filter", started), 300)
    for schedule in ui.api("GET", f"/deployments/{ui.deployment}/schedules"):
        ui.api("DELETE", f"/deployments/{ui.deployment}/schedules/{schedule['id']}")
    assert first["auto_scheduled"]
    assert ui.ended(first["id"]) == "COMPLETED"
    return first["id"]


def test_a_scheduled_run_shows_its_logs_metrics_and_mlflow_run(ui, scheduled, page):
    assert set(ui.tasks(scheduled)) == {"settings", *STAGES}
    page.goto(f"{ui.prefect}/runs/flow-run/{scheduled}")
    shows(page, "logs", "Running stage 'prepare'")
    found = ui.api("POST", "/artifacts/filter", {"flow_runs": {"id": {"any_": [scheduled]}}})
    artifacts = {each["key"]: each for each in found}
    page.goto(f"{ui.prefect}/artifacts/artifact/{artifacts['metrics']['id']}")
    shows(page, "metrics", "teacher.accuracy")
    page.goto(f"{ui.prefect}/artifacts/artifact/{artifacts['mlflow']['id']}")
    page.goto(page.get_by_role("link", name="Open the MLflow run").get_attribute("href"))
    shows(page, "mlflow", "pipeline", "base.accuracy", "xmas_design")


def test_the_servers_listen_on_loopback_alone(ui):
    sockets = [c for p in processes_in(ui.folder) for c in p.net_connections()]
    assert {c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_overrides_rerun_what_they_affect_and_the_runs_compare(ui, scheduled, page, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # so that what MLflow sets is undone
    page.goto(f"{ui.prefect}/deployments/deployment/{ui.deployment}/run")
    shows(page, "form", "Overrides", "Target")
    page.locator("form textarea").first.fill('{"xmas_design.questions": 2}')
    with page.expect_response("**/create_flow_run") as created:
        page.get_by_role("button", name="Submit").click()
    second = created.value.json()["id"]
    assert ui.ended(second) == "COMPLETED"
    ran = {name for name, task in ui.tasks(second).items() if task["state_name"] != "Skipped"}
    assert ran == {"settings", "xmas_design", "report"}
    page.goto(f"{ui.prefect}/runs/flow-run/{second}?tab=Task+Runs")
    shows(page, "skipped", "Skipped")
    with chdir(ui.folder):
        page.goto(f"{ui.mlflow}/{TrackingServer().comparison_page()}")
    named = "pipeline 2: xmas_design.questions=2"
    shows(page, "compare", "Comparing 2 Runs", "pipeline 1", named, "sft.accuracy")


def test_a_killed_stage_is_retried_holds_the_gpu_and_ends_when_cancelled(ui, scheduled):
    id_ = ui.submit(overrides={"rl.steps": 10**5}, target="rl")
    wait_until(lambda: ui.stage("rl"))
    assert ui.api("GET", "/v2/concurrency_limits/coa-gpu")["active_slots"] == 1
    (first := ui.stage("rl")).kill()
    wait_until(lambda: ui.stage("rl") not in (None, first))
    ui.api("POST", f"/flow_runs/{id_}/set_state", {"state": {"type": "CANCELLING"}})
    assert ui.ended(id_) == "CANCELLED"
    wait_until(lambda: ui.stage("rl") is None)
    wait_until(lambda: ui.tasks(id_)["rl"]["state_name"] == "Cancelled")
    wait_until(lambda: "100000" not in (ui.folder / "params.yaml").read_text())
    wait_until(lambda: ui.api("GET", "/v2/concurrency_limits/coa-gpu")["active_slots"] == 0, 200)


def test_the_pipeline_can_be_deployed_to_a_work_pool(ui):
    ui.api("POST", "/work_pools/", {"name": "coa-slurm", "type": "process"})
    env = {"PREFECT_API_URL": f"{ui.prefect}/api", "PREFECT_HOME": str(ui.folder / ".coa/client")}
    run(ui.folder, "flows.deploy", "coa-slurm", "/shared/work", env=env)
    found = ui.api("GET", "/deployments/name/coa/coa-slurm")
    assert (found["work_pool_name"], found["parameters"]) == (
        "coa-slurm",
        {"workspace": "/shared/work"},
    )


def test_a_restart_keeps_the_schedules_that_were_made_in_prefect(ui):
    route = f"/deployments/{ui.deployment}/schedules"
    ui.api("POST", route, [{"schedule": {"cron": "0 5 1 1 *"}, "active": False}])
    (ui.folder / "again.py").write_text(
        "from prefect.client.schemas.schedules import CronSchedule\n"
        "from flows.pipeline import pipeline\n"
        "from flows.schedules import schedules_with\n"
        "for cron in (None, CronSchedule(cron='0 6 1 1 *')):\n"
        "    kept = schedules_with('coa/local', cron)\n"
        "    pipeline.to_deployment('local', schedules=kept).apply()\n"
    )
    env = {"PREFECT_API_URL": f"{ui.prefect}/api", "PREFECT_HOME": str(ui.folder / ".coa/client")}
    run(ui.folder, "again", env=env)
    found = {each["schedule"]["cron"]: each["active"] for each in ui.api("GET", route)}
    assert found.keys() == {"0 5 1 1 *", "0 6 1 1 *"} and not found["0 5 1 1 *"]
