"""A pool of local models that is larger than memory."""

from collections import Counter

from coa_core.models.host import Host, LocalModel
from coa_core.models.loading import base_of
from coa_core.system.concurrency import Gate, current_lockstep


class ResidentModels:
    """At most `resident` base models are loaded, beside those that the host had before.

    A call to another one waits until all work waits, so each load serves as many calls as it can
    and no model is ever taken from under an episode.
    """

    def __init__(self, host: Host, resident: int) -> None:
        self._host, self._resident, self._pinned = host, resident, host.loaded
        self._open: dict[str, LocalModel] = {}
        self._wanted: dict[str, Gate] = {}

    async def get(self, source: str) -> LocalModel:
        """Good until the caller next waits for a model to be loaded."""
        while source not in self._open:
            gate = self._wanted.setdefault(source, Gate())
            if (lockstep := current_lockstep.get()) is None:
                await self._swap()
            else:
                lockstep.when_idle(self._swap)
                await gate.wait()
        return self._open[source]

    async def _swap(self) -> None:
        demand = Counter[str]()
        for source, gate in sorted(self._wanted.items()):
            demand[base_of(source)] += len(gate.waiting)
        bases = [base for base, _ in demand.most_common(self._resident)]
        gates = {s: self._wanted.pop(s) for s in sorted(self._wanted) if base_of(s) in bases}
        error = None
        try:
            await self._make_room(bases)
            for source in gates:
                self._open[source] = await self._host.open(source)
        except Exception as failure:  # raised in the callers, which would wait for ever
            if current_lockstep.get() is None:
                raise
            error = failure
        for gate in gates.values():
            gate.open(error)
        if self._wanted and (lockstep := current_lockstep.get()):
            lockstep.when_idle(self._swap)

    async def _make_room(self, bases: list[str]) -> None:
        spare = sorted(self._host.loaded - self._pinned - set(bases))
        for base in spare[self._resident - len(set(bases) - self._pinned) :]:
            self._open = {s: model for s, model in self._open.items() if base_of(s) != base}
            await self._host.unload(base)
