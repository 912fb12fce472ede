"""Keys reach neither params nor observations, and a tool cannot hold or end a stage."""

import http.client
import json
import subprocess
import sys

import pytest
import requests

from coa_core.models.remote.model_list import read_model_list
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.system.errors import Outage, UserError
from coa_core.system.secrets import refuse_secrets
from coa_core.tools.functions import CustomTool
from coa_core.tools.settings import CustomToolSettings, McpServerSettings
from tests.graph import ROOT
from tests.workspace import run

KEY = "hush0123456789"


@pytest.mark.parametrize(
    "given",
    [
        {"extra_body": {"api_key": "hush"}},
        {"extra_body": {"provider": {"accessToken": KEY}}},
        {"options": {"headers": {"X-Api-Key": KEY}}},
        {"options": {"client": f"sk-{KEY}"}},
        {"options": {"dsn": "postgresql://me:hush@db/shop"}},
        {"options": {"address": f"https://api.test/v1?q=1&key={KEY}"}},
        {"command": ["server", "--token", KEY]},
        {"command": ["env", f"SHOP_TOKEN={KEY}", "server"]},
        {"command": ["proxy", "--header", f"Authorization: Bearer {KEY}"]},
        {"args": [f"--hf-token={KEY}"]},
    ],
)
def test_a_key_in_params_is_refused_and_not_quoted(given):
    with pytest.raises(UserError, match=rf"tools\.{next(iter(given))}.*env: NAME") as caught:
        refuse_secrets({"tools": given}, "params.yaml")
    assert "hush" not in str(caught.value)


def test_other_values_and_references_pass():
    options = {"sort_key": "price", "api_key_file": "keys/shop1.txt", "api_key": {"env": "KEY"}}
    command = ["server", "--api-key", {"env": "KEY"}, "--max-tokens", "1000000000"]
    system = "Never ask for a password: say no."
    assert refuse_secrets({"options": options, "command": command, "system": system}, "") is None


def test_an_mcp_address_with_a_key_in_its_path_comes_from_the_environment():
    with pytest.raises(ValueError, match="env: NAME"):
        McpServerSettings(url=f"https://mcp.test/s/{KEY * 2}/mcp", allow=("a",))
    assert McpServerSettings(url={"env": "SHOP_MCP"}, allow=("a",)).url == {"env": "SHOP_MCP"}


def test_a_model_list_with_keys_must_be_ignored_by_git(tmp_path):
    replica = {"model_name": "m", "model_url": "http://127.0.0.1:1/v1", "api_key": KEY}
    path = tmp_path / "models.json"
    path.write_text(json.dumps({"model_dict": {"m": {"model_list": [replica]}}}))
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    with pytest.raises(UserError, match="git would commit"):
        read_model_list(path)
    (tmp_path / ".gitignore").write_text("models.json\n")
    assert read_model_list(path)["m"][0].key == KEY


def careless(text, key):
    """Goes wrong in the way that it is told to."""
    match text:
        case "raise":
            raise ValueError(f"refused {key}")
        case "requests":
            requests.Request("GET", "http://127.0.0.1", headers={"A": f"{key}\n"}).prepare()
        case "http":
            http.client.HTTPConnection("127.0.0.1").request("GET", "/", headers={"A": f"{key}\n"})
        case "exit":
            sys.exit(0)
    return f"{len(key)} letters: {key}, or Bearer sk-other0123456789. Bearer bonds are fine."


@pytest.fixture
def call(monkeypatch):
    monkeypatch.setenv("SHOP", KEY)
    settings = CustomToolSettings(path=f"{__name__}:careless", options={"key": {"env": "SHOP"}})
    tools = Toolbox([CustomTool("shop", settings)])
    return lambda text: tools.call(Block("shop", text))


async def test_a_tool_gets_its_key_and_no_observation_has_it(call):
    assert await call("") == "14 letters: ***, or Bearer ***. Bearer bonds are fine."
    assert await call("raise") == "Error: refused ***"


@pytest.mark.parametrize("fault", ["requests", "http", "exit"])
async def test_a_network_librarys_error_and_an_exit_are_outages(call, fault):
    with pytest.raises(Outage) as caught:
        await call(fault)
    assert KEY not in str(caught.value)


def test_a_hung_tool_does_not_keep_the_process_alive(tmp_path):
    (tmp_path / "hung.py").write_text(
        "import asyncio, threading\n"
        "from coa_core.tools.functions import CustomTool, CustomToolSettings\n"
        "def wait(text):\n    'Waits.'\n    threading.Event().wait()\n"
        "tool = CustomTool('wait', CustomToolSettings(path='__main__:wait', timeout_s=0.01))\n"
        "asyncio.run(tool(''))\n"
    )
    ended = run(tmp_path, "hung", status=1, env={"PYTHONPATH": str(ROOT)})
    assert "TimeoutError" in ended.stderr
