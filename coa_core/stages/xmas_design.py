"""Searches on dev for the best system that the pool allows, and confirms the finalists on test."""

import re
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import polars as pl
from pydantic import model_validator

from coa_core.data.tables import load_tasks, read_table
from coa_core.evaluation.summary import write_outcomes
from coa_core.runtime import paths
from coa_core.runtime.run import StageRun
from coa_core.system.errors import UserError
from coa_core.system.settings import Settings
from coa_core.xmas.candidates import Answers, Candidate, alone
from coa_core.xmas.costs import unit_of
from coa_core.xmas.design import XmasDesign
from coa_core.xmas.pool import Pool, PoolParams
from coa_core.xmas.role_assignment import ALL, ranking
from coa_core.xmas.saved_team import SavedTeam
from coa_core.xmas.search import (
    SINGLE,
    CandidateRunner,
    finalists,
    frontier,
    judged,
    point_of,
    race,
    scores,
)
from coa_core.xmas.team import for_teams

_FOLDER = paths.ARTIFACTS / "xmas_design"


class Switch(Settings, extra="ignore"):
    enabled: bool = True
    """With `false`, both X-MAS stages are skipped."""


class Params(PoolParams):
    xmas_bench: Switch
    xmas_design: XmasDesign

    def idle_keys(self) -> set[str]:
        return set() if self.xmas_bench.enabled else self.keys_but("xmas_bench")

    @model_validator(mode="after")
    def _roles_are_members(self) -> Self:
        own, choices = self.xmas_design, list(self.xmas.members)
        named = {
            "roles": {name for roles in own.roles.values() for name in roles.values()},
            "custom": {name for team in own.custom.values() for name in team.members},
        }
        for key, names in named.items():
            if self.xmas_bench.enabled and (strangers := sorted(names - set(choices))):
                raise ValueError(f"xmas_design.{key} names {strangers}; choose from {choices}")
        return self


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    if (paths.ARTIFACTS / "xmas_bench" / "off").exists():
        (_FOLDER / "off").touch()
        return {}

    from coa_core.runtime.eval_runner import open_graded
    from coa_core.xmas.members import caller_of, open_members

    settings, pool = params.xmas_design, params.xmas
    grid = read_table(paths.table("xmas_bench", "grid"))
    dev = for_teams(load_tasks(paths.split("dev")))[: settings.dev_questions]
    test = for_teams(load_tasks(paths.split("test")))[: settings.questions]
    domains = list(dict.fromkeys([ALL, *grid["domain"], *(task.domain for task in test)]))
    if unknown := settings.roles.keys() - set(domains):
        raise UserError(f"xmas_design.roles has the domain {sorted(unknown)}; use {domains}.")
    named = [*dict.fromkeys(settings.teams), *settings.custom]
    teams = {name: settings.team(name, pool, grid, domains) for name in named}

    opened = open_graded(params, settings.backend, tracker.saved, pool.has_local)
    async with opened as (runtime, runner):
        members = await open_members(params, runtime, pool.members)
        solver = caller_of(params, runner.grader, runtime)
        on_dev = CandidateRunner(runner, solver, members, dev, "members")
        found = await _search(on_dev, teams, settings, pool)
        on_test = replace(on_dev, tasks=test, label="finalists")
        metrics, tables = await _confirm(on_test, found.finalists, found.best, settings)
        others = {name: team for name, team in teams.items() if name not in found.finalists}
        if others and settings.team_questions != 0:
            fewer = replace(on_test, tasks=test[: settings.team_questions], label="teams")
            team_metrics, team_tables = await _confirm(fewer, others, found.best, settings)
            metrics, tables = metrics | team_metrics, team_tables | tables
        if settings.pool_sizes and named and named[0] in metrics:
            tasks = test[: settings.team_questions or None]
            sized = _by_pool_size(settings, named[0], pool, grid, domains)
            by_size = await replace(on_test, tasks=tasks, label="pool sizes").run(sized)
            metrics[named[0]]["by_pool_size"] = {size: scores(t) for size, t in by_size.items()}

    chosen = next((n for n in found.finalists if metrics[n]["verdict"] != SINGLE), "single")
    _save_teams(found.candidates | {"single": alone(found.best)}, chosen, pool)
    tracker.table("search", found.table)
    tracker.table("answers", pl.concat(t.with_columns(team=pl.lit(n)) for n, t in tables.items()))
    scored = {name: tables[name] for name in (*metrics, "single")} | {"chosen": tables[chosen]}
    write_outcomes(scored, _FOLDER / "outcomes.csv", priced=True)
    about = {"model": found.best, "cost_unit": unit_of(pool), "dev_ceiling": found.ceiling}
    metrics["single"] = scores(tables["single"]) | about | {"margin": settings.margin}
    return {
        name: each | {"finalist": name in found.finalists, "saved": name == chosen}
        for name, each in metrics.items()
    }


