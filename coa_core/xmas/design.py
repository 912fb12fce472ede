"""`xmas_design` in params.yaml, and the paper's teams with their roles assigned from the grid."""

from typing import Annotated, Self

import polars as pl
from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from coa_core.runtime.checkpoints import OWN, trained_agent
from coa_core.runtime.params import Sampled
from coa_core.system.plugins import ImportPath
from coa_core.system.settings import Settings
from coa_core.xmas.candidates import Candidate
from coa_core.xmas.functions import FUNCTIONS, Function
from coa_core.xmas.pool import Pool
from coa_core.xmas.role_assignment import ALL, assign
from coa_core.xmas.search import scores
from coa_core.xmas.teams import TEAMS

_READING_TEAMS = ("debate", "dylan")  # whose `qa` calls hold other members' answers


class CustomTeam(Settings):
    path: ImportPath
    """The team's program, an async function of a `Team`, is named as `module:function`."""
    options: dict[str, JsonValue] = {}
    """The team's program gets these keyword arguments."""
    calls: dict[Function, NonNegativeInt] = {}
    """The most calls that the team makes of each function, for `max_cost`. The default is 1."""
    members: tuple[str, ...] = ()
    """The members that the program asks by name, with `team.ask`."""


class XmasDesign(Sampled):
    questions: PositiveInt = 200
    """The finalists are confirmed on this many tasks from the start of the test split."""
    dev_questions: PositiveInt | None = None
    """The search uses this many dev tasks, by default all."""
    cascade_steps: Annotated[int, Field(ge=0, le=6)] = 4
    """A cascade makes at most this many requests for one question. With 0, none is tried."""
    margin: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """A cheaper system is as good if its paired interval rules out a larger loss of accuracy."""
    team_questions: NonNegativeInt | None = None
    """A team that is no finalist is still reported on this many test tasks, by default on all
    `questions`, and can never be chosen. With 0, only finalists see test."""
    teams: tuple[str, ...] = ("proto",)
    """The built-in teams to run: proto, debate, agentverse, dylan, consistency or dialogue."""
    custom: dict[Annotated[str, Field(pattern=r"^\w+$")], CustomTeam] = {}
    """These teams of your own are run too, each under its name."""
    roles: dict[str, dict[Function, str]] = {}
    """Fixes the member for a function, by domain or under `all`. The bench decides the rest."""
    max_cost: PositiveFloat | None = None
    """The most that a system may spend on a question, by `xmas.prices` or else in tokens."""
    max_cost_ratio: Annotated[float, Field(ge=1)] | None = None
    """The most that a system may spend, as a multiple of the single model's cost."""
    max_votes: PositiveInt = 64
    """The most samples in the majority vote that a system is compared with."""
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
        return self

    def design(self, name: str) -> tuple[str, dict[str, JsonValue], dict[Function, int]]:
        """Returns a team's program, its options, and its most calls of each function."""
        if own := self.custom.get(name):
            return own.path, own.options, dict.fromkeys(FUNCTIONS, 1) | own.calls
        calls = dict(TEAMS[name].calls)
        if name != "proto":
            return name, {}, calls
        calls |= {"qa": self.approaches, "evaluation": self.cycles, "revise": self.cycles}
        return name, {"approaches": self.approaches, "cycles": self.cycles}, calls

    def allows(self, answers: pl.DataFrame, single: pl.DataFrame, pool: Pool) -> bool:
        """Returns whether the answers' cost is within the limits. `single` has the single model's
        answers to these tasks, and perhaps to later ones."""
        own, rival = scores(answers), scores(single.head(len(answers)))
        ratio, unit = self.max_cost_ratio, "cost_per_task" if pool.prices else "tokens_per_task"
        if ratio and own["cost_per_task"] > ratio * rival["cost_per_task"]:
            return False
        return self.max_cost is None or own[unit] <= self.max_cost

    def team(self, name: str, pool: Pool, grid: pl.DataFrame, domains: list[str]) -> Candidate:
        """Assigns a team's roles. A trained agent has only seen bare questions, so it gets no role
        that reads others' answers, unless `roles` says so or there is no one else."""
        program, options, calls = self.design(name)
        if not pool.prices:  # The ceiling is then in tokens.
            grid = grid.with_columns(cost="tokens_per_task")
        trained = _is_trained(pool)
        reading = pl.col("function").is_in(
            ["revise", "aggregation", *["qa"] * (name in _READING_TEAMS)]
        )
        roles = {}
        for domain in domains:
            fixed = self.roles.get(ALL, {}) | self.roles.get(domain, {})
            unfit = trained & reading & ~pl.col("function").is_in(list(fixed)) & ~trained.all()
            roles[domain] = assign(grid.filter(~unfit), calls, domain, fixed, self.max_cost)
        return Candidate(
            program, roles, options, self.custom[name].members if name in self.custom else ()
        )


def reviser(pool: Pool, grid: pl.DataFrame, domain: str) -> str:
    """Returns the member that is best at revising. It is a trained agent only if all are."""
    trained = _is_trained(pool)
    return assign(grid.filter(~trained | trained.all()), {"revise": 1}, domain, {})["revise"]


def _is_trained(pool: Pool) -> pl.Expr:
    agents = [key for key, model in pool.pool.items() if model in OWN or trained_agent(model)]
    return pl.col("model").is_in(agents)
