"""The tools of MCP servers, through the protocol's own SDK."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.types import INVALID_PARAMS

from coa_core.net.service import read_key
from coa_core.rollouts.toolbox import ToolSpec, as_json, json_object
from coa_core.system.errors import Outage, UserError
from coa_core.system.secrets import resolved
from coa_core.tools.settings import McpServerSettings

# The SDK gives a server a process group of its own, which this ends once we or the server are gone.
_WATCHED = (
    "(while kill -0 $PPID && kill -0 $$; do sleep 0.5; done; kill -KILL 0) "
    '</dev/null >/dev/null 2>&1 & exec "$@"'
)


@dataclass(frozen=True)
class McpTool:
    tag: str
    description: str
    spec: ToolSpec
    server: str
    client: Client
    timeout_s: float

    async def __call__(self, text: str) -> str:
        if (arguments := json_object(text or "{}")) is None:
            return "Error: the input must be one JSON object, with the arguments by name."
        try:
            async with asyncio.timeout(self.timeout_s):
                result = await self.client.call_tool(self.tag, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
                return f"Error: {error.message}"
            raise Outage(f"the MCP server {self.server} failed ({_kind(error)})") from error
        output = _shown(result.content, result.structured_content)
        return f"Error: {output}" if result.is_error and output[:5] != "Error" else output


@asynccontextmanager
async def open_mcp(name: str, settings: McpServerSettings) -> AsyncIterator[list[McpTool]]:
    """The client lives in a task of its own, since its failure would cancel the one it is in."""
    client, key = _client(name, settings), f"tools.mcp.{name}"
    listed, leave = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def hold() -> None:
        try:
            async with client:
                listed.set_result(await _listed(client))
                await leave.wait()
        except Exception as error:  # From now on every call is an outage.
            if not listed.done():
                listed.set_exception(error)

    holder = asyncio.create_task(hold())
    try:
        try:
            offered = await asyncio.wait_for(listed, settings.timeout_s)
        except Exception as error:
            holder.cancel()
            raise UserError(
                f"{key}: the server does not answer ({_kind(error)}). Check its command or URL."
            ) from None
        if missing := [each for each in settings.allow if each not in offered]:
            raise UserError(
                f"{key}.allow: there is no {missing[0]}; choose from {sorted(offered)}."
            )
        specs = [_spec(offered[each]) for each in settings.allow]
        yield [McpTool(s.name, s.description, s, name, client, settings.timeout_s) for s in specs]
    finally:
        leave.set()
        with suppress(asyncio.CancelledError):
            await holder


def _shown(parts: Sequence[Any], structured: Any) -> str:
    """The text of each part, and then the structured content unless that text already holds it."""
    texts = [_text(part) for part in parts]
    output = "\n".join(texts)
    if structured is None:
        return output
    parsed = [_parsed(text) for text in texts]
    bare = (
        structured["result"]
        if isinstance(structured, dict) and [*structured] == ["result"]
        else structured
    )
    is_held = any(each in (parsed, texts, output, *parsed) for each in (structured, bare))
    return output if is_held and texts else "\n".join([*texts, as_json(structured)])


def _text(part: Any) -> str:
    own = getattr(part, "resource", part)
    if (text := getattr(own, "text", None)) is not None:
        return text
    place = f" at {own.uri}" if hasattr(own, "uri") else ""
    return f"[{part.type} content{place} is not text, and is left out]"


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _client(name: str, settings: McpServerSettings) -> Client:
    if settings.url:
        variable = settings.api_key_env
        auth = BearerAuth(read_key(variable, f"tools.mcp.{name}")) if variable else None
        return Client(
            resolved(settings.url, f"tools.mcp.{name}"), auth=auth, keep_open_on_network_error=True
        )
    if unset := [each for each in settings.env if each not in os.environ]:
        raise UserError(f"tools.mcp.{name}.env: set the environment variable {unset[0]}.")
    env = {each: os.environ[each] for each in settings.env}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    arguments = ["-c", _WATCHED, "sh", *resolved(settings.command, f"tools.mcp.{name}")]
    return Client(StdioServerParameters(command="sh", args=arguments, env=env))


async def _listed(client: Client) -> dict[str, Any]:
    pages = [await client.list_tools()]
    while cursor := pages[-1].next_cursor:
        pages.append(await client.list_tools(cursor=cursor))
    return {tool.name: tool for page in pages for tool in page.tools}


def _spec(tool: Any) -> ToolSpec:
    """Nothing tells that a server's answers stay the same, so a repeated call runs again."""
    description = " ".join((tool.description or tool.name).split())
    return ToolSpec(tool.name, description, tool.input_schema, stateful=True)


def _kind(error: BaseException) -> str:
    """Its message is left out, since it may quote a key."""
    return _kind(error.exceptions[0]) if isinstance(error, ExceptionGroup) else type(error).__name__
