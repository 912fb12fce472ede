"""Teams with roles assigned from the dev grid, against single-model rivals on test."""

from typing import Annotated, Any, Self

import polars as pl
from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from coa_core.data.stored_tasks import load_tasks
from coa_core.data.tables import read_table
from coa_core.runtime import paths
from coa_core.runtime.params import Sampled
from coa_core.runtime.run import Run
from coa_core.system.errors import UserError
from coa_core.system.plugins import ImportPath
from coa_core.system.settings import Settings
from coa_core.xmas.functions import FUNCTIONS, Function
from coa_core.xmas.pool import Pool, PoolParams
from coa_core.xmas.role_assignment import ALL, Roles, assign, ranking
from coa_core.xmas.saved_team import SavedTeam, program_of
from coa_core.xmas.solvers import for_teams
from coa_core.xmas.teams import TEAMS
from coa_core.xmas.verdicts import Contest, Lineup, judged, scores

_FOLDER = paths.ARTIFACTS / "xmas_design"
_POOL = "pool of "


class CustomTeam(Settings):
    path: ImportPath
    """The team's program, an async function of a `Team`, is named as `module:function`."""
    options: dict[str, JsonValue] = {}
    """The team's program gets these keyword arguments."""
    calls: dict[Function, NonNegativeInt] = {}
    """The most calls that the team makes of each function, for `max_cost`. The default is 1."""


class XmasDesign(Sampled):
    questions: PositiveInt = 200
    """Teams are compared on this many tasks from the start of the test split."""
    teams: tuple[str, ...] = ("proto",)
    """The built-in teams to run: proto, debate, agentverse, dylan, consistency or dialogue."""
    custom: dict[Annotated[str, Field(pattern=r"^\w+$")], CustomTeam] = {}
    """These teams of your own are run too, each under its name."""
    roles: dict[str, dict[Function, str]] = {}
    """Fixes the member for a function, by domain or under `all`. The bench decides the rest."""
    max_cost: PositiveFloat | None = None
    """The most that a team may spend on a question, in tokens or by `xmas.prices`, as estimated."""
    max_votes: PositiveInt = 64
    """The most samples in the majority vote that a team is compared with."""
    pool_sizes: bool = False
    """Whether the first team is also run with only the best 1, 2, 4, … members."""
    approaches: PositiveInt = 4
    """The number of approaches that the proto team plans and solves."""
    cycles: NonNegativeInt = 3
    """The most times that the proto team evaluates and revises a solution."""

    @model_validator(mode="after")
    def _known_teams(self) -> Self:
        known = [name for name in TEAMS if name != "single"]
        if unknown := [name for name in self.teams if name not in known]:
            raise ValueError(
                f"teams has {unknown[0]!r}; choose from {', '.join(known)}, or use `custom`"
            )
        if taken := self.custom.keys() & TEAMS.keys():
            raise ValueError(f"custom has {sorted(taken)}, a built-in team's name; rename it")
        if not self.teams and not self.custom:
            raise ValueError("there is no team; name one in teams or custom")
        return self

    def design(self, name: str) -> tuple[str, dict[str, JsonValue], dict[Function, int]]:
        """The program, its options, and the most calls that it makes of each function."""
        if own := self.custom.get(name):
            return own.path, own.options, dict.fromkeys(FUNCTIONS, 1) | own.calls
        calls = dict(TEAMS[name].calls)
        if name != "proto":
            return name, {}, calls
        calls |= {"qa": self.approaches, "evaluation": self.cycles, "revise": self.cycles}
        return name, {"approaches": self.approaches, "cycles": self.cycles}, calls


