"""The multi-agent teacher. Its agents have separate contexts, and their replies steer the run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from coa_core.programs import teacher_prompts as prompts
from coa_core.programs.plans import Step, read_plan
from coa_core.programs.prompting import Prompt
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.rollouts.usage import Session
from coa_core.settings import Settings
from coa_core.types import Chat, Problem

Role = Literal["planner", "searcher", "coder", "reader", "reflector", "verifier"]

_FENCED = re.compile(r"```\w*\n(.*?)(?:```|\Z)", re.S)


class TeacherSettings(Settings):
    style: Literal["chat", "completion"] = "chat"
    max_plans: PositiveInt = 2
    max_steps: PositiveInt = 5
    max_tokens: PositiveInt = 96  # a plan or a piece of code
    temperature: NonNegativeFloat = 0.0
    retry_temperature: NonNegativeFloat = 0.7


@dataclass(frozen=True)
class Finding:
    result: str
    note: str  # for the agents that come later
    evidence: str


class TeacherRun:
    """Every activation of an agent is logged as the block that the student will learn to write."""

    def __init__(
        self,
        problem: Problem,
        models: Mapping[Role, Chat],
        tools: Toolbox,
        settings: TeacherSettings,
        seed: int,
    ) -> None:
        self._problem, self._models, self._tools = problem, models, tools
        self._settings, self._temperature = settings, settings.temperature
        self._search = next((tag for tag in ("wiki_search", "web_search") if tag in tools), "")
        self.session = Session(seed)
        self.blocks: list[Block] = []
        self.answer: str | None = None

    async def solve(self) -> None:
        """Plan, act, reflect, verify; plan again on a poor verdict, while plans are left."""
        for _ in range(self._settings.max_plans):
            findings: list[Finding] = []
            for step in await self._plan():
                goal = step.filled([finding.result for finding in findings])
                findings.append(await self._act(step.agent, goal, findings))
            self._temperature = self._settings.retry_temperature
            if not findings:
                continue
            self.answer = findings[-1].result
            if await self._reflect(findings) and await self._verify(findings[-1]):
                break
        if self.answer is not None:
            self.blocks.append(Block("answer", self.answer))

    async def _plan(self) -> list[Step]:
        tags = {"search": self._search, "open": "crawl_page", "code": "code"}
        agents = [*(agent for agent, tag in tags.items() if tag in self._tools), "think"]
        factual = "search" in agents and self._problem.kind not in ("math", "code")
        chained = factual and self._settings.style == "completion"
        prompt = prompts.CHAIN_PLANNER if chained else prompts.planner(agents, factual)
        plan = await self._ask("planner", prompt, self._problem.question, long=True)
        self.blocks.append(Block("plan", plan))
        steps = [
            step if step.agent in agents else Step("think", step.goal) for step in read_plan(plan)
        ]
        return steps[: self._settings.max_steps]

    async def _act(self, agent: str, goal: str, earlier: list[Finding]) -> Finding:
        text = "".join(f"{finding.note}\n" for finding in earlier) + self._problem.question
        if agent == "code":
            return await self._code(text)
        if agent == "search":
            query = await self._ask("searcher", prompts.SEARCHER, goal)
            text = await self._call(self._search, query)
        elif agent == "open":
            seen = "\n".join(finding.evidence for finding in earlier) or text
            url = await self._ask("searcher", prompts.BROWSER, seen, goal)
            text = await self._call("crawl_page", url)
        result = await self._ask("reader", prompts.READER, text, goal)
        self.blocks.append(Block("think", result))
        return Finding(result, f"{goal}\nResult: {result}", text)

    async def _code(self, request: str) -> Finding:
        is_answer = self._problem.kind == "code"
        prompt = prompts.PROGRAMMER if is_answer else prompts.CALCULATOR
        reply = await self._ask("coder", prompt, request, long=True)
        code = (fenced[1] if (fenced := _FENCED.search(reply)) else reply).strip()
        output = await self._call("code", _fence(code))
        note = f"{code}\nResult: {output}"
        return Finding(_fence(_without_trial(code)) if is_answer else output, note, note)

    async def _reflect(self, findings: list[Finding]) -> bool:
        notes = "\n".join(finding.note for finding in findings)
        verdict = await self._ask("reflector", prompts.REFLECTOR, notes)
        self.blocks.append(Block("reflection", verdict))
        return "fail" not in verdict.lower()

    async def _verify(self, last: Finding) -> bool:
        answer = "this code"  # which was shown when it ran
        if self._problem.kind != "code":
            answer = last.result
            self.blocks.append(Block("suggested_answer", answer))
        question = self._problem.question
        verdict = await self._ask("verifier", prompts.VERIFIER, last.evidence, question, answer)
        score = re.search("[1-4]", verdict)
        self.blocks.append(Block("double_check", score[0] if score else verdict))
        return score is not None and int(score[0]) >= 3

    async def _call(self, tag: str, text: str) -> str:
        """A call that an earlier plan made is answered from the log, and not logged again."""
        call = Block(tag, text)
        if call not in self.blocks:
            self.blocks += [call, Block("observation", await self._tools.call(call))]
            self.session.usage.tool_calls += 1
        return self.blocks[self.blocks.index(call) + 1].text

    async def _ask(self, role: Role, prompt: Prompt, *values: str, long: bool = False) -> str:
        reply = await self.session.ask(
            self._models[role],
            prompt.messages(*values),
            call=self.session.usage.calls,
            max_tokens=self._settings.max_tokens // (1 if long else 4) or 1,
            temperature=self._temperature if long else self._settings.temperature,
            stop=() if long else ("\n",),
        )
        return reply.text.strip()


def _fence(code: str) -> str:
    return f"```py\n{code}\n```"


def _without_trial(code: str) -> str:
    """A function without the closing `print` lines that tried it out."""
    return re.sub(r"(\n+print\(.*\))+\Z", "", code) if code.startswith("def ") else code
