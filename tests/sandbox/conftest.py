import functools

import pytest

from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings


@pytest.fixture(params=["bubblewrap", "fallback"])
def make_sandbox(request, monkeypatch):
    if request.param == "fallback":
        monkeypatch.setattr("shutil.which", lambda _: None)
    elif not Sandbox(SandboxSettings()).isolated:
        pytest.skip("bubblewrap is missing, or does not work here")
    return functools.partial(_make, request.param == "bubblewrap")


def _make(isolated, **settings):
    sandbox = Sandbox(SandboxSettings(**settings))
    assert sandbox.isolated == isolated
    return sandbox
