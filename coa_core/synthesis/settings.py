"""`synthesize` in params.yaml, and all that its result depends on."""

from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from coa_core.distill.teacher.solver import TeacherParams
from coa_core.models.remote.endpoint import ChatModel
from coa_core.rollouts.settings import Instructions
from coa_core.runtime.corpus import Sources
from coa_core.runtime.params import GradedParams, Sampled


class Synthesize(Sampled):
    tasks: NonNegativeInt = 0
    """This many tasks are made from `tools.sql` and the sources with `use: corpus`. With 0, the
    stage is off."""
    examples: tuple[str, ...] = Field(default=(), max_length=20)
    """A few questions as your users word them, whose style the made ones follow."""
    model: ChatModel | None = None
    """This model writes the questions. The default is `teacher.model`."""

    @property
    def enabled(self) -> bool:
        return self.tasks > 0

    def idle_keys(self) -> set[str]:
        return set() if self.enabled else self.keys_but("tasks")


class SynthesisParams(GradedParams):
    data: Sources
    teacher: TeacherParams | None = None
    agent: Instructions
    synthesize: Synthesize

    def idle_keys(self) -> set[str]:
        return set() if self.synthesize.enabled else self.keys_but("synthesize")

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        if not self.synthesize.enabled:
            return self
        if not self.teacher:
            raise ValueError("teacher.model: name a model, which checks the tasks of synthesize")
        if not (self.tools.sql or self.data.corpora):
            raise ValueError(
                "synthesize has nothing to make tasks from; name a database in tools.sql, or add "
                "a source with `use: corpus` to data.files"
            )
        if self.data.corpora and not self.tools.wiki and not self.tools.sql:
            raise ValueError("synthesize: tasks on documents need search; set tools.wiki to true")
        return self
