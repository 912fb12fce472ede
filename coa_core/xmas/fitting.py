"""Fits cascades to the stored answers of dev tasks. No model is asked here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from coa_core.xmas.cascade import (
    OWN_FEATURES,
    SHARED_FEATURES,
    Evidence,
    Move,
    Plan,
    Step,
    sigmoid,
)
from coa_core.xmas.role_assignment import ALL

_THRESHOLDS = (0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_RIDGE, _BIAS_RIDGE, _NEWTON_STEPS = 2.0, 0.05, 8
_STEP_PRICE = 0.5  # A further step must gain this many dev tasks, or it fits their noise.


@dataclass(frozen=True)
class Recording:
    """The answers of one domain's dev tasks to each move that its cascade may make."""

    ids: Sequence[str]
    moves: Sequence[Move]  # in the order in which a cascade would make them
    evidence: Evidence
    right: np.ndarray  # [tasks, moves]
    cost: np.ndarray  # [tasks, moves]
    share: float  # of all dev tasks, those that its plan answers


class Option(NamedTuple):
    moves: Sequence[Move]
    vector: np.ndarray
    enough: float
    accuracy: float  # less the price of its steps
    cost: float

    @property
    def plan(self) -> Plan:
        values, width = self.vector.round(4).tolist(), len(OWN_FEATURES)
        steps = tuple(
            Step(
                **move.model_dump(),
                weights=dict(zip(OWN_FEATURES, values[at * width :], strict=False)),
                enough=self.enough,
            )
            for at, move in enumerate(self.moves)
        )
        shared = zip(SHARED_FEATURES, values[len(steps) * width :], strict=True)
        return Plan(steps=steps, weights=dict(shared))


def options(recording: Recording, tasks: np.ndarray, most_steps: int) -> Iterator[Option]:
    """Yields every cascade of the recorded moves at every threshold, fitted to these tasks."""
    for count in range(1, most_steps + 1):
        for chosen in map(np.array, combinations(range(len(recording.moves)), count)):
            moves = [recording.moves[at] for at in chosen]
            if any(move.revises and Move(member=move.revises) not in moves for move in moves):
                continue
            evidence, cells = recording.evidence.part(tasks, chosen), np.ix_(tasks, chosen)
            right, spent = recording.right[cells], recording.cost[cells].cumsum(1)
            vector, rows = fit(evidence, right), np.arange(len(tasks))
            stages = [evidence.best(vector, made) for made in range(1, count + 1)]
            best, probability = (np.stack(each, 1) for each in zip(*stages, strict=True))
            probability[:, -1] = 1
            for enough in _THRESHOLDS if count > 1 else _THRESHOLDS[:1]:
                last = (probability >= enough).argmax(1)
                score = right[rows, best[rows, last]].sum() - _STEP_PRICE * count
                yield Option(moves, vector, enough, score / len(rows), spent[rows, last].mean())


def fit(evidence: Evidence, right: np.ndarray) -> np.ndarray:
    """Returns the weights of a ridge logistic regression, from each answer after each move."""
    stages = range(1, right.shape[1] + 1)
    x = np.concatenate([evidence.features(n)[evidence.answered[:, :n]] for n in stages])
    y = np.concatenate([right[:, :n][evidence.answered[:, :n]] for n in stages])
    ridge, vector = np.full(x.shape[1], _RIDGE), np.zeros(x.shape[1])
    ridge[: -len(SHARED_FEATURES) : len(OWN_FEATURES)] = _BIAS_RIDGE
    for _ in range(_NEWTON_STEPS):
        probability = sigmoid(x @ vector)
        curvature = (x.T * (probability * (1 - probability))) @ x + np.diag(ridge)
        vector += np.linalg.solve(curvature, x.T @ (y - probability) - ridge * vector)
    return vector


def within(
    budget: float, found: Mapping[str, Sequence[Option]], shares: Mapping[str, float]
) -> dict[str, Plan]:
    """Returns a plan for each domain: the most accurate within the budget, or else the cheapest.

    All domains pay one price for cost, so that the budget goes where it buys most.
    """
    points = {name: np.array([(o.accuracy, o.cost) for o in own]).T for name, own in found.items()}
    unit = points[ALL][1].max() or 1
    for price in np.geomspace(1e-4, 1e3, 140) / unit:
        picks = {name: (right - price * cost).argmax() for name, (right, cost) in points.items()}
        if sum(shares[name] * points[name][1, at] for name, at in picks.items()) <= budget:
            break
    return {name: found[name][at].plan for name, at in picks.items()}
