import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def programs():
    return Path(os.environ["COA_SERVICES"]) / "bin"
