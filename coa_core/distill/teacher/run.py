"""One run of the teacher. Its agents have separate contexts, and their replies steer the run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from coa_core.distill.teacher import replies
from coa_core.distill.teacher.plans import Step, agents_of, read_plan
from coa_core.distill.teacher.settings import PROMPTS, Role, TeacherSettings
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.rollouts.usage import Session
from coa_core.types import Chat, Problem

_WHOLE = "Work on the whole task."


@dataclass(frozen=True)
class Finding:
    result: str
    note: str  # for the agents that come later
    evidence: str
    failed: bool


class TeacherRun:
    """Every activation of an agent is logged as the block that the student will learn to write."""

    def __init__(
        self,
        problem: Problem,
        models: Mapping[Role, Chat],
        tools: Toolbox,
        settings: TeacherSettings,
        seed: int,
        is_retry: bool = False,
    ) -> None:
        self._problem, self._models, self._tools = problem, models, tools
        self._settings, self._agents = settings, agents_of(tools)
        self._terse = settings.style == "completion"
        self._temperature = settings.retry_temperature if is_retry else settings.temperature
        self._missed: set[str] = set()  # goals that are read again at the retry temperature
        self.session = Session(seed)
        self.blocks: list[Block] = []
        self.answer: str | None = None
        self.truncated = False  # whether a plan, a program or a thought met its limit

    async def solve(self) -> None:
        """Plan, act, reflect, verify; plan again on a poor verdict, while plans are left."""
        history = ""
        for _ in range(self._settings.max_plans):
            findings: list[Finding] = []
            for step in await self._plan(history):
                goal = step.filled([finding.result for finding in findings])
                findings.append(await self._act(step.agent, goal, findings))
                if findings[-1].failed:  # later steps would build on it
                    self._missed.add(goal)
                    break
            self._temperature = self._settings.retry_temperature
            self.answer = findings[-1].result
            notes = "\n".join(finding.note for finding in findings)
            if await self._reflect(notes) and await self._verify(findings):
                break
            history += f"\nAn earlier plan gave:\n{notes}\nIts {self.blocks[-1]}"
        if self.answer is not None:
            self.blocks.append(Block("answer", self.answer))

    async def _plan(self, history: str) -> list[Step]:
        """A plan that cannot be read gives way to one step on the whole task."""
        exact = self._problem.kind in ("math", "code")
        order = ("code",) if exact else ("search", *self._agents)
        usual = next((agent for agent in order if agent in self._agents), "think")
        listed = ", ".join(f"{name} ({agent.duty})" for name, agent in self._agents.items())
        prompt = "code_planner" if exact else "planner"
        plan = await self._ask(prompt, long=True, agents=listed, history=history)
        if not (steps := read_plan(plan)):
            steps = [Step(usual, self._problem.question)]
            plan = f"1. {usual}: {_WHOLE}"
        self.blocks.append(Block("plan", plan))
        known = (s if s.agent in self._agents else Step("think", s.goal) for s in steps)
        return list(known)[: self._settings.max_steps]

    async def _act(self, agent: str, goal: str, earlier: list[Finding]) -> Finding:
        text = "".join(f"{finding.note}\n" for finding in earlier) + self._problem.question
        tag = self._agents[agent].tag
        if agent == "code":
            return await self._code(text, goal)
        if agent == "open":
            seen = "\n".join(finding.evidence for finding in earlier) or text
            text = await self._call(tag, await self._ask("browser", text=seen, goal=goal))
        elif agent in ("search", "web"):
            whole = self._terse and self.blocks[-1].text.endswith(_WHOLE)  # too much for one name
            query = goal if whole else await self._ask("searcher", goal=goal)
            text = await self._call(tag, query)
        elif tag:
            duty = self._agents[agent].duty
            text = await self._call(tag, await self._ask("operator", tool=duty, goal=goal))
        prompt = "reader" if tag else "thinker"
        heat = self._settings.retry_temperature if goal in self._missed else None
        thought = await self._ask(prompt, long=not self._terse, heat=heat, text=text, goal=goal)
        # The reader was told its goal, so the student must first say it to itself.
        self.blocks.append(Block("think", f"{goal}{'' if goal[-1:] in '?.' else ':'} {thought}"))
        result = replies.result_of(thought)
        invented = bool(tag) and self._terse and not replies.is_grounded(result, text)
        note = f"{goal}\nResult: {result}{' (not in the text)' * invented}"
        return Finding(result, note, text, invented or result.lower() in ("", "unknown"))

    async def _code(self, request: str, goal: str) -> Finding:
        is_answer = self._problem.kind == "code"
        prompt = "programmer" if is_answer else "calculator"
        code = replies.Code.read(await self._ask(prompt, long=True, question=request, goal=goal))
        output = await self._call("code", code.call)
        for _ in range(self._settings.max_repairs):
            if not replies.is_error(output):
                break
            mended = await self._ask("repairer", long=True, code=code.program, error=output)
            code = replies.Code.read(mended, code.stdin)
            output = await self._call("code", code.call)
        note = f"{code.program}\nResult: {output}"
        return Finding(code.solution if is_answer else output, note, note, replies.is_error(output))

    async def _reflect(self, notes: str) -> bool:
        verdict = await self._ask("reflector", long=not self._terse, notes=notes)
        self.blocks.append(Block("reflection", verdict))
        return replies.is_done(verdict)

    async def _verify(self, findings: list[Finding]) -> bool:
        answer = "this code"  # which was shown when it ran
        if self._problem.kind != "code":
            answer = findings[-1].result
            self.blocks.append(Block("suggested_answer", answer))
        evidence = "\n".join(f.evidence for f in (findings[-1:] if self._terse else findings))
        verdict = await self._ask("verifier", evidence=evidence, answer=answer)
        score = re.search("[1-4]", verdict)
        self.blocks.append(Block("double_check", score[0] if score else verdict))
        return score is not None and int(score[0]) >= 3

    async def _call(self, tag: str, text: str) -> str:
        """A call that was made before is answered from the log, and not logged again."""
        call = Block(tag, text)
        if call not in self.blocks:
            self.blocks += [call, Block("observation", await self._tools.call(call))]
            self.session.usage.tool_calls += 1
        return self.blocks[self.blocks.index(call) + 1].text

    async def _ask(
        self, prompt: str, *, long: bool = False, heat: float | None = None, **values: str
    ) -> str:
        usual = self._temperature if long else self._settings.temperature
        values = {"question": self._problem.question} | values
        reply = await self.session.ask(
            self._models[PROMPTS[prompt][0]],
            self._settings.templates[prompt].messages(**values),
            call=self.session.usage.calls,
            max_tokens=self._settings.max_tokens // (1 if long else 4) or 1,
            temperature=usual if heat is None else heat,
            stop=() if long else ("\n",),
        )
        self.truncated |= long and reply.truncated
        return reply.text.strip()
