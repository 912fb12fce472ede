import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from coa_core.system.errors import Outage, UserError
from coa_core.system.processes import Child, free_port
from coa_core.tools.mcp_servers import open_mcp
from coa_core.tools.settings import McpServerSettings
from tests.workspace import environment, wait_until

pytestmark = pytest.mark.slow
COMMAND = ["python", str(Path(__file__).with_name("mcp_server.py"))]


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


async def test_only_allowed_tools_and_named_variables_reach_it_and_it_ends(monkeypatch):
    monkeypatch.setenv("GIVEN", "yes")
    monkeypatch.setenv("KEPT_BACK", "secret")
    settings = McpServerSettings(command=COMMAND, allow=["add-Up", "about"], env=["GIVEN"])
    async with open_mcp("mine", settings) as (add, about):
        assert (add.description, add.spec.parameters["required"]) == ("Adds.", ["a", "b"])
        assert await add('{"a": 1, "b": 2}') == "3"
        assert all([(await add(bad)).startswith("Error") for bad in ("1 2", '{"a": "x"}')])
        pid, *variables = (await about("")).split()
    assert variables == ["yes", "None"] and wait_until(lambda: is_gone(int(pid)), 10)


async def test_a_server_that_dies_is_an_outage():
    async with open_mcp(
        "mine", McpServerSettings(command=COMMAND, allow=["die", "about"])
    ) as tools:
        for tool in tools:
            with pytest.raises(Outage, match="the MCP server mine failed"):
                await tool("{}")


async def test_a_server_at_a_url_that_then_stops():
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    server = Child([*COMMAND, str(port := free_port())], environment(), subprocess.DEVNULL)
    with server:
        wait_until(listens)
        url = f"http://127.0.0.1:{port}/mcp"
        with pytest.raises(UserError, match=r"allow: there is no sub; choose from \['about'"):
            await open_mcp("mine", McpServerSettings(url=url, allow=["sub"])).__aenter__()
        async with open_mcp("mine", McpServerSettings(url=url, allow=["add-Up"])) as (add,):
            assert await add('{"a": 1, "b": 2}') == "3"
            server.stop()
            with pytest.raises(Outage):
                await add('{"a": 1, "b": 2}')


async def test_a_command_that_is_no_server_is_named():
    with pytest.raises(UserError, match=r"tools\.mcp\.mine: the server does not answer"):
        await open_mcp("mine", McpServerSettings(command=["no-such"], allow=["a"])).__aenter__()


def test_no_server_outlives_a_stage_that_is_killed():
    stage = f"""
import asyncio, os
from coa_core.tools.mcp_servers import McpServerSettings, open_mcp
async def main():
    async with open_mcp("mine", McpServerSettings(command={COMMAND}, allow=["about"])) as tools:
        print(await tools[0]("{{}}"), flush=True)
        os.kill(os.getpid(), 9)
asyncio.run(main())"""
    done = subprocess.run([sys.executable, "-c", stage], stdout=subprocess.PIPE, env=environment())
    assert wait_until(lambda: is_gone(int(done.stdout.split()[0])), 10)


async def test_resources_and_structured_content_reach_the_model_once():
    settings = McpServerSettings(command=COMMAND, allow=["notice", "boats"])
    async with open_mcp("mine", settings) as (notice, boats):
        assert await notice("") == 'One notice.\nClosed.\n{"days": 2}'
        assert (await boats("")).count("Tern") == 1
