"""Lists the models, endpoints and plug-ins that the enabled stages will use."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from coa_core.comas.peers import TEACHER
from coa_core.models.remote.endpoint import Endpoint
from coa_core.runtime.checkpoints import OWN, SFT_PEER
from coa_core.training.learner.settings import LearnerSettings


class CheckWarning(Exception):
    """A finding that need not stop a run."""


@dataclass(frozen=True)
class Needs:
    params: Mapping[str, Any]  # by stage

    def own(self, stage: str) -> Any:
        return getattr(self.params[stage], stage)

    @cached_property
    def learners(self) -> dict[str, list[tuple[str, LearnerSettings]]]:
        """Returns, by training stage, the base and settings of each set of trained weights."""
        student, rl, comas = self.params["sft"].student, self.own("rl"), self.own("comas")
        sft = self.own("sft")
        bases = {"rl": student} | {SFT_PEER + n: p.student or student for n, p in sft.peers.items()}
        found = {
            "sft": [(base, sft.learner) for base in bases.values()],
            "rl": [(student, rl.learner)] * (2 if rl.advantage == "gae" else 1),
            "comas": [
                (bases.get(peer.model, peer.model), peer.learner(comas.learner))
                for peer in comas.learners
            ],
        }
        return {stage: each for stage, each in found.items() if self.own(stage).enabled}

    @cached_property
    def trained(self) -> dict[str, LearnerSettings]:
        """Returns each model that is trained, with the settings of its first stage."""
        found: dict[str, LearnerSettings] = {}
        for source, learner in chain.from_iterable(self.learners.values()):
            found.setdefault(source, learner)
        return found

    @property
    def teaches(self) -> bool:
        comas = self.own("comas")
        checks = comas.enabled and any(peer.model == TEACHER for peer in comas.peers)
        solves = self.own("generate").enabled or self.own("synthesize").enabled
        return checks or solves or TEACHER in self.own("evaluate").models

    @cached_property
    def local(self) -> list[str]:
        named = (
            model for _, model in self._models() if isinstance(model, str) and model not in OWN
        )
        return list(dict.fromkeys([*self.trained, *named]))

    @cached_property
    def endpoints(self) -> dict[str, tuple[Endpoint, str]]:
        """Returns each endpoint by name, with its API key if a model list gives one."""
        found: dict[Endpoint, tuple[str, str]] = {}
        for name, model in self._models():
            if isinstance(model, Endpoint):
                found.setdefault(model, (name, ""))
            for number, each in enumerate(model, 1) if isinstance(model, list) else ():
                found.setdefault(each.endpoint, (f"{name}, replica {number}", each.key))
        return {name: (endpoint, key) for endpoint, (name, key) in found.items()}

    @property
    def plugins(self) -> dict[str, tuple[str, Mapping[str, Any]]]:
        """Returns each plug-in's import path and options, by its key in params."""
        teams = self.own("xmas_design").custom
        found = {f"xmas_design.custom.{name}": (e.path, e.options) for name, e in teams.items()}
        reward = self.own("rl").reward
        return found | ({"rl.reward": (reward, {})} if ":" in reward else {})

    def _models(self) -> Iterator[tuple[str, Any]]:
        shared, evaluate = self.params["evaluate"], self.own("evaluate")
        if self.teaches or "teacher_plain" in evaluate.models:
            yield "teacher.model", shared.teacher.model
        if self.teaches:
            yield from ((f"teacher.roles.{role}", m) for role, m in shared.teacher.roles.items())
        if set(evaluate.models) - {"teacher", "teacher_plain"}:
            yield "student", shared.student
        yield "synthesize.model", self.own("synthesize").enabled and self.own("synthesize").model
        yield "judge", shared.judge
        yield "tools.summariser", shared.tools.summariser
        yield "tools.user.model", shared.tools.user and shared.tools.user.model
        yield "generate.unlabelled.judge", self.own("generate").unlabelled.judge
        yield "filter.instruction_checker", self.own("filter").instruction_checker
        yield "evaluate.scaling.selector", evaluate.scaling and evaluate.scaling.selector
        for number, peer in enumerate(self.own("comas").peers if self.own("comas").enabled else ()):
            if not peer.learns and not peer.is_own and peer.model != TEACHER:
                yield f"comas.agents.{number}", peer.model
        bare = self.own("rl").selection.without_tools
        yield "rl.selection.without_tools.model", bare and bare.model
        if self.own("xmas_bench").enabled:
            members = self.params["xmas_bench"].xmas.members
            yield from ((f"xmas.pool.{name}", model) for name, model in members.items())
