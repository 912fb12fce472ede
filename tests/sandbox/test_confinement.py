import os
import socket
import sys

import pytest

from coa_core.sandbox.confine import landlock_version

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can confine a process")

ATTEMPTS = """
import os, socket
for attempt in {attempts!r}:
    try:
        exec(attempt)
        print("allowed:", attempt)
    except OSError:
        pass
"""


async def assert_refused(sandbox, *attempts):
    run = await sandbox.run(ATTEMPTS.format(attempts=attempts))
    assert (run.stdout, run.failure) == ("", "")


async def test_host_files_are_out_of_reach(make_sandbox, tmp_path):
    sandbox = make_sandbox()
    if not (sandbox.isolated or landlock_version()):
        pytest.skip("this kernel has no Landlock")
    secret = tmp_path / "secret"
    secret.write_text("gold")
    await assert_refused(
        sandbox,
        f"open('{secret}').read()",
        f"open('{secret}', 'w')",
        f"open('{tmp_path}/new', 'w')",
        f"os.listdir('{tmp_path}')",
        f"os.chmod('{secret}', 0)",
        f"os.truncate('{secret}', 0)",
        f"os.remove('{secret}')",
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["gold"]


async def test_scratch_files_last_for_one_run(make_sandbox):
    sandbox = make_sandbox()
    code = "import os\nprint(os.path.exists('note'))\nopen('note', 'w').write('x')"
    runs = [await sandbox.run(code) for _ in range(2)]
    assert [(run.stdout, run.failure) for run in runs] == [("False\n", "")] * 2


async def test_there_is_no_network(make_sandbox):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        await assert_refused(
            make_sandbox(),
            f"socket.create_connection({tcp.getsockname()}, 1)",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
        )


async def test_the_caller_cannot_be_signalled(make_sandbox):
    await assert_refused(make_sandbox(), f"os.kill({os.getpid()}, 0)")


async def test_the_environment_is_not_inherited(make_sandbox, monkeypatch):
    monkeypatch.setenv("INVENTED_KEY", "hunter2")
    run = await make_sandbox().run("import os\nprint(dict(os.environ))")
    assert "PYTHONHASHSEED" in run.stdout
    assert "hunter2" not in run.stdout


async def test_memory_is_limited(make_sandbox):
    run = await make_sandbox(memory_mb=128).run("bytearray(2**20)\nbytearray(200 * 2**20)")
    assert run.failure == "MemoryError (line 2)"


async def test_processes_are_limited(make_sandbox):
    code = """
import os, time
for started in range(12):
    try:
        if os.fork() == 0:
            time.sleep(20)
            os._exit(0)
    except OSError:
        break
print(started)
"""
    assert 1 <= int((await make_sandbox(max_processes=5).run(code)).stdout) <= 8


async def test_endless_output_is_cut_at_the_limit(make_sandbox):
    run = await make_sandbox(max_output_bytes=1000).run("while True: print('abc')")
    assert (run.stdout, run.limit) == ("abc\n" * 250, "output")
