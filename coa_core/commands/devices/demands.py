"""The models that each stage holds at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from coa_core.commands.needs import Needs
from coa_core.models.folders import base_of
from coa_core.models.settings import BackendName
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import OWN, SFT_PEER, read_checkpoints
from coa_core.training.learner.settings import LearnerSettings


class SampledWeights(NamedTuple):
    """Full weights that a sampler holds. An adapter needs none of its own."""

    name: str  # as the stage will open it
    origin: str  # a model of the same shape that exists already


class TrainedWeights(NamedTuple):
    origin: str
    settings: LearnerSettings
    has_reference: bool


@dataclass(frozen=True)
class Demand:
    backend: BackendName = "torch"
    phases: tuple[tuple[SampledWeights, ...], ...] = ()  # A phase's models are sampled together.
    trained: tuple[TrainedWeights, ...] = ()
    longest: int = 0  # the tokens of a row that is trained on
    overlaps: bool = False  # whether it samples during updates


@dataclass(frozen=True)
class Demands:
    needs: Needs
    foreseen: bool  # whether earlier stages' models follow from params, and not from their records

    def of(self, stage: str) -> Demand:
        sampled = {
            "synthesize": self._synthesize,
            "generate": self._generate,
            "filter": self._filter,
            "sft": self._sft,
            "rl": self._rl,
            "comas": self._comas,
            "comas_audit": self._comas_audit,
            "evaluate": self._evaluate,
            "xmas_bench": self._xmas,
            "xmas_design": self._xmas,
        }
        if stage not in sampled:
            return Demand()
        params, own = self.needs.params[stage], self.needs.own(stage.removesuffix("_audit"))
        switch = self.needs.own("xmas_bench") if stage == "xmas_design" else own
        if not getattr(switch, "enabled", True):
            return Demand()
        phases = (_local(*phase, *self._helpers(stage)) for phase in sampled[stage]())
        trained = self._trained(stage, stage != "sft" and own.kl_weight > 0) if stage in OWN else ()
        longest = own.max_tokens if stage == "sft" else params.sampler.context_tokens
        overlaps = stage == "rl" and own.max_staleness > 0
        return Demand(own.backend, tuple(filter(None, phases)), trained, longest, overlaps)

    def _helpers(self, stage: str) -> list[Any]:
        if stage == "filter":
            return []
        params = self.needs.params[stage]
        tools = params.tools
        return [params.judge, tools.web and tools.summariser, tools.user and tools.user.model]

    def _trained(self, stage: str, has_reference: bool) -> tuple[TrainedWeights, ...]:
        """Returns the stage's learners. Equal agents share a reference, and a critic has none."""
        learners = self.needs.learners[stage]
        return tuple(
            TrainedWeights(*each, has_reference and each not in learners[:at])
            for at, each in enumerate(learners)
        )

    def _synthesize(self) -> Iterable[Iterable[Any]]:
        return [[*phase, self.needs.own("synthesize").model] for phase in self._generate()]

    def _generate(self) -> Iterable[Iterable[Any]]:
        teacher = self.needs.params["generate"].teacher
        return [[teacher.model, *teacher.roles.values()]] if teacher else []

    def _filter(self) -> Iterable[Iterable[Any]]:
        return [[self.needs.own("filter").instruction_checker]]

    def _sft(self) -> Iterable[Iterable[Any]]:
        own = self.needs.own("sft")
        peers = (
            peer.student or self._student
            if own.learner.lora_rank
            else SampledWeights(
                str(paths.ARTIFACTS / "sft" / "peers" / name), peer.student or self._student.origin
            )
            for name, peer in own.peers.items()
        )
        return [[*self._made_by("sft"), *peers]] if own.validation else []

    def _rl(self) -> Iterable[Iterable[Any]]:
        bare = self.needs.own("rl").selection.without_tools
        return [[self._made_by("rl")[0]], *([[bare.model or self._student]] if bare else [])]

    def _comas(self) -> Iterable[Iterable[Any]]:
        return [self._made_by("comas"), *self._frozen()]

    def _comas_audit(self) -> Iterable[Iterable[Any]]:
        return [self._handed_on("comas"), self._starts(), *self._frozen()]

    def _frozen(self) -> Iterable[Iterable[Any]]:
        params = self.needs.params["comas"]
        for peer in params.comas.frozen:
            team = params.team_of(peer)
            yield [team.model, *team.roles.values()] if team else self._starts([peer])

    def _evaluate(self) -> Iterable[Iterable[Any]]:
        own, teacher = self.needs.own("evaluate"), self.needs.params["evaluate"].teacher
        for name in own.models:
            if name.startswith("teacher"):
                yield [teacher.model, *(teacher.roles.values() if name == "teacher" else ())]
                continue
            selects = own.scaling and name in own.scaling.models
            selector = selects and (own.scaling.selector or teacher.model)
            bases = (
                self._handed_on(name)
                if name in OWN
                else self._starts()
                if name == "before"
                else [self._student]
            )
            yield from ([base, selector] for base in bases)

    def _xmas(self) -> Iterable[Iterable[Any]]:
        """Returns the pool's phases: all members may be loaded, with any one CoMAS agent."""
        pool = self.needs.params["xmas_bench"].xmas
        members = [self._handed_on(m) if m in OWN else [m] for m in pool.pool.values()]
        if pool.resident == 1:
            return [[base] for each in members for base in each]
        agents = self._handed_on("comas") if "comas" in pool.pool.values() else [None]
        return [[agent, *(each[0] for each in members if each != agents)] for agent in agents]

    @property
    def _student(self) -> SampledWeights:
        return _local(self.needs.params["sft"].student)[0]

    def _starts(self, peers: Sequence[Any] = ()) -> list[SampledWeights]:
        peers, own = peers or self.needs.own("comas").learners, self.needs.own("sft").peers
        bases = {
            SFT_PEER + name: _local(p.student or self.needs.params["sft"].student)[0]
            for name, p in own.items()
        }
        bases["rl"] = self._handed_on("rl")[0]
        return [bases.get(peer.model) or _local(peer.model)[0] for peer in peers]

    def _made_by(self, stage: str) -> list[SampledWeights]:
        """Returns what a stage samples: its own folder for full weights, or an adapter's base."""
        if stage == "comas" and self.needs.own(stage).enabled:
            starts, folders = self._starts(), [f"agent{n}" for n in range(len(self._starts()))]
        else:
            earlier = dict(zip(OWN[1:], OWN, strict=False)).get(stage)
            starts, folders = self._handed_on(earlier) if earlier else [self._student], ["model"]
        if stage not in self.needs.learners:
            return starts
        return [
            start
            if own.lora_rank
            else SampledWeights(str(paths.ARTIFACTS / stage / folder), start.origin)
            for start, folder, (_, own) in zip(
                starts, folders, self.needs.learners[stage], strict=False
            )
        ]

    def _handed_on(self, stage: str) -> list[SampledWeights]:
        if self.foreseen:
            return self._made_by(stage)
        return [_local(checkpoint.source)[0] for checkpoint in read_checkpoints(stage)]


def _local(*models: Any) -> tuple[SampledWeights, ...]:
    """Returns each local base once, leaving out endpoints and what is switched off."""
    bases = (SampledWeights(base_of(m), base_of(m)) if isinstance(m, str) else m for m in models)
    return tuple({base.name: base for base in bases if isinstance(base, SampledWeights)}.values())
