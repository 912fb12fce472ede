"""Packs rows into micro-batches: prefix trees, in which a shared token appears once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from coa_core.models.kernels.tiles import Branch, shared_length


@dataclass(frozen=True)
class TokenRow:
    tokens: Sequence[int]
    trained: Sequence[int]  # ascending positions of the tokens to predict; never 0
    weight: float = 1.0  # of each trained token in the update's loss
    columns: Mapping[str, Sequence[float]] = field(default_factory=dict)  # one per trained token

    @property
    def inputs(self) -> np.ndarray:
        """Returns the tokens before the last trained one. Later ones cannot affect the loss."""
        return np.asarray(self.tokens[: self.trained[-1]])


@dataclass
class Pack:
    """Nodes are numbered depth first, so a node's descendants follow it without a gap."""

    indices: list[int] = field(default_factory=list)  # of its rows in the batch
    rows: list[TokenRow] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)  # one a row: its nodes
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)

    def shared(self, row: TokenRow) -> int:
        return shared_length(self.rows[-1].inputs, row.inputs) if self.rows else 0

    def add(self, index: int, row: TokenRow) -> None:
        shared, inputs = self.shared(row), row.inputs
        new = len(inputs) - shared
        path = np.arange(len(self.tokens) - shared, len(self.tokens) + new)
        if shared:
            path[:shared] = self.branches[-1].path[:shared]
        self.indices.append(index)
        self.rows.append(row)
        self.branches.append(Branch(path, new))
        self.tokens += inputs[shared:].tolist()
        self.positions += range(shared, len(inputs))

    def last_descendants(self) -> np.ndarray:
        """Node k is an ancestor of node q exactly when k <= q <= last_descendants[k]."""
        last = np.zeros(len(self.tokens), dtype=np.int64)
        for path, _ in self.branches:
            last[path] = np.maximum(last[path], path[-1])
        return last


def pack_trees(rows: Sequence[TokenRow], budget: int) -> list[Pack]:
    """Packs at most `budget` nodes, unless one row is longer, cutting where least is shared."""
    order = sorted(range(len(rows)), key=lambda index: rows[index].inputs.tolist())
    inputs = [rows[index].inputs for index in order]
    shared = np.array([0, *map(shared_length, inputs, inputs[1:])])
    new = np.array([len(tokens) for tokens in inputs]) - shared
    packs, start = [], 0
    while start < len(order):
        sizes = shared[start] + np.cumsum(new[start:])
        end = start + max(1, int(np.searchsorted(sizes, budget, side="right")))
        if end < len(order):  # the latest of the cheapest cuts
            end -= int(np.argmin(shared[end:start:-1]))
        packs.append(Pack())
        for index in order[start:end]:
            packs[-1].add(index, rows[index])
        start = end
    return packs


def pack_plainly(rows: Sequence[TokenRow], budget: int) -> list[Pack]:
    """Packs rows of similar length into padded batches of at most `budget` tokens."""
    packs: list[Pack] = []
    for index in sorted(range(len(rows)), key=lambda index: -len(rows[index].inputs)):
        if not packs or (len(packs[-1].rows) + 1) * len(packs[-1].rows[0].inputs) > budget:
            packs.append(Pack())
        packs[-1].indices.append(index)
        packs[-1].rows.append(rows[index])
        packs[-1].tokens += rows[index].inputs.tolist()
    return packs
