"""Searches on dev for the best system that the pool allows, and confirms the finalists on test."""

import re
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple, Self

import polars as pl
from pydantic import model_validator

from coa_core.data.tables import load_tasks, read_table
from coa_core.evaluation.summary import write_outcomes
from coa_core.runtime import paths
from coa_core.runtime.run import StageRun
from coa_core.system.errors import UserError
from coa_core.system.settings import Settings
from coa_core.xmas.advice import advice, dev_needed
from coa_core.xmas.candidates import Candidate, CandidateRunner, cost_of
from coa_core.xmas.cascade import once, with_second_try
from coa_core.xmas.costs import unit_of
from coa_core.xmas.design import XmasDesign, reviser
from coa_core.xmas.pool import Pool, PoolParams
from coa_core.xmas.recording import Members, cascades
from coa_core.xmas.role_assignment import ALL, ranking
from coa_core.xmas.router import Router
from coa_core.xmas.saved_team import SavedTeam
from coa_core.xmas.search import (
    SINGLE,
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
        found = await _search(on_dev, teams, settings, pool, grid)
        single, final = (
            found.candidates["single"],
            {n: found.candidates[n] for n in found.finalists},
        )
        on_test = replace(on_dev, tasks=test, label="finalists")
        metrics, tables = await _confirm(on_test, final, single, settings)
        others = {name: team for name, team in teams.items() if name not in found.finalists}
        if others and settings.team_questions != 0:
            fewer = replace(on_test, tasks=test[: settings.team_questions], label="teams")
            team_metrics, team_tables = await _confirm(fewer, others, single, settings)
            metrics, tables = metrics | team_metrics, team_tables | tables
        if settings.pool_sizes and named and named[0] in metrics:
            tasks = test[: settings.team_questions or None]
            sized = _by_pool_size(settings, named[0], pool, grid, domains)
            by_size = await replace(on_test, tasks=tasks, label="pool sizes").run(sized)
            metrics[named[0]]["by_pool_size"] = {size: scores(t) for size, t in by_size.items()}

    chosen = next((n for n in found.finalists if metrics[n]["verdict"] != SINGLE), "single")
    router = Router.fit([task.problem for task in dev])
    _save_teams(found.candidates, chosen, pool, router)
    tracker.table("search", found.table)
    tracker.table("answers", pl.concat(t.with_columns(team=pl.lit(n)) for n, t in tables.items()))
    scored = {name: tables[name] for name in (*metrics, "single")} | {"chosen": tables[chosen]}
    write_outcomes(scored, _FOLDER / "outcomes.csv", priced=True)
    routed = fmean(router.domain_of(task.question) == task.domain for task in test)
    about = {"cost_unit": unit_of(pool), "margin": settings.margin, "domains_told": routed}
    metrics["single"] = scores(tables["single"]) | found.about | about
    metrics[chosen]["advice"] = advice(chosen, found.candidates[chosen], metrics)
    return {
        name: each | {"finalist": name in found.finalists, "saved": name == chosen}
        for name, each in metrics.items()
    }


class _SearchResult(NamedTuple):
    candidates: dict[str, Candidate]  # `single` is the best member that the limits on cost allow
    finalists: list[str]
    about: dict[str, Any]  # the single model and dev, for the metrics
    table: pl.DataFrame


async def _search(
    dev: CandidateRunner,
    teams: dict[str, Candidate],
    settings: XmasDesign,
    pool: Pool,
    grid: pl.DataFrame,
) -> _SearchResult:
    members = await Members.ask(dev)
    every = {f"only_{name}": Candidate.of({ALL: once(name)}) for name in members.first}
    every |= {f"twice_{n}": Candidate.of({ALL: with_second_try(n)}) for n in members.second}
    tables = dict(zip(every, [*members.first.values(), *members.second.values()], strict=True))
    singles = [f"twice_{n}" if n in members.second else f"only_{n}" for n in members.first]
    singles.sort(key=lambda name: (-point_of(tables[name]).accuracy, point_of(tables[name]).cost))
    best = next((n for n in singles if settings.allows(tables[n], tables[n], pool)), singles[0])
    allowed, single = partial(settings.allows, single=tables[best], pool=pool), tables[best]
    if settings.cascade_steps:
        recordings = await members.record(partial(reviser, pool, grid))
        fitted = dict(cascades(recordings, dev.tasks, cost_of(single), settings.cascade_steps))
        every, tables = every | fitted, tables | await replace(dev, label="cascades").run(fitted)
    rivals = {name: table for name, table in tables.items() if name in singles or allowed(table)}
    every, tables = every | teams, tables | await race(dev, teams, rivals, allowed)
    points = {name: point_of(t) for name, t in tables.items() if len(t) == len(dev.tasks)}
    own = every[best].members
    affordable = {
        name: point
        for name, point in points.items()
        if allowed(tables[name]) and not (name.startswith("only_") and every[name].members == own)
    }
    final, front = finalists(affordable, points[best], settings.margin), frontier(points)
    rows = [
        {"system": name, "on_frontier": name in front, "finalist": name in final} | scores(table)
        for name, table in tables.items()
    ]
    about = {
        "model": own[0],
        "dev_ceiling": members.ceiling,
        "dev_tasks": len(single),
        "dev_needed": dev_needed(tables[(final or [best])[0]], single),
    }
    return _SearchResult(every | {"single": every[best]}, final, about, pl.DataFrame(rows))


async def _confirm(
    test: CandidateRunner, systems: dict[str, Candidate], single: Candidate, settings: XmasDesign
) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
    """Each against the best member, its vote at the same cost, and for a team itself unmixed."""
    (best,) = single.members
    teams = [name for name in systems if name in (*settings.teams, *settings.custom)]
    unmixed = {f"{name}/one_model": systems[name].all_played_by(best) for name in teams}
    tables = await test.run({"single": single} | systems | unmixed)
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


def _save_teams(candidates: dict[str, Candidate], chosen: str, pool: Pool, router: Router) -> None:
    for name, candidate in candidates.items():
        file_name = re.sub(r"[^-.A-Za-z0-9_]", "_", name)
        _saved(candidate, pool, router).write(_FOLDER / "teams" / f"{file_name}.json")
    _saved(candidates[chosen], pool, router).write(_FOLDER / "team.json")


def _saved(candidate: Candidate, xmas: Pool, router: Router) -> SavedTeam:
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
    return SavedTeam(**own, xmas=pool, router=router)
