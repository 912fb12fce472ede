"""`coa tasks` and `coa grade`: how a file is understood, and how responses to it are graded."""

import asyncio
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from coa_core.data.files.responses import Response, read_responses
from coa_core.data.files.sources import FileSource
from coa_core.data.files.tasks import read_tasks
from coa_core.graders.grading import Graders
from coa_core.models.remote.chat import Endpoint, RemoteChat
from coa_core.params import read_params
from coa_core.runtime.paths import CACHE, VERSION_FILE
from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings
from coa_core.sql.catalogue import NO_DATABASES, Catalogue, DatabaseSettings
from coa_core.system.concurrency import each
from coa_core.system.errors import UserError
from coa_core.types import Grade, Grader, Task

_AT_ONCE = 32


def print_tasks(source: Mapping[str, Any], databases: Path | None = None) -> None:
    _print(map(asdict, _read(source, _catalogue(databases))))


def print_grades(
    source: Mapping[str, Any],
    responses: Path,
    judge: Mapping[str, Any],
    databases: Path | None = None,
) -> None:
    if judge and not judge.keys() >= {"model", "url"}:
        raise UserError("A judge needs both --judge MODEL and --judge-url URL.")
    tasks = _read(source, catalogue := _catalogue(databases))
    if not catalogue and any(task.kind == "sql" for task in tasks):
        raise UserError(f"{source['path']}: {NO_DATABASES} with --databases.")
    chat = RemoteChat(Endpoint(**judge), CACHE) if judge else None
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
    """By default that of the workspace, if this is one."""
    if databases:
        return Catalogue(DatabaseSettings(databases=databases))
    own: Any = read_params()["prepare"] if VERSION_FILE.is_file() else None
    return Catalogue(own.tools.sql) if own and own.tools.sql else None


def _read(source: Mapping[str, Any], catalogue: Catalogue | None) -> list[Task]:
    try:
        return read_tasks(FileSource(use="test", **source), databases=catalogue)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None


def _print(rows: Iterable[Mapping[str, Any]]) -> None:
    for row in rows:
        print(json.dumps(row))
