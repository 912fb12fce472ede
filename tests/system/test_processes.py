import subprocess
import sys

from tests.workspace import environment, processes_in, wait_until

OWNER = """
import os, time
from coa_core.system.processes import Child

server = Child(["sh", "-c", "sleep 600 & echo up; wait"], os.environ)
time.sleep(600)
"""


def test_a_server_and_its_children_end_when_their_owner_is_killed(tmp_path):
    def running():
        return ["sleep", "600"] in [process.info["cmdline"] for process in processes_in(tmp_path)]

    command = [sys.executable, "-c", OWNER]
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment(), stdout=subprocess.PIPE
    ) as owner:
        assert owner.stdout.readline() == b"up\n"
        wait_until(running)
        owner.kill()
    wait_until(lambda: not running())
