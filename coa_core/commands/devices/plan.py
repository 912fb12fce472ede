"""A stage's placement, and the memory that each device then holds at each moment."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from coa_core.commands.devices.demands import Demand, Demands, SampledWeights
from coa_core.commands.needs import Needs
from coa_core.models.loading import device_of, dtype_of
from coa_core.models.settings import INT8, Hardware, Placement, SamplerSettings
from coa_core.models.shapes import GIB, shape_of
from coa_core.models.vllm.placement import USABLE, Gpus, ServedModel, place
from coa_core.system.errors import UserError
from coa_core.training.learner.memory import memory_of

_PROCESS = 1.5 * GIB  # the libraries of a process, on a CPU or a GPU. A sleeping server keeps them.


@dataclass(frozen=True)
class Plan:
    servers: dict[str, Placement]
    moments: dict[str, list[float]]  # the bytes on each device


@dataclass(frozen=True)
class Planner:
    demand: Demand
    hardware: Hardware
    sampler: SamplerSettings
    gpus: Gpus | None  # None stands for the CPU, as one device

    def plan(self) -> Plan:
        demand, count = self.demand, self.gpus.count if self.gpus else 1
        if self.gpus and self._processes > count:
            raise UserError(f"learner.processes is above the {count} GPUs of a node. Lower it.")
        servers = self._servers(self.gpus) if self.gpus and demand.backend == "vllm" else {}
        resting, updating = self._learners()
        moments = {"updating": self._each_process(updating)} if demand.trained else {}
        for number, phase in enumerate(demand.phases):
            held = [base for base in phase if base.name not in self._running]
            inside = sum(self._in_process(base) for base in held if base.name not in servers)
            placed = [servers[base.name] for base in held if base.name in servers]
            name = f"sampling {', '.join(base.name for base in phase)}"
            moments[name] = self._beside(placed, resting + inside, False)
            if demand.trained and not number:  # the first phase is the one that trains
                moments["updating"] = self._beside(placed, updating + inside, True)
        return Plan(servers, moments)

    @property
    def _processes(self) -> int:
        return self.demand.trained[0].settings.processes if self.demand.trained else 1

    @property
    def _running(self) -> set[str]:
        """Returns the bases that the user's own replicas serve."""
        urls = self.sampler.vllm.urls if self.demand.backend == "vllm" else {}
        first = self.demand.phases[0] if self.demand.trained and "trained" in urls else ()
        return {*urls, *[base.name for base in first if base.name != base.origin][:1]}

    @property
    def _itemsize(self) -> int:
        if self.gpus:
            return 4 if self.hardware.dtype == "float32" else 2
        return dtype_of(self.hardware).itemsize

    def _learners(self) -> tuple[float, float]:
        """Returns one process's bytes between updates and during one. Agents update in turn."""
        frozen: dict[object, float] = {}
        resting = update = 0.0
        for at, (origin, settings, has_reference) in enumerate(self.demand.trained):
            longest = self.demand.longest if self.gpus else 0  # a CPU's rows are far shorter
            memory = memory_of(shape_of(origin), settings, self._itemsize, longest)
            shared = settings.lora_rank and settings.strategy == "ddp"
            frozen[origin if shared else at] = memory.frozen
            resting += memory.resting + has_reference * memory.reference
            update = max(update, memory.update)
        resting += sum(frozen.values())
        return resting, resting + update

    def _in_process(self, base: SampledWeights) -> float:
        shape, int8 = shape_of(base.origin), base.name.endswith(INT8) and not self.gpus
        cache = shape.kv_values * self.sampler.cache_tokens * (2 if int8 else self._itemsize)
        return shape.weight_bytes(1.2 if int8 else self._itemsize) + cache

    def _each_process(self, size: float) -> list[float]:
        if not self.gpus:
            return [self._processes * (size + _PROCESS)]
        return [(size + _PROCESS) * (gpu < self._processes) for gpu in range(self.gpus.count)]

    def _beside(self, servers: list[Placement], own: float, asleep: bool) -> list[float]:
        used = self._each_process(own)
        for server in servers:
            assert self.gpus and server.gpus and server.gpu_memory
            for gpu in server.gpus:
                sleeps = asleep and server.sleep
                used[gpu] += _PROCESS if sleeps else server.gpu_memory * self.gpus.size
        return used

    def _servers(self, gpus: Gpus) -> dict[str, Placement]:
        """Places servers on GPUs that no learner has if they fit there, and else beside the
        learners, asleep during updates."""
        learning = set(range(self._processes if self.demand.trained else 0))
        resting, updating = self._learners()
        wishes = [self._wish(base) for phase in self.demand.phases for base in phase]
        awake = self.demand.overlaps or any(wish.sleep is False for wish in wishes)
        taken = self._each_process(updating if awake else resting)
        room = {gpu: USABLE * gpus.size - taken[gpu] for gpu in range(gpus.count)}
        try:
            placed = self._placed({g: r for g, r in room.items() if g not in learning}, gpus.size)
        except UserError:
            placed = self._placed(room, gpus.size)
        return {
            name: replace(each, sleep=not awake and bool(each.sleep or learning & {*each.gpus}))
            for name, each in placed.items()
            if each.gpus
        }

    def _placed(self, room: Mapping[int, float], size: float) -> dict[str, Placement]:
        """Places each phase, heaviest first. A model in several keeps its first placement."""
        placed: dict[str, Placement] = {}
        for phase in sorted(self.demand.phases, key=_weights, reverse=True):
            if models := list(self._served(phase, placed)):
                placed |= place(models, room, size)
        return placed

    def _served(
        self, phase: tuple[SampledWeights, ...], placed: Mapping[str, Placement]
    ) -> Iterator[ServedModel]:
        for base in phase:
            if base.name not in self._running:
                wish = placed.get(base.name) or self._wish(base)
                context = self.sampler.context_tokens
                yield ServedModel(base.name, shape_of(base.origin), self._itemsize, context, wish)

    def _wish(self, base: SampledWeights) -> Placement:
        return self.sampler.vllm.wish(base.name)


def placed(stage: str, everything: Mapping[str, Any]) -> Any:
    """Returns the stage's params, with its plan written into `sampler.vllm`."""
    params = everything[stage]
    if device_of(params.hardware).type != "cuda":
        return params
    demand, vllm = Demands(Needs(everything), foreseen=False).of(stage), params.sampler.vllm
    plan = Planner(demand, params.hardware, params.sampler, Gpus.present()).plan()
    sampler = replace(params.sampler, vllm=replace(vllm, models=vllm.models | plan.servers))
    return params.model_copy(update={"sampler": sampler})


def _weights(phase: tuple[SampledWeights, ...]) -> int:
    return sum(shape_of(base.origin).weights for base in phase)
