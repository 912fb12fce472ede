"""`coa eval`: one model on any task file, scored as the `evaluate` stage would score it."""

import asyncio
import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from coa_core.commands.options import (
    AS_IT_COMES,
    Count,
    Model,
    Reading,
)
from coa_core.commands.results import as_texts
from coa_core.commands.terminal import one_line
from coa_core.data.files.sources import FileSource
from coa_core.data.files.tasks import read_tasks
from coa_core.data.logs.decisions import read_decisions
from coa_core.data.splits import without_duplicates
from coa_core.data.tables import load_tasks, read_parts
from coa_core.evaluation.scoring import LOST
from coa_core.evaluation.summary import COST, own_scores, summarise
from coa_core.net.cache import refresh_all
from coa_core.params import read_params, with_current_index
from coa_core.report.tables import agreement_note, score_table
from coa_core.runtime.checkpoints import (
    OWN,
    Checkpoint,
    checkpoint_named,
    find_checkpoint,
    last_trained,
    unseen_by,
)
from coa_core.sql.catalogue import NO_DATABASES, Catalogue, SqlSettings
from coa_core.stages.evaluate import TEACHERS, Params, evaluate_students, evaluate_teachers
from coa_core.system.errors import UserError
from coa_core.system.settings import result_settings
from coa_core.types import Task
from coa_core.xmas.candidates import Candidate, CandidateRunner
from coa_core.xmas.saved_team import SavedTeam

log = logging.getLogger(__name__)


def eval_(
    file: Path,
    /,
    *,
    model: Model = None,
    limit: Count | None = None,
    out: Path | None = None,
    force: bool = False,
    reading: Reading = AS_IT_COMES,
) -> None:
    """Prints a table, and then the scores as one line of JSON.

    Args:
        model: What `ask` takes, or plain, teacher or teacher_plain.
        limit: Score only this many tasks from the start.
        out: This file gets a line of JSON for each task.
        force: Run every episode again, and take nothing from a cache.
    """
    everything: dict[str, Any] = read_params()
    name = model or last_trained()
    is_team = name == "team" or name.endswith(".json")
    params = everything["xmas_design" if is_team else "evaluate"]
    params = _on_databases(params, reading.databases) if reading.databases else params
    tasks = _tasks(reading.source(file, limit), params)
    if any(task.kind == "decision" for task in tasks) and (is_team or name in ("plain", *TEACHERS)):
        raise UserError(
            f"Only an agent can make a log's decisions. Name another model than {name}."
        )
    if out:
        _refuse_unwritable(out, file)
    if force:
        refresh_all()
    params = with_current_index(params, everything)

    with tempfile.TemporaryDirectory() as saved:
        table, used = asyncio.run((_team if is_team else _single)(params, name, tasks, Path(saved)))
    if out:
        with out.open("w", encoding="utf-8") as lines:
            lines.writelines(f"{json.dumps(row)}\n" for row in _rows(table, name, used))
    scores, domains = own_scores(name, table), table["domain"].unique().sort()
    rows = {one_line(name, 60): scores}
    for domain in domains if len(domains) > 1 else ():
        rows[f"  {one_line(domain, 40)}"] = summarise(table.filter(domain=domain))
    print(score_table(rows), *agreement_note({name: scores}), sep="\n")
    if lost := len(table) - scores["n"]:
        log.warning("%d tasks could not be run or graded, and are not counted in n.", lost)
    print(json.dumps({"model": name} | scores))


def _on_databases(params: Params, databases: Path) -> Params:
    if params.tools.environment:
        raise UserError("--databases cannot be used with tools.environment. Leave one out.")
    own = params.tools.sql.model_dump() if params.tools.sql else {}
    sql = SqlSettings.model_validate(own | {"databases": databases, "url_env": None})
    return params.model_copy(update={"tools": params.tools.model_copy(update={"sql": sql})})