class Params(PoolParams):
    xmas_design: XmasDesign

    @model_validator(mode="after")
    def _roles_are_members(self) -> Self:
        named = {name for roles in self.xmas_design.roles.values() for name in roles.values()}
        if strangers := named - self.xmas.members.keys():
            choices = list(self.xmas.members)
            raise ValueError(f"xmas_design.roles names {sorted(strangers)}; choose from {choices}")
        return self


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    if (paths.ARTIFACTS / "xmas_bench" / "off").exists():
        (_FOLDER / "off").touch()
        return {}

    from coa_core.runtime.graded import open_graded
    from coa_core.xmas.members import open_members

    settings, grid = params.xmas_design, read_table(paths.table("xmas_bench", "grid"))
    tasks, ranked = for_teams(load_tasks(paths.split("test")))[: settings.questions], ranking(grid)
    domains = list(dict.fromkeys([ALL, *grid["domain"], *(task.domain for task in tasks)]))
    if unknown := settings.roles.keys() - set(domains):
        raise UserError(f"xmas_design.roles has the domain {sorted(unknown)}; use {domains}.")
    names = [*dict.fromkeys(settings.teams), *settings.custom]
    saved = {name: _team(params, name, _roles(settings, name, grid, domains)) for name in names}
    lineups = {name: Lineup(program_of(t.program, t.options), t.roles) for name, t in saved.items()}
    lineups |= {f"{name}/one_model": lineups[name].all_played_by(ranked[0]) for name in names}
    by_size = _by_pool_size(settings, names[0], lineups[names[0]], grid, domains)

    opened = open_graded(params, settings.backend, tracker.saved, params.xmas.has_local)
    async with opened as (runtime, runner):
        needed = set[str]().union(*(each.models for each in (lineups | by_size).values()))
        members = await open_members(params, runtime, sorted(needed))
        contest = Contest(runner, params.caller, members, tasks)
        played = await contest.play(lineups | by_size)
        alone, votes = await contest.vote(ranked[0], [played[n] for n in names], settings.max_votes)

    tables, metrics = {"single": alone} | {name: played[name] for name in lineups}, dict[str, Any]()
    for name, (count, voting) in zip(names, votes, strict=True):
        rivals = {"one_model": played[f"{name}/one_model"], "single": alone, "voting": voting}
        metrics[name] = judged(played[name], rivals) | {"roles": saved[name].roles, "votes": count}
        tables[f"{name}/voting"] = voting
        saved[name].write(_FOLDER / "teams" / f"{name}.json")
    if by_size:
        sizes = {key.removeprefix(_POOL): scores(played[key]) for key in by_size}
        metrics[names[0]]["by_pool_size"] = sizes
    tracker.table("answers", pl.concat(t.with_columns(team=pl.lit(n)) for n, t in tables.items()))

    winners = [name for name in names if metrics[name]["wins"]]
    winner = max(winners, key=lambda name: metrics[name]["accuracy"], default="single")
    saved["single"] = _team(params, "single", {ALL: {"qa": ranked[0]}})
    saved[winner].write(_FOLDER / "team.json")
    metrics["single"] = scores(alone) | {"model": ranked[0]}
    return {name: each | {"saved": name == winner} for name, each in metrics.items()}


def _by_pool_size(
    settings: XmasDesign, team: str, lineup: Lineup, grid: pl.DataFrame, domains: list[str]
) -> dict[str, Lineup]:
    """The team from the best 1, 2, 4, … models and from all, with no fixed role or ceiling."""
    ranked, free = ranking(grid), settings.model_copy(update={"roles": {}, "max_cost": None})
    sizes = [*(2**n for n in range((len(ranked) - 1).bit_length())), len(ranked)]
    pools = {size: grid.filter(pl.col("model").is_in(ranked[:size])) for size in sizes}
    return {
        f"{_POOL}{size}": Lineup(lineup.program, _roles(free, team, pool, domains))
        for size, pool in (pools.items() if settings.pool_sizes else ())
    }


def _roles(
    settings: XmasDesign, team: str, grid: pl.DataFrame, domains: list[str]
) -> dict[str, Roles]:
    calls, given = settings.design(team)[2], settings.roles
    return {
        domain: assign(
            grid, calls, domain, given.get(ALL, {}) | given.get(domain, {}), settings.max_cost
        )
        for domain in domains
    }


def _team(params: Params, name: str, roles: dict[str, Roles]) -> SavedTeam:
    program, options, _ = params.xmas_design.design(name)
    used, xmas = {model for each in roles.values() for model in each.values()}, params.xmas
    pool = Pool(
        pool={key: model for key, model in xmas.pool.items() if key in used},
        model_list=xmas.model_list if used - xmas.pool.keys() else None,
        max_tokens=xmas.max_tokens,
        temperature=xmas.temperature,
    )
    return SavedTeam(program=program, options=options, roles=roles, xmas=pool)
