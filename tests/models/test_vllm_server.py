"""Starting vLLM, with a script in its place."""

from contextlib import chdir

import pytest

from coa_core.models.host import Host
from coa_core.models.settings import Hardware, Placement, SamplerSettings, VllmSettings
from coa_core.models.vllm.server import Replicas
from coa_core.system.errors import UserError

# The form of vLLM's log after a failed start.
LOG = (
    "(APIServer pid=7) WARNING 01-01 [a.py:1] ImportError: an optional kernel is missing\n"
    "(EngineCore pid=9) ERROR 01-01 [core.py:9] ValueError: No memory for the cache blocks.\n"
    + '(APIServer pid=7)   File "entry.py", line 1, in main\n' * 200
    + "(APIServer pid=7) RuntimeError: Engine core initialization failed. See root cause above.\n"
)


@pytest.fixture
def python(tmp_path):
    def script(text):
        (path := tmp_path / "python").write_text(f"#!/bin/sh\n{text}\nexit 1\n")
        path.chmod(0o755)
        return VllmSettings(python=str(path))

    with chdir(tmp_path):
        yield script


@pytest.mark.parametrize(("log", "cause"), [(LOG, "ValueError: No memory"), ("Killed\n", "Killed")])
async def test_a_failed_start_quotes_its_cause_and_keeps_the_log(
    tiny, python, tmp_path, log, cause
):
    (tmp_path / "said").write_text(log)
    with pytest.raises(UserError, match=rf"exited. Its log, .coa/logs/.*, says:\n{cause}"):
        await Host("vllm", Hardware("cpu"), SamplerSettings(vllm=python("cat said"))).open(tiny())
    assert [file.read_text() for file in tmp_path.glob(".coa/logs/*")] == [log]


async def test_each_replica_sees_its_own_of_the_visible_gpus(python, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    both = 'touch "on-$CUDA_VISIBLE_DEVICES"; until [ -e on-4,5 ] && [ -e on-6,7 ]; do :; done'
    with pytest.raises(UserError, match="exited"):
        await Replicas.start("a/b", [], Placement((0, 1, 2, 3), 2), python(both))
    assert len(list(tmp_path.glob(".coa/logs/*"))) == 2


async def test_a_started_server_gets_the_environment_but_no_key(python, tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "hush0123456789")
    monkeypatch.setenv("OTHER", "kept")
    with pytest.raises(UserError, match="exited"):
        script = python('echo "${VLLM_API_KEY-unset} $OTHER" > seen')
        await Replicas.start("a/b", [], Placement((0,), 1), script)
    assert (tmp_path / "seen").read_text() == "unset kept\n"
