"""An episode in an environment is right if its final state is, and so is any answer asked for."""

from coa_core.types import Grade, Grader, Task


async def graded(grader: Grader, task: Task, response: str, state_reward: float | None) -> Grade:
    if state_reward is not None and (state_reward < 1 or task.kind == "state"):
        return Grade(state_reward >= 1, "" if state_reward >= 1 else "the final state is wrong")
    return await grader(task, response)
