"""Makes drafts in rounds, and keeps those that the teacher then solves blind.

That attempt is the teacher's ordinary, cached run, so `generate` does not pay for it again.
"""

import asyncio
import math
import shutil
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path

from coa_core.data.files.corpus import read_passages
from coa_core.data.overlap import Question
from coa_core.distill.teacher.solver import named
from coa_core.distill.teacher_runs import cached_teacher
from coa_core.evaluation.runner import EvalJob, EvalRunner
from coa_core.evaluation.scoring import LOST
from coa_core.graders.answers import final_answer
from coa_core.models.remote.endpoint import Endpoint
from coa_core.rollouts.attempt import Solver
from coa_core.rollouts.episode import Session, Usage
from coa_core.runtime.corpus import write_index
from coa_core.runtime.eval_runner import open_graded
from coa_core.runtime.resources import Runtime
from coa_core.synthesis.drafts import Draft, Job, Verdict, Writer
from coa_core.synthesis.from_database import database_jobs
from coa_core.synthesis.from_documents import document_jobs
from coa_core.synthesis.settings import SynthesisParams
from coa_core.system.concurrency import each
from coa_core.system.progress import progress
from coa_core.types import Chat, Message, Reply, Sampling, derive_seed

DRAFTS_A_TASK = 6  # at most, so that data which yields nothing does not cost without end
_LARGEST_ROUND = 512


@dataclass
class TaskMaker:
    params: SynthesisParams
    runner: EvalRunner
    jobs: Iterator[Job]
    model: Chat
    teacher: Solver
    drafts: list[Draft] = field(default_factory=list)
    writing: Usage = field(default_factory=Usage)
    checking: Usage = field(default_factory=Usage)
    _seen: set[object] = field(default_factory=set)

    @property
    def kept(self) -> list[Draft]:
        return [draft for draft in self.drafts if draft.verdict == "kept"]

    async def make(self, count: int) -> None:
        """Goes on until `count` drafts are kept, the data is used up, or too many have failed."""
        while (lacking := count - len(self.kept)) > 0:
            share = (len(self.kept) + 1) / (len(self.drafts) + 1)
            room = DRAFTS_A_TASK * count - len(self.drafts)
            if not await self.round(min(math.ceil(lacking / share), room, _LARGEST_ROUND)):
                return

    async def round(self, size: int) -> list[Draft]:
        """Adds this many drafts with their verdicts, or as many as there are, and returns them."""
        jobs, first = list(islice(self.jobs, size)), len(self.drafts)

        async def write(at: int) -> Draft:
            session = Session(derive_seed(self.params.seed, "synthesize", first + at))
            draft = await jobs[at](Writer(self.model, self.params.synthesize.examples, session))
            self.writing.add(session.usage.as_reply("", False))
            bar.update()
            return draft

        with progress(f"drafts from {first + 1}", len(jobs)) as bar:
            drafts = await each(write, range(len(jobs)), self.runner.at_once)
        self.drafts += await self._checked(list(map(self._unless_repeated, drafts)))
        return self.drafts[first:]

    def _unless_repeated(self, draft: Draft) -> Draft:
        if draft.verdict != "kept":
            return draft
        task = draft.task
        marks = {Question.of(task.problem).identity, (task.group, task.answers[0].casefold())}
        is_new = self._seen.isdisjoint(marks)
        self._seen |= marks
        return draft if is_new else replace(draft, verdict="repeat")

    async def _checked(self, drafts: list[Draft]) -> list[Draft]:
        if not (places := [at for at, draft in enumerate(drafts) if draft.verdict == "kept"]):
            return drafts
        job = EvalJob(self.teacher, [drafts[at].task for at in places])
        (runs,) = await self.runner.run(f"second attempts from {len(self.drafts) + 1}", [job])
        for at, run in zip(places, runs.iter_rows(named=True), strict=True):
            self.checking.add(Usage(**{k: run[k] for k in vars(Usage())}).as_reply("", False))
            failure: Verdict = "outage" if run["outcome"] in LOST else "second attempt differs"
            if run["outcome"] != "right":
                answer = final_answer(run["response"]) or "none"
                drafts[at] = replace(drafts[at], verdict=failure, second_answer=answer)
        return drafts


@asynccontextmanager
async def open_maker(
    params: SynthesisParams, saved: Path, timed: bool = False
) -> AsyncIterator[TaskMaker]:
    """The teacher searches an index like the one that `prepare` will build. For work that is
    `timed` the models are loaded at once, and otherwise only if a reply is missing."""
    settings, teacher = params.synthesize, named(params.teacher)
    shutil.rmtree(index := saved / "index", ignore_errors=True)
    write_index(params.data.passages(), index, "")
    opened = open_graded(params.searching(index), settings.backend, saved)
    async with opened as (runtime, runner):
        # Runs from the cache change the batches anyway, so no part waits for its slowest.
        runner = replace(runner, journal=replace(runner.journal, batched=lambda: False))
        models = [settings.model or teacher.model, teacher.model, *teacher.roles.values()]
        for model in models if timed else ():
            await runtime.chat(model)
        writer = _CachedChat(models[0], runtime)
        solver = cached_teacher(teacher, runtime, params.agent.system)
        yield TaskMaker(params, runner, _jobs(params, runtime), writer, solver)


def _jobs(params: SynthesisParams, runtime: Runtime) -> Iterator[Job]:
    """With a database and documents, the two take turns."""
    streams = []
    if runtime.databases:
        streams.append(database_jobs(runtime.databases.by_name, params.seed))
    if (corpora := params.data.corpora) and params.tools.wiki:
        most = DRAFTS_A_TASK * params.synthesize.tasks
        streams.append(
            document_jobs(lambda: chain(*map(read_passages, corpora)), most, params.seed)
        )
    return filter(None, chain.from_iterable(zip_longest(*streams)))


class _CachedChat:
    """A local model is loaded only if a reply is missing. An endpoint has a cache of its own."""

    def __init__(self, model: str | Endpoint, runtime: Runtime) -> None:
        self._model, self._runtime = model, runtime
        key = runtime.episodes.key(Session.__module__, [model], "replies", tools=False)
        self._cache = runtime.episodes.replies(key) if isinstance(model, str) else None

    @cached_property
    def _opened(self) -> asyncio.Task[Chat]:
        return asyncio.create_task(self._runtime.chat(self._model))

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        async def make() -> Reply:
            return await (await self._opened).reply(messages, settings)

        if self._cache is None:
            return await make()
        return await self._cache.get([messages, settings.cache_key], make)
