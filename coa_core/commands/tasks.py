"""`coa tasks` and `coa grade`: how a file is understood, and how responses to it are graded."""

import asyncio
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from coa_core.commands.options import (
    AS_IT_COMES,
    Reading,
    given,
)
from coa_core.data.files.responses import Response, read_responses
from coa_core.data.files.tasks import read_tasks
from coa_core.data.logs.decisions import read_decisions
from coa_core.graders.by_kind import Graders
from coa_core.models.remote.chat import RemoteChat
from coa_core.models.remote.endpoint import Endpoint
from coa_core.params import read_params
from coa_core.runtime import paths
from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings
from coa_core.sql.catalogue import NO_DATABASES, Catalogue, DatabaseSettings
from coa_core.stages.prepare import Tools
from coa_core.system.concurrency import each
from coa_core.system.errors import UserError
from coa_core.types import Grade, Grader, Task

_AT_ONCE = 32


def tasks(file: Path, /, *, reading: Reading = AS_IT_COMES) -> None:
    _print(map(asdict, _read(file, reading, _catalogue(reading.databases))))


def grade(
    file: Path,
    responses: Path,
    /,
    *,
    reading: Reading = AS_IT_COMES,
    judge: str | None = None,
    judge_url: str | None = None,
    judge_key_env: str | None = None,
) -> None:
    """Prints a line of JSON for each response.

    Args:
        responses: JSON lines, or the output of `coa ask --file`.
        judge: The model that grades tasks of kind `judged`.
        judge_url: Its OpenAI-compatible endpoint.
        judge_key_env: The variable that holds its key.
    """
    endpoint = given(model=judge, url=judge_url, api_key_env=judge_key_env)
    if endpoint and not (judge and judge_url):
        raise UserError("A judge needs both --judge MODEL and --judge-url URL.")
    catalogue = _catalogue(reading.databases)
    tasks = _read(file, reading, catalogue)
    if not catalogue and any(task.kind == "sql" for task in tasks):
        raise UserError(f"{file}: {NO_DATABASES} with --databases.")
    chat = RemoteChat(Endpoint(**endpoint), paths.cache()) if endpoint else None
    with Graders(Sandbox(SandboxSettings()), chat, catalogue) as grader:
        _print(asyncio.run(grade_responses(tasks, responses, grader)))


async def grade_responses(tasks: Sequence[Task], path: Path, grader: Grader) -> list[dict]:
    """One result for each response, in order. The whole file is checked before any is graded."""

    async def result(response: Response) -> dict:
        task, failed = tasks[response.position], response.error
        grade = Grade(None, failed) if failed else await grader(task, response.text)
        line: dict = {"index": response.position, "correct": grade.correct}
        if grade.reason:
            line["reason"] = grade.reason
        if grade.f1 is not None:
            line["f1"] = round(grade.f1, 4)
        return line

    return await each(result, read_responses(path, tasks), _AT_ONCE)


def _catalogue(databases: Path | None) -> Catalogue | None:
    """Returns these databases, or by default those of the workspace."""
    settings = DatabaseSettings(databases=databases) if databases else _workspace_tools().sql
    return Catalogue(settings) if settings else None


def _workspace_tools() -> Tools:
    """Returns the tools that decide how `prepare` reads tasks, or none outside a workspace."""
    is_workspace = Path("dvc.yaml").is_file() and b"coa_core" in Path("dvc.yaml").read_bytes()
    params: Any = read_params()["prepare"] if is_workspace else None
    return params.tools if params else Tools()


def _print(rows: Iterable[Mapping[str, Any]]) -> None:
    for row in rows:
        print(json.dumps(row))


def _read(file: Path, reading: Reading, databases: Catalogue | None) -> list[Task]:
    source = reading.source(file)
    return (
        read_decisions(source)
        if source.kind == "decision"
        else read_tasks(source, for_environment=_workspace_tools().environment, databases=databases)
    )
