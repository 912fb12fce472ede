"""Asks each member once on dev, stores the answers, and fits cascades to them.

Beside that pass, a few moves are recorded in each domain: a second sample of a cheap member, and
the revision of its failed answers by the member that the grid finds best at revising.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from coa_core.evaluation.runner import EvalJob
from coa_core.evaluation.scoring import LOST
from coa_core.evaluation.summary import accuracy
from coa_core.rollouts.attempt import Attempt
from coa_core.system.concurrency import each
from coa_core.types import Problem, Task, derive_seed
from coa_core.xmas.candidates import Candidate, CandidateRunner, cost_of
from coa_core.xmas.cascade import Evidence, Move, keys_of, make, once, with_second_try
from coa_core.xmas.fitting import Recording, options, within
from coa_core.xmas.role_assignment import ALL
from coa_core.xmas.search import frontier, point_of
from coa_core.xmas.team import Checked, Team

# The cost of each cascade that is tried, as a share of the single model's. A tenth is held back,
# since new questions may cost more than those of dev. A small specialist may be the single model,
# and then every cascade costs more.
BUDGETS = {
    "quarter_cost": 0.225,
    "half_cost": 0.45,
    "same_cost": 0.9,
    "double_cost": 1.8,
    "fourfold_cost": 3.6,
    "any_cost": np.inf,
}
_FOLDS = 5
_FEWEST_TASKS = 30  # A domain with fewer gets the plan that is fitted to all.
_MOST_MEMBERS = 4  # in the cascades of one domain
_MAY_CATCH_UP = 0.1  # A member this far below the best may pass it with a second try.


@dataclass(frozen=True)
class Members:
    """Each member's answers to the dev tasks, asked once and, for the best, with a second try."""

    dev: CandidateRunner
    first: Mapping[str, pl.DataFrame]
    second: Mapping[str, pl.DataFrame]

    @classmethod
    async def ask(cls, dev: CandidateRunner) -> Self:
        first = await dev.run({name: Candidate.of({ALL: once(name)}) for name in dev.members})
        scores = {name: accuracy(table)["accuracy"] for name, table in first.items()}
        near = [name for name in first if scores[name] >= max(scores.values()) - _MAY_CATCH_UP]
        again = {name: Candidate.of({ALL: with_second_try(name)}) for name in near}
        return cls(dev, first, await replace(dev, label="second tries").run(again))

    @property
    def ceiling(self) -> float:
        """Returns the share of tasks that at least one member got right at its first try."""
        return float(np.any([t["outcome"] == "right" for t in self.first.values()], 0).mean())

    async def record(self, reviser_for: Callable[[str], str]) -> dict[str, Recording]:
        tasks = self.dev.tasks
        sizes = Counter(task.domain for task in tasks)
        cells = {
            domain: [task for task in tasks if task.domain == domain]
            for domain, size in sizes.items()
            if _FEWEST_TASKS <= size < len(tasks) and domain != ALL
        }
        moves = {domain: self._moves(own, reviser_for(domain)) for domain, own in cells.items()}
        moves[ALL] = self._moves(tasks, None if cells else reviser_for(ALL))
        shares = {domain: len(own) / len(tasks) for domain, own in cells.items()}
        shares[ALL], cells[ALL] = max(0, 1 - sum(shares.values())), list(tasks)
        jobs = {
            (domain, move): EvalJob(partial(self._attempt, move), own)
            for domain, own in cells.items()
            for move in moves[domain]
        }
        ran = dict(zip(jobs, await self.dev.runner.run("moves", [*jobs.values()]), strict=True))
        recordings = {}
        for domain, own in cells.items():
            tables = {move: ran[domain, move] for move in moves[domain]}
            recordings[domain] = await self._recording(own, tables, shares[domain])
        return recordings

    def _moves(self, tasks: Sequence[Task], reviser: str | None) -> list[Move]:
        """Returns the moves, cheapest member first. Members on the frontier are preferred."""
        ids = [task.id for task in tasks]
        own = {name: table.filter(pl.col("id").is_in(ids)) for name, table in self.first.items()}
        points = {name: point_of(table) for name, table in own.items()}
        front, ranked = frontier(points), sorted(points, key=lambda name: -points[name].accuracy)
        names = sorted(ranked, key=lambda name: name not in front)[:_MOST_MEMBERS]
        moves = [Move(member=name) for name in names]
        moves += [Move(member=name, revises=name) for name in names if name in self.second]
        dearest = max(points[name].cost for name in names)
        cheap = [name for name in names if points[name].cost <= dearest / 2]
        if cheap and reviser:
            moves.append(Move(member=cheap[0], sample=1))
            if points[reviser].cost > points[cheap[0]].cost:
                moves.insert(0, Move(member=reviser, revises=cheap[0]))
        return sorted(moves, key=lambda move: cost_of(own[move.member]))

    def _team(self, problem: Problem) -> Team:
        return self.dev.caller.team(problem, {}, self.dev.members)

    async def _attempt(self, move: Move, problem: Problem) -> Attempt:
        """Returns the move's answer at its own cost, without that of the answer that it revises."""
        first = [Move(member=move.revises)] if move.revises else []
        drafts = {each: await make(self._team(problem), each, {}) for each in first}
        answer = await make(team := self._team(problem), move, drafts)
        return team.result(answer.text if answer else "")

    async def _recording(
        self, tasks: Sequence[Task], tables: Mapping[Move, pl.DataFrame], share: float
    ) -> Recording:
        """The tables have the grades. The evidence comes from the members' cached replies."""

        async def replay(task: Task) -> tuple[list[Checked | None], list[str | None]]:
            team, answers = self._team(task.problem), dict[Move, Checked | None]()
            for move in tables:
                answers[move] = await make(team, move, answers)
            return list(answers.values()), await keys_of(team, list(answers.values()))

        outcomes = np.array([table["outcome"] for table in tables.values()]).T
        kept = np.flatnonzero(~np.isin(outcomes, LOST).any(1)).tolist()
        found = await each(replay, [tasks[at] for at in kept], self.dev.runner.at_once)
        evidence = Evidence.of(list(tables), *zip(*found, strict=True))
        cost = np.array([table["cost"] for table in tables.values()], float).T[kept]
        ids = [tasks[at].id for at in kept]
        return Recording(ids, list(tables), evidence, outcomes[kept] == "right", cost, share)


