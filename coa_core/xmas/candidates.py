"""The selecting systems that are worth trying, given each member's own answers on dev."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from coa_core.evaluation.summary import accuracy
from coa_core.xmas.role_assignment import ALL, Roles
from coa_core.xmas.selectors import learn_routes

Selector = Literal["by_domain", "router", "cascade", "most_consistent", "early_vote"]
_FOLDS = 5
_CHEAPER = 3  # the most members that a cascade is tried with


@dataclass(frozen=True)
class Candidate:
    program: str
    roles: dict[str, Roles]
    options: dict[str, Any] = field(default_factory=dict)
    members: tuple[str, ...] = ()  # the members that its program asks by name
    # For each dev task, the same candidate fitted without that task.
    unseen: Mapping[str, "Candidate"] = field(default_factory=dict, compare=False)

    @property
    def models(self) -> set[str]:
        return {*self.members, *(name for roles in self.roles.values() for name in roles.values())}

    def all_played_by(self, model: str) -> "Candidate":
        roles = {domain: dict.fromkeys(roles, model) for domain, roles in self.roles.items()}
        return Candidate(self.program, roles, self.options, self.members)


def alone(member: str) -> Candidate:
    return Candidate("single", {ALL: {"qa": member}})


@dataclass(frozen=True)
class Answers:
    """Each member's table of answers to the same dev tasks."""

    tables: Mapping[str, pl.DataFrame]
    margin: float  # the accuracy that a thrifty candidate gives up to save the best member's cost

    @cached_property
    def costs(self) -> dict[str, float]:
        return {
            name: float(table["cost"].sum()) / len(table) for name, table in self.tables.items()
        }

    @cached_property
    def ranked(self) -> list[str]:
        """Returns the members, most accurate first. Ties go to the cheaper one."""
        return sorted(
            self.tables, key=lambda n: (-accuracy(self.tables[n])["accuracy"], self.costs[n])
        )

    @cached_property
    def _right(self) -> np.ndarray:
        return np.array([self.tables[name]["outcome"] == "right" for name in self.ranked], float).T

    @property
    def ceiling(self) -> float:
        """Returns the share of tasks that at least one member got right."""
        return float(self._right.max(1).mean())

    def candidates(self, wanted: Sequence[Selector]) -> Iterator[tuple[str, Candidate]]:
        best, ranked = self.ranked[0], self.ranked
        cheaper = [name for name in ranked if self.costs[name] < 0.9 * self.costs[best]][:_CHEAPER]
        for learner in (each for each in ("by_domain", "router") if each in wanted and ranked[1:]):
            yield learner, self._cross_validated(learner, 0.0)
            if cheaper:
                yield f"thrifty_{learner}", self._cross_validated(learner, 5 * self.margin)
        pairs = [[name] * 2 for name in cheaper] + [cheaper[:2]] * (len(cheaper) > 1)
        for cheap in pairs if "cascade" in wanted else ():
            options = {"cheap": cheap, "dear": best}
            yield (
                f"cascade_{'_'.join(dict.fromkeys(cheap))}",
                _selecting("cascade", options, *cheap, best),
            )
        if "most_consistent" in wanted and ranked[1:]:
            yield (
                "most_consistent",
                _selecting("most_consistent", {"members": ranked[:3]}, *ranked[:3]),
            )
        for member in [best, *cheaper[:1]] if "early_vote" in wanted else ():
            yield f"early_vote_{member}", _selecting("early_vote", {"member": member}, member)

    def _cross_validated(self, learner: str, worth: float) -> Candidate:
        """Fits a candidate, with folds so that none is scored on the tasks it learnt from."""
        ids, unit = self.tables[self.ranked[0]]["id"], self.costs[self.ranked[0]] or 1
        handicaps = [worth * self.costs[name] / unit for name in self.ranked]
        learn = self._router if learner == "router" else self._by_domain
        folds = np.arange(len(ids)) % _FOLDS
        parts = [
            learn(folds != fold if len(ids) > 1 else folds == 0, handicaps)
            for fold in range(_FOLDS)
        ]
        whole = learn(folds >= 0, handicaps)
        unseen = {id_: parts[fold] for id_, fold in zip(ids, folds, strict=True)}
        return Candidate(whole.program, whole.roles, whole.options, whole.members, unseen)

    def _router(self, rows: np.ndarray, handicaps: list[float]) -> Candidate:
        questions = self.tables[self.ranked[0]]["question"].filter(rows).to_list()
        weights = learn_routes(questions, self._right[rows], handicaps)
        return _selecting("router", {"members": self.ranked, "weights": weights}, *self.ranked)

    def _by_domain(self, rows: np.ndarray, handicaps: list[float]) -> Candidate:
        domains = self.tables[self.ranked[0]]["domain"].to_numpy()
        cells = {ALL: rows} | {
            domain: rows & (domains == domain) for domain in sorted(set(domains[rows]))
        }
        picks = {d: (self._right[cell].mean(0) - handicaps).argmax() for d, cell in cells.items()}
        return Candidate(
            "single", {domain: {"qa": self.ranked[at]} for domain, at in picks.items()}
        )


def _selecting(program: str, options: dict[str, Any], *members: str) -> Candidate:
    return Candidate(program, {ALL: {}}, options, tuple(dict.fromkeys(members)))
