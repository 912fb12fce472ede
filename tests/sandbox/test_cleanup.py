import asyncio
import subprocess
import sys
import uuid

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can confine a process")

# The child tries to leave the process group, and takes a name by which the test can find it.
HUNG = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    try:
        os.setsid()
    except OSError:
        pass
    print("child", flush=True)
    os.execv("/bin/sleep", ["{name}", "60"])
"""


def named(name):
    return [p for p in psutil.process_iter(["cmdline"]) if (p.info["cmdline"] or [""])[0] == name]


async def family_of(name):
    async with asyncio.timeout(30):
        while not (found := named(name)):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return [found[0], found[0].parent()]


@pytest.fixture
def name():
    return uuid.uuid4().hex


async def test_e2_endless_loop_with_a_sleeping_child_leaves_no_process(make_sandbox, name):
    run = await make_sandbox(timeout_s=0.3).run(HUNG.format(name=name) + "while True: pass")
    assert (run.stdout, run.limit) == ("child\n", "time")
    assert not named(name)


async def test_a_child_does_not_outlive_a_program_that_ends(make_sandbox, name):
    run = await make_sandbox().run(HUNG.format(name=name) + "time.sleep(0.05)")
    assert run.exit_code == 0
    assert not named(name)


async def test_e2_cancelling_leaves_no_process(make_sandbox, name):
    sandbox = make_sandbox(timeout_s=60)
    call = asyncio.create_task(sandbox.run(HUNG.format(name=name) + "time.sleep(60)"))
    family = await family_of(name)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert not any(process.is_running() for process in family)


@pytest.mark.slow
async def test_e2_the_death_of_the_caller_leaves_no_process(make_sandbox, name):
    code = HUNG.format(name=name) + "time.sleep(60)"
    script = f"""
import asyncio, shutil
from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.runner import SandboxSettings
if not {make_sandbox().isolated}:
    shutil.which = lambda _: None
asyncio.run(Sandbox(SandboxSettings(timeout_s=60)).run({code!r}))
"""
    with subprocess.Popen([sys.executable, "-c", script]) as caller:
        try:
            family = await family_of(name)
        finally:
            caller.kill()
    assert psutil.wait_procs(family, timeout=20)[1] == []
