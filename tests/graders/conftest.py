import pytest

from coa_core.graders.by_kind import Graders
from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings
from coa_core.types import Task


@pytest.fixture(scope="session")
def sandbox():
    return Sandbox(SandboxSettings())


@pytest.fixture(scope="session")
def graders(sandbox):
    with Graders(sandbox) as graders:
        yield graders


@pytest.fixture
def make_task():
    def make(kind, *answers, question="What is it?", **fields):
        return Task("t", question, answers, kind, "test", **fields)

    return make
