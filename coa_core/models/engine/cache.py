"""Maps tokens to slots of the KV cache, in a trie with least-recently-used eviction."""

import numpy as np

from coa_core.models.engine.request import Request

_Edge = tuple[str | int, int]  # (the adapter at the root, else the parent's slot; the token)


class PrefixCache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._slots: dict[_Edge, int] = {}
        self._edges: dict[int, _Edge] = {}
        self._free = list(reversed(range(capacity)))
        self._users = np.zeros(capacity, dtype=np.int32)
        self._depth = np.zeros(capacity, dtype=np.int32)
        self._last_used = np.zeros(capacity, dtype=np.int64)
        self._clock = 0

    @property
    def in_use(self) -> int:
        return int(np.count_nonzero(self._users))

    def follow(self, request: Request) -> None:
        """Give the request every further token that is already here."""
        start = len(request.slots)
        while len(request.slots) < len(request.tokens):
            slot = self._slots.get(_next_edge(request))
            if slot is None:
                break
            request.slots.append(slot)
        self._users[request.slots[start:]] += 1

    def grow(self, request: Request, count: int) -> None:
        """Give the request slots for its next tokens. The caller fills them in this same step."""
        if len(self._free) < count:
            self._evict(max(count, self.capacity // 16))
        for _ in range(count):
            slot, edge = self._free.pop(), _next_edge(request)
            self._slots[edge], self._edges[slot] = slot, edge
            self._users[slot], self._depth[slot] = 1, len(request.slots)
            request.slots.append(slot)

    def release(self, request: Request, keep: int = 0) -> None:
        """Releases the slots after the first `keep`. Their tokens stay cached until evicted."""
        if given_up := request.slots[keep:]:
            self._clock += 1
            self._users[given_up] -= 1
            self._last_used[given_up] = self._clock
            del request.slots[keep:]

    def _evict(self, count: int) -> None:
        # A parent is used whenever its child is, so this order never leaves an orphan.
        stored = np.fromiter(self._edges, dtype=np.int64)
        idle = stored[self._users[stored] == 0]
        for slot in idle[np.lexsort((-self._depth[idle], self._last_used[idle]))][:count].tolist():
            del self._slots[self._edges.pop(slot)]
            self._free.append(slot)


def _next_edge(request: Request) -> _Edge:
    parent = request.slots[-1] if request.slots else request.adapter
    return parent, request.tokens[len(request.slots)]
