"""Checks of the user's files, plug-ins and servers. Nothing is answered from a cache."""

import os
import tempfile
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from coa_core.commands.needs import CheckWarning
from coa_core.data.files.corpus import read_passages
from coa_core.data.files.record import excerpt
from coa_core.data.files.sources import Source
from coa_core.data.files.tasks import read_tasks
from coa_core.data.logs.runs import read_logs
from coa_core.graders.by_kind import Graders, misgraded
from coa_core.models.remote.chat import RemoteChat
from coa_core.models.remote.endpoint import Endpoint
from coa_core.net import http
from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings
from coa_core.sql.catalogue import NO_DATABASES, Catalogue, SqlSettings
from coa_core.sql.schema import is_abridged, schema_text
from coa_core.system.errors import Outage, UserError
from coa_core.system.plugins import load_plugin
from coa_core.tools.environment import Environments
from coa_core.tools.functions import CustomTool
from coa_core.tools.retrieve import RetrieveSearch
from coa_core.tools.settings import (
    CustomToolSettings,
    EnvironmentSettings,
    McpServerSettings,
    ToolSettings,
)
from coa_core.tools.web.search import WebSearch
from coa_core.tools.web.settings import WebSettings
from coa_core.types import Sampling

_ROWS, _GRADED, _WAIT_S = 200, 50, 20.0


async def data(
    source: Source, has_judge: bool, for_environment: bool = False, sql: SqlSettings | None = None
) -> str:
    first = source.model_copy(update={"limit": min(source.limit or _ROWS, _ROWS)})
    if source.use == "corpus":
        return f"its first {len(list(islice(read_passages(first), _ROWS)))} passages are readable"
    if source.use == "trajectories" or source.kind == "decision":
        return f"its first {len(list(read_logs(first)))} trajectories are readable"
    catalogue = Catalogue(sql) if sql else None
    tasks = read_tasks(first, quiet=True, for_environment=for_environment, databases=catalogue)
    if not catalogue and any(task.kind == "sql" for task in tasks):
        raise UserError(f"{NO_DATABASES} in tools.sql.databases.")
    if source.use == "unlabelled":
        return f"its first {len(tasks)} questions are readable"
    if bare := next((task for task in tasks if not task.labelled), None):
        raise UserError(f"task {bare.id} has no answer to grade by. Name its field in `columns`.")
    with Graders(Sandbox(SandboxSettings())) as grader:
        faults = await misgraded([t for t in tasks[:_GRADED] if t.kind != "state"], grader)
    if faults:
        task, response, right = faults[0]
        raise CheckWarning(
            f"the grader misjudges the gold answers of {len({f[0].id for f in faults})} of its "
            f"first {min(len(tasks), _GRADED)} tasks. Task {excerpt(task.id)} has the answer "
            f"{excerpt(task.answers[0])}, but {excerpt(response)} is graded "
            f"{'wrong' if right else 'right'}. Write that answer more plainly, or set `kind`."
        )
    kinds = sorted({task.kind for task in tasks})
    if "judged" in kinds and not has_judge:
        raise CheckWarning(
            "some tasks need a judge, and will be ungraded. Name a model in `judge`."
        )
    return f"its first {len(tasks)} tasks are readable: {', '.join(kinds)}"


async def plugin(key: str, path: str, options: Mapping[str, Any]) -> str:
    load_plugin(path, key, options)
    return f"{path} imports"


async def custom_tool(name: str, settings: CustomToolSettings) -> str:
    typed = CustomTool(name, settings).spec.parameters
    return (
        f"{settings.path} imports, and takes {list(typed['properties']) if typed else 'one text'}"
    )


async def mcp_server(name: str, settings: McpServerSettings) -> str:
    from coa_core.tools.mcp_servers import open_mcp

    async with open_mcp(name, settings) as tools:
        return f"it offers {', '.join(tool.tag for tool in tools)}"


async def environment(settings: EnvironmentSettings) -> str:
    return f"its tools are {', '.join(Environments(settings, [], 1).tags) or 'none'}"


async def databases(settings: SqlSettings) -> str:
    every = Catalogue(settings).all
    if not (tables := sum(len(each.tables) for each in every)):
        raise UserError("it has no table that can be read.")
    abridged = sum(is_abridged(schema_text(each, settings.max_schema_chars)) for each in every)
    return f"{tables} tables in {len(every)} databases, of which {abridged} must be looked up"


async def endpoint(model: Endpoint, key: str) -> str:
    hasty = model.model_copy(update={"retries": 0, "timeout_s": min(model.timeout_for(0), _WAIT_S)})
    with tempfile.TemporaryDirectory() as cache:
        chat = RemoteChat(hasty, Path(cache), key)
        reply = await chat.reply([{"role": "user", "content": "Say yes."}], Sampling(8, 0.0))
    if not reply.text.strip():
        raise CheckWarning(
            "it replies with no text. If it is a reasoning model, raise `thinking_tokens`."
        )
    return f"{model.model} replies"


async def retrieve(tools: ToolSettings) -> str:
    await RetrieveSearch(tools.retrieve_url or "", tools.top_k, _WAIT_S)("history")
    return "it answers a query"


async def web(settings: WebSettings) -> str:
    with tempfile.TemporaryDirectory() as cache:
        await WebSearch(settings.model_copy(update={"retries": 0}), Path(cache))("history")
    return f"{settings.provider} answers a query"


async def mlflow() -> str:
    url = os.environ["MLFLOW_TRACKING_URI"].rstrip("/")
    try:
        await http.request("GET", f"{url}/health", timeout_s=5, retries=0, max_bytes=10_000)
    except Outage:
        raise CheckWarning(
            "MLFLOW_TRACKING_URI does not answer. Start the server; until then events wait on disk."
        ) from None
    return "the tracking server answers"
