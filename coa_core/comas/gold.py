"""The gold baseline of CoMAS: the only code that reads the answers to its questions."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from coa_core.comas.discussion import Round
from coa_core.comas.rewards import Rewarder, Topic, Turn, solved
from coa_core.data.stored_tasks import load_tasks
from coa_core.graders.grading import Graders
from coa_core.models.reference import ChatModel
from coa_core.rollouts.outages import OutageWatch
from coa_core.rollouts.tags import Block
from coa_core.runtime import paths
from coa_core.runtime.resources import Runtime
from coa_core.system.concurrency import gather
from coa_core.training.ranks import distributed_map
from coa_core.types import Grade, Task


@asynccontextmanager
async def by_gold(
    runtime: Runtime, judge: ChatModel | None, outages: OutageWatch
) -> AsyncIterator[Rewarder]:
    tasks = {task.id: task for task in load_tasks(paths.split("comas_gold"))}

    async def grade(task: Task, round_: Round) -> Grade:
        answer = round_.solution.answer
        return Grade(False) if answer is None else await grader(task, str(Block("answer", answer)))

    async def graded(topic: Topic) -> list[Grade]:
        return await gather(grade(tasks[topic[0].id], round_) for round_ in topic[1])

    async def reward(topics: Sequence[Topic], seed: int) -> list[list[Turn]]:
        turns: list[list[Turn]] = []
        for (_, rounds), grades in zip(topics, await distributed_map(graded, topics), strict=True):
            turns.append([])
            for round_, each in zip(rounds, grades, strict=True):
                outages.record(each.reason if each.correct is None else None)
                turns[-1] += [] if each.correct is None else [solved(round_, float(each.correct))]
        return turns

    with Graders(runtime.sandbox, await runtime.chat(judge) if judge else None) as grader:
        yield reward
