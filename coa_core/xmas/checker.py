"""Checks a member's answer with the tools, and without the gold."""

from dataclasses import dataclass, field
from typing import NamedTuple

from coa_core.graders.answers import final_answer, finished_part, indented_answer
from coa_core.graders.code import grade_code
from coa_core.graders.examples import examples_in
from coa_core.graders.keys import answer_key
from coa_core.rollouts.tags import SQL, Block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.sandbox.runner import Sandbox
from coa_core.sql.database import query_in
from coa_core.types import Problem, Reply, Task


class Check(NamedTuple):
    passed: bool | None  # None if nothing could be checked
    feedback: str = ""  # why it failed, for the member that revises it
    draft: str = ""  # what was checked, if that is all that a reviser needs of the reply


@dataclass(frozen=True)
class Checker:
    tools: Toolbox = field(default_factory=lambda: Toolbox([]))
    sandbox: Sandbox | None = None

    async def context(self, problem: Problem) -> str:
        """Returns what a member without tools must be told first: a task's schema."""
        if problem.kind != "sql":
            return ""
        async with self.tools.episode(problem.question, problem.setup, 0) as world:
            return world.context

    async def __call__(self, problem: Problem, reply: Reply) -> Check:
        """Runs a query, or a program on the question's examples. Any other answer is checked only
        by the tool results of an agent that reached it."""
        text = finished_part(problem.kind, reply.text) if reply.truncated else reply.text
        if answer_key(problem.kind, text) is None:
            return Check(False, "It gives no answer." + " It is too long." * reply.truncated)
        if problem.kind == "sql":
            return await self._query(problem, query_in(final_answer(text) or ""))
        if problem.kind == "code" and self.sandbox and (tests := examples_in(problem.question)):
            task = Task(problem.id, problem.question, (), "code", problem.domain, tests=tests)
            grade = await grade_code(task, indented_answer(text), self.sandbox)
            return Check(grade.correct, grade.reason)
        refuted = "The tools' last result does not bear the answer out."
        return Check(reply.supported, refuted if reply.supported is False else "")

    async def _query(self, problem: Problem, query: str | None) -> Check:
        if not query:
            return Check(False, "It has no query.")
        async with self.tools.episode(problem.question, problem.setup, 0) as world:
            result = Block("observation", await world.call(call := Block(SQL, query)))
            worked = world.outcome(call, result) == "worked"
        return Check(worked, "" if worked else result.text, f"```sql\n{query}\n```")