def _tasks(file: FileSource, params: Params) -> list[Task]:
    """A task that could never be graded is refused before any model loads."""
    databases = Catalogue(params.tools.sql) if params.tools.sql else None
    if file.model_fields_set <= {"use", "path", "limit"} and _is_split(file.path):
        tasks = load_tasks(file.path)[: file.limit]
    elif file.kind == "decision":
        tasks = read_decisions(file)
    else:
        rows = read_tasks(file, for_environment=bool(params.tools.environment), databases=databases)
        tasks, repeats = without_duplicates(rows)
        if repeats:
            log.warning(
                "%s: %d rows repeat an earlier question, and count once.", file, len(repeats)
            )
    for task in tasks:
        where = f"{file}: task {one_line(task.id, 80)}"
        if not task.labelled:
            raise UserError(
                f"{where} has no answer to grade by. Name its field with --column answer=NAME, "
                "or get answers without grades from `coa ask --file`."
            )
        if task.kind == "sql" and not databases:
            raise UserError(f"{file}: {NO_DATABASES} with --databases.")
        if task.kind == "judged" and not params.judge:
            raise UserError(f"{where} needs a judge. Name a model in `judge`, or use --kind text.")
    return tasks


def _is_split(path: Path) -> bool:
    """Its tasks are already understood, so reading them as a user's file would change them."""
    with suppress(UserError):
        return {"answers", "tolerance"} <= set(next(read_parts(path)).columns)
    return False


def _refuse_unwritable(out: Path, source: Path) -> None:
    if out.exists() and out.samefile(source):
        raise UserError(f"--out would overwrite the tasks in {source}. Name another file.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("a") if out.exists() else tempfile.TemporaryFile(dir=out.parent):
            pass
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror}.") from None


async def _single(
    params: Params, name: str, tasks: list[Task], saved: Path
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The rows, and the params and weights that they came from."""
    weights: Checkpoint | None = None
    if name not in TEACHERS:
        weights = params.plain if name == "plain" else find_checkpoint(name, params.student)
        tasks = unseen_by([weights.source], tasks)

    from coa_core.runtime.eval_runner import open_graded

    settings, used = params.evaluate, result_settings(params)
    async with open_graded(params, settings.backend, saved) as (runtime, runner):
        if weights is None:
            return (await evaluate_teachers(params, runtime, runner, [name], tasks))[name], used
        tables = await evaluate_students(params, runtime, runner, {name: weights}, tasks)
    return tables[name], used | {"weights": {"source": weights.source, "digest": weights.digest}}


async def _team(
    params: Any, name: str, tasks: list[Task], saved: Path
) -> tuple[pl.DataFrame, dict[str, Any]]:
    from coa_core.runtime.eval_runner import open_graded
    from coa_core.serving.assistant import BEST_TEAM
    from coa_core.xmas.members import caller_of, open_members

    team = SavedTeam.read(BEST_TEAM if name == "team" else Path(name))
    params = params.model_copy(update={"xmas": team.xmas})
    models = (team.xmas.pool.get(member) for member in team.names)
    named = (model for model in models if isinstance(model, str))
    tasks = unseen_by((checkpoint_named(m).source if m in OWN else m for m in named), tasks)
    async with open_graded(params, params.xmas_design.backend, saved) as (runtime, runner):
        members = await open_members(params, runtime, sorted(team.names))
        caller = caller_of(params, runner.grader, runtime)
        system = Candidate(team.program, team.roles, team.options, team.members)
        routed = [replace(t, domain=team.route(t.question, t.domain, t.kind)[0]) for t in tasks]
        tables = await CandidateRunner(runner, caller, members, routed, "team").run({"": system})
    table = tables[""].with_columns(domain=pl.Series([task.domain for task in tasks]))
    about = team.model_dump(mode="json", exclude={"xmas", "router"})
    return table, result_settings(params) | {"team": about}


def _rows(table: pl.DataFrame, model: str, params: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields rows in file order. The first also holds the params, for `coa compare`."""
    for index, row in enumerate(table.iter_rows(named=True)):
        yield (
            {"index": index, "model": model}
            | {key: row[key] for key in ("id", "question", "kind", "domain", "outcome")}
            | {"correct": None if row["outcome"] in LOST else row["outcome"] == "right"}
            | {key: row[key] for key in ("response", "transcript", *COST)}
            | ({"group": row["group"]} if row["group"] else {})
            | ({} if index else {"params": as_texts(params)})
        )