class _SearchResult(NamedTuple):
    candidates: dict[str, Candidate]
    finalists: dict[str, Candidate]
    best: str  # the best single member that the limits on cost allow
    ceiling: float  # the share of tasks on which some member was right
    table: pl.DataFrame


async def _search(
    dev: CandidateRunner, teams: dict[str, Candidate], settings: XmasDesign, pool: Pool
) -> _SearchResult:
    members = {name: alone(name) for name in dev.members}
    answers = Answers(await dev.run(members), settings.margin)
    own = {name: answers.tables[name] for name in answers.ranked}
    best = next((n for n, t in own.items() if settings.allows(t, t, pool)), answers.ranked[0])
    allowed = partial(settings.allows, single=own[best], pool=pool)
    singles = {f"only_{name}": table for name, table in own.items()}
    raced = dict(answers.candidates(settings.selectors)) | teams
    tables = singles | await race(dev, raced, singles, allowed)
    points = {name: point_of(t) for name, t in tables.items() if len(t) == len(dev.tasks)}
    affordable = {name: point for name, point in points.items() if allowed(tables[name])}
    final, front = finalists(affordable, points[f"only_{best}"], settings.margin), frontier(points)
    rows = [
        {"system": name, "on_frontier": name in front, "finalist": name in final} | scores(table)
        for name, table in tables.items()
    ]
    every = {f"only_{name}": member for name, member in members.items()} | raced
    chosen = {name: every[name] for name in final}
    return _SearchResult(every, chosen, best, answers.ceiling, pl.DataFrame(rows))


async def _confirm(
    test: CandidateRunner, systems: dict[str, Candidate], best: str, settings: XmasDesign
) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
    """Each against the best member, its vote at the same cost, and for a team itself unmixed."""
    teams = [name for name in systems if name in (*settings.teams, *settings.custom)]
    unmixed = {f"{name}/one_model": systems[name].all_played_by(best) for name in teams}
    tables = await test.run({"single": alone(best)} | systems | unmixed)
    votes = await test.vote(best, [tables[name] for name in systems], settings.max_votes)
    metrics = {}
    for name, (count, voting) in zip(systems, votes, strict=True):
        rivals = {"one_model": tables[f"{name}/one_model"]} if name in teams else {}
        rivals |= {"single": tables["single"], "voting": voting}
        metrics[name] = judged(tables[name], rivals, len(systems), settings.margin)
        metrics[name] |= {"roles": systems[name].roles, "votes": count}
        tables[f"{name}/voting"] = voting
    return metrics, tables


def _by_pool_size(
    settings: XmasDesign, team: str, pool: Pool, grid: pl.DataFrame, domains: list[str]
) -> dict[str, Candidate]:
    """The team from the best 1, 2, 4, … models and from all, with no fixed role or ceiling."""
    ranked, free = ranking(grid), settings.model_copy(update={"roles": {}, "max_cost": None})
    sizes = [*(2**n for n in range((len(ranked) - 1).bit_length())), len(ranked)]
    grids = {str(size): grid.filter(pl.col("model").is_in(ranked[:size])) for size in sizes}
    return {size: free.team(team, pool, part, domains) for size, part in grids.items()}


def _save_teams(candidates: dict[str, Candidate], chosen: str, pool: Pool) -> None:
    for name, candidate in candidates.items():
        file_name = re.sub(r"[^-.A-Za-z0-9_]", "_", name)
        _saved(candidate, pool).write(_FOLDER / "teams" / f"{file_name}.json")
    _saved(candidates[chosen], pool).write(_FOLDER / "team.json")


def _saved(candidate: Candidate, xmas: Pool) -> SavedTeam:
    used = candidate.models
    pool = Pool(
        pool={key: model for key, model in xmas.pool.items() if key in used},
        model_list=xmas.model_list if used - xmas.pool.keys() else None,
        with_tools=tuple(name for name in xmas.with_tools if name in used),
        max_tokens=xmas.max_tokens,
        temperature=xmas.temperature,
    )
    own: dict[str, Any] = {
        key: vars(candidate)[key] for key in ("program", "options", "roles", "members")
    }
    return SavedTeam(**own, xmas=pool)