def cascades(
    recordings: Mapping[str, Recording], tasks: Sequence[Task], single_cost: float, most_steps: int
) -> Iterator[tuple[str, Candidate]]:
    """Yields a cascade for each budget that can be met. All of the fit is repeated in folds, the
    choice of members and thresholds too, so that no dev task is answered by one that saw it."""
    folds = {task.id: derive_seed(task.group or task.id) % _FOLDS for task in tasks}
    shares = {domain: recording.share for domain, recording in recordings.items()}
    least = sum(
        each.share * each.cost.mean(0)[[not move.revises for move in each.moves]].min()
        for each in recordings.values()
    )
    budgets = {name: share * (single_cost or 1) for name, share in BUDGETS.items()}
    budgets = {name: most for name, most in budgets.items() if most >= least}

    def fitted(without: int | None) -> dict[str, Candidate]:
        found = {}
        for domain, recording in recordings.items():
            rows = np.flatnonzero([folds[id_] != without for id_ in recording.ids])
            rows = rows if len(rows) else np.arange(len(recording.ids))
            found[domain] = list(options(recording, rows, most_steps))
        return {name: Candidate.of(within(most, found, shares)) for name, most in budgets.items()}

    parts, whole, seen = list(map(fitted, range(_FOLDS))), fitted(None), list[Candidate]()
    for name, candidate in whole.items():
        if candidate not in seen:
            seen.append(candidate)
            unseen = {id_: parts[fold][name] for id_, fold in folds.items()}
            yield f"cascade_{name}", replace(candidate, unseen=unseen)
