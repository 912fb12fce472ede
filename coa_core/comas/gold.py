"""The gold baseline of CoMAS: the only code that reads the answers to its questions."""

from collections.abc import Sequence

from coa_core.comas.discussion import Round
from coa_core.comas.rewards import Rewarder, Topic, Turn, solved
from coa_core.data.stored_tasks import load_tasks
from coa_core.graders.state import graded
from coa_core.rollouts.outages import OutageWatch
from coa_core.rollouts.tags import Block
from coa_core.runtime import paths
from coa_core.system.concurrency import gather
from coa_core.system.errors import UserError
from coa_core.training.ranks import distributed_map
from coa_core.types import Grade, Grader, Task


def by_gold(grader: Grader, outages: OutageWatch) -> Rewarder:
    tasks = {task.id: task for task in load_tasks(paths.split("comas_gold"))}
    if not all(task.labelled for task in tasks.values()):
        raise UserError("comas.reward is gold, and some of its questions are unlabelled.")

    async def grade(task: Task, round_: Round) -> Grade:
        if (answer := round_.solution.answer) is None:
            return Grade(False)
        return await graded(
            grader, task, str(Block("answer", answer)), round_.solution.state_reward
        )

    async def grades_of(topic: Topic) -> list[Grade]:
        return await gather(grade(tasks[topic[0].id], round_) for round_ in topic[1])

    async def reward(topics: Sequence[Topic], seed: int) -> list[list[Turn]]:
        turns: list[list[Turn]] = []
        for (_, rounds), grades in zip(
            topics, await distributed_map(grades_of, topics), strict=True
        ):
            turns.append([])
            for round_, each in zip(rounds, grades, strict=True):
                outages.record(each.reason if each.correct is None else None)
                turns[-1] += [] if each.correct is None else [solved(round_, float(each.correct))]
        return turns

    return reward
