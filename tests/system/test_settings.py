import shutil

import pytest

from coa_core.params import read_params
from coa_core.stages import STAGES
from coa_core.system.settings import result_settings
from tests.graph import ROOT
from tests.workspace import edit

ENDPOINT = {"url": "http://127.0.0.1:1/v1", "model": "m"}


@pytest.fixture
def changed_by(tmp_path):
    """The stages whose result settings an edit changes."""

    def settings():
        params = read_params(tmp_path / "params.yaml")
        return {stage: result_settings(params[stage]) for stage in STAGES}

    def changed(changes):
        before = settings()
        edit(tmp_path, changes)
        return {stage for stage, now in settings().items() if now != before[stage]}

    shutil.copy(ROOT / "params.yaml", tmp_path)
    endpoints = {key: dict(ENDPOINT) for key in ("judge", "teacher.roles.coder", "xmas.pool.small")}
    custom = {"days": {"path": "plugins.tools:days_between"}}
    tools = {"tools.web": {}, "tools.custom": custom, "tools.retrieve_url": "http://127.0.0.1:1"}
    edit(tmp_path, endpoints | tools)
    return changed


def test_how_work_is_carried_out_defines_no_result(changed_by):
    changes = {
        "max_outage_share": 0.9,
        "hardware.device": "cpu",
        "sampler.max_batch": 3,
        "sampler.rows_per_checkpoint": 7,
        "sampler.cache_tokens": 9000,
        "sampler.vllm.urls": {"m": ["http://127.0.0.1:2"]},
        "judge.api_key_env": "OTHER_KEY",
        "teacher.roles.coder.timeout_s": 5,
        "xmas.pool.small.concurrency": 2,
        "xmas.resident": 1,
        "tools.retrieve_url": "http://127.0.0.1:2",
        "tools.retrieve_timeout_s": 5,
        "tools.web.retries": 0,
        "tools.web.api_key_env": "OTHER_KEY",
        "tools.custom.days.timeout_s": 5,
        "sandbox.require_isolation": True,
        "sft.learner.micro_batch_tokens": 64,
        "rl.learner.processes": 2,
        "comas.learner.gradient_checkpointing": True,
    }
    assert changed_by(changes) == set()


@pytest.mark.parametrize(
    ("key", "value", "stage"),
    [
        ("hardware.dtype", "bfloat16", "sft"),
        ("sampler.context_tokens", 2048, "generate"),
        ("sandbox.timeout_s", 1, "evaluate"),
        ("tools.retrieve_url", None, "rl"),
        ("tools.custom.days.options", {"timeout_s": 1}, "rl"),
        ("judge.url", "http://127.0.0.1:2/v1", "rl"),
        ("teacher.roles.coder.extra_body", {"retries": 1}, "generate"),
    ],
)
def test_what_can_change_an_answer_or_a_grade_defines_the_result(changed_by, key, value, stage):
    assert stage in changed_by({key: value})
