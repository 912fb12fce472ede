import asyncio

import pytest

from coa_core.sandbox import runner
from coa_core.sandbox.process import Execution
from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings
from coa_core.system.errors import Outage, UserError


async def test_input_output_and_status(make_sandbox):
    code = "import sys\nprint(input()[::-1])\nprint('é', file=sys.stderr)\nexit(3)"
    assert await make_sandbox().run(code, "añb\n") == Execution("bña\n", "é\n", 3)


async def test_contest_idioms_work(make_sandbox):
    code = """
import os, threading
print(os.fstat(0).st_size, open("/dev/stdin").read(), len(str(10**5000)))
threading.stack_size(2**26)
threading.Thread(target=print, args=["late"]).start()
"""
    assert (await make_sandbox().run(code, "abc")).stdout == "3 abc 5001\nlate\n"


def test_successive_event_loops_get_the_same_output(make_sandbox):
    sandbox = make_sandbox()
    code = "import os, random\nprint(set('abcdefgh'), random.random(), os.getcwd())\n1 / 0"
    first, second = (asyncio.run(sandbox.run(code)) for _ in range(2))
    assert first == second
    assert first.failure == "ZeroDivisionError: division by zero (line 3)"


@pytest.mark.slow
async def test_installed_libraries_and_child_processes_work(make_sandbox):
    code = """
import subprocess, sys, numpy
print(numpy.arange(4).sum(), flush=True)
subprocess.run([sys.executable, "-S", "-c", "print(7)"])
"""
    assert await make_sandbox().run(code) == Execution("6\n7\n", "", 0)


@pytest.mark.slow
async def test_queueing_is_not_charged_to_the_program(make_sandbox):
    sandbox = make_sandbox(timeout_s=1)
    runs = await asyncio.gather(*(sandbox.run(f"print({n})") for n in range(200)))
    assert [run.stdout for run in runs] == [f"{n}\n" for n in range(200)]


async def test_a_crash_is_a_result(make_sandbox):
    run = await make_sandbox().run("import ctypes\nctypes.string_at(0)")
    assert run.failure.startswith("killed by a signal")


async def test_a_sandbox_that_cannot_start_is_an_outage(make_sandbox, monkeypatch):
    sandbox = make_sandbox()
    monkeypatch.setattr("coa_core.sandbox.process.PYTHON", "/no/such/python")
    with pytest.raises(Outage, match="did not start"):
        await sandbox.run("print(1)")


async def test_no_code_runs_where_files_cannot_be_confined(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda _: "false")
    monkeypatch.setattr("coa_core.sandbox.confine.landlock_version", lambda: 0)
    monkeypatch.setattr(runner, "_choose", runner._choose.__wrapped__)
    with pytest.raises(UserError, match="apt install bubblewrap"):
        await Sandbox(SandboxSettings()).run("print(1)")


async def test_a_program_cannot_fill_the_disk(make_sandbox):
    code = "import time\nfor n in range(12): open(str(n), 'wb').write(b'x' * 2**24)\ntime.sleep(3)"
    failure = (await make_sandbox().run(code)).failure
    assert "No space" in failure or failure == "wrote too much to files"


@pytest.mark.parametrize(("bwrap", "cause"), [(None, "not installed"), ("false", "does not work")])
def test_required_isolation_is_refused_without_bubblewrap(monkeypatch, bwrap, cause):
    monkeypatch.setattr("shutil.which", lambda _: bwrap)
    with pytest.raises(UserError, match=cause):
        Sandbox(SandboxSettings(require_isolation=True))
