import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("COA_TEST_DATA")
    if not folder:
        pytest.skip("COA_TEST_DATA does not name a folder of public data samples")
    return Path(folder).resolve()
