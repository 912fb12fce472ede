import asyncio
import os
import shutil
import sys
from functools import cache
from pathlib import Path

import pytest

from coa_core.system import telemetry

telemetry.switch_off()


def pytest_collection_modifyitems(items):
    """The smoke run takes as long as all the rest, so it starts first."""
    items.sort(key=lambda item: item.path.name != "test_pipeline.py")


@pytest.fixture(scope="module", autouse=True)
def own_plugins():
    """Every workspace has a `plugins` package, and here many workspaces share one process."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "plugins"]:
        del sys.modules[name]
    before = list(sys.path)
    yield
    sys.path[:] = before


@pytest.fixture
def waits(monkeypatch):
    """Nothing pauses before it tries again. Gives the seconds that HTTP retries asked for."""
    asked = []

    async def sleep(seconds):
        asked.append(seconds)
        await asyncio.sleep(0)

    monkeypatch.setattr("coa_core.net.http._sleep", sleep)
    monkeypatch.setattr("coa_core.evaluation.runner._PAUSE_S", 0)
    return asked


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("COA_TEST_DATA")
    if not folder:
        pytest.skip("COA_TEST_DATA does not name a folder of public data samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def trained(tiny, tmp_path_factory):
    """A tiny workspace after unbroken runs of its stages. Copy it before you change it."""
    from coa_core.stages import STAGES
    from tests.tiny_pipeline import make_workspace, run_here, write_kept

    folder = make_workspace(tmp_path_factory.mktemp("trained"), tiny())
    write_kept(folder)
    for stage in STAGES[:-1]:
        if stage != "filter":
            run_here(folder, stage)
    shutil.rmtree(folder / ".coa")
    return folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Architecture -> the folder of a tiny random model."""
    from tests.tiny import save_model

    @cache
    def folder(architecture="llama"):
        return save_model(tmp_path_factory.mktemp(architecture), architecture)

    return folder
