import os
from functools import cache
from pathlib import Path

import pytest

from coa_core import telemetry

telemetry.switch_off()


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("COA_TEST_DATA")
    if not folder:
        pytest.skip("COA_TEST_DATA does not name a folder of public data samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Architecture -> the folder of a tiny random model."""
    from tests.tiny import save_model

    @cache
    def folder(architecture="llama"):
        return save_model(tmp_path_factory.mktemp(architecture), architecture)

    return folder
