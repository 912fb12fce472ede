"""The teacher for very small models: a plan is followed step by step, each in its own context."""

from dataclasses import dataclass, replace

from coa_core.distill.teacher import replies
from coa_core.distill.teacher.replies import Step, ToolAgent, read_plan, workers_of
from coa_core.distill.teacher.run import TeacherRun
from coa_core.types import Message, Sampling

_WHOLE = "Work on the whole task."


@dataclass(frozen=True)
class _Finding:
    result: str
    note: str  # for the agents that come later
    evidence: str
    failed: bool


class CompletionTeacher:
    def __init__(self, run: TeacherRun) -> None:
        self._run, self._problem, self._settings = run, run.problem, run.settings
        self._agents = workers_of(run.tools) | {
            "think": ToolAgent("", "concludes from earlier results")
        }
        self._missed: set[str] = set()  # goals that are read again at the retry temperature

    def hear(self, said: str) -> None:
        """Each role has a context of its own, so the user's words join the question."""
        answers = [f"Agent: {text}\n" for tag, text in self._run.blocks if tag == "answer"]
        question = f"{self._problem.question}\n{''.join(answers[-1:])}User: {said}"
        self._problem = replace(self._problem, question=question)

    async def solve(self) -> str | None:
        """Plan, act, reflect, verify; plan again on a poor verdict, while plans are left."""
        history = answer = ""
        for _ in range(self._settings.max_plans):
            findings: list[_Finding] = []
            for step in await self._plan(history):
                goal = step.filled([finding.result for finding in findings])
                findings.append(await self._act(step.agent, goal, findings))
                if findings[-1].failed:  # later steps would build on it
                    self._missed.add(goal)
                    break
            self._run.temperature = self._settings.retry_temperature
            answer = findings[-1].result
            notes = "\n".join(finding.note for finding in findings)
            if await self._reflect(notes) and await self._verify(findings[-1]):
                break
            history += f"\nAn earlier plan gave:\n{notes}\nIts {self._run.blocks[-1]}"
        return answer or None

    async def _plan(self, history: str) -> list[Step]:
        """Returns the plan's steps, or one step on the whole task if it cannot be read."""
        exact = self._problem.kind in ("math", "code")
        order = ("code",) if exact else ("search", *self._agents)
        usual = next((agent for agent in order if agent in self._agents), "think")
        listed = ", ".join(f"{name} ({agent.duty})" for name, agent in self._agents.items())
        prompt = "code_planner" if exact else "planner"
        plan = await self._ask(prompt, long=True, agents=listed, history=history)
        if not (steps := read_plan(plan)):
            self._run.unreadable.append(prompt)
            steps = [Step(usual, self._problem.question)]
            plan = f"1. {usual}: {_WHOLE}"
        self._run.log("plan", plan)
        return [step.given_to(self._agents) for step in steps[: self._settings.max_steps]]

    async def _act(self, agent: str, goal: str, earlier: list[_Finding]) -> _Finding:
        text = "".join(f"{finding.note}\n" for finding in earlier) + self._problem.question
        tag = self._agents[agent].tag
        if agent == "code":
            return await self._code(text, goal)
        if agent == "open":
            seen = "\n".join(finding.evidence for finding in earlier) or text
            text = await self._run.call(tag, await self._ask("browser", text=seen, goal=goal))
        elif agent in ("search", "web"):
            whole = self._run.blocks[-1].text.endswith(_WHOLE)  # too much for one name
            query = goal if whole else await self._ask("searcher", goal=goal)
            text = await self._run.call(tag, query or goal)
        elif tag:
            duty = self._agents[agent].duty
            text = await self._run.call(
                tag, await self._ask("operator", long=True, tool=duty, goal=goal)
            )
        prompt = "reader" if tag else "thinker"
        temperature = self._settings.retry_temperature if goal in self._missed else None
        thought = await self._ask(prompt, temperature=temperature, text=text, goal=goal)
        # The reader was told its goal, so the student must first say it to itself.
        self._run.log("think", f"{goal}{'' if goal[-1:] in '?.' else ':'} {thought}")
        result = replies.result_of(thought)
        invented = bool(tag) and not replies.is_grounded(result, text)
        note = f"{goal}\nResult: {result}{' (not in the text)' * invented}"
        return _Finding(result, note, text, invented or result.lower() in ("", "unknown"))

    async def _code(self, request: str, goal: str) -> _Finding:
        is_answer = self._problem.kind == "code"
        prompt = "programmer" if is_answer else "calculator"
        code = replies.Code.read(await self._ask(prompt, long=True, question=request, goal=goal))
        output = await self._run.call("code", code.call)
        for _ in range(self._settings.max_repairs):
            if not replies.is_error(output):
                break
            mended = await self._ask("repairer", long=True, code=code.program, error=output)
            code = replies.Code.read(mended, code.stdin)
            output = await self._run.call("code", code.call)
        note = f"{code.program}\nResult: {output}"
        return _Finding(
            code.solution if is_answer else output, note, note, replies.is_error(output)
        )

    async def _reflect(self, notes: str) -> bool:
        request = self._request("reflector", notes=notes)
        verdict = await self._run.choose("reflector", request, ("Done", "Failed"))
        self._run.log("reflection", verdict)
        return verdict == "Done"

    async def _verify(self, last: _Finding) -> bool:
        """An answer that rests on a failed step cannot pass."""
        answer = "this code"  # which was shown when it ran
        if self._problem.kind != "code":
            answer = last.result
            self._run.log("suggested_answer", answer)
        request = self._request("verifier", evidence=last.evidence, answer=answer)
        score = await self._run.choose("verifier", request, tuple("12" if last.failed else "1234"))
        self._run.log("double_check", score)
        return score in ("3", "4")

    async def _ask(
        self, prompt: str, *, long: bool = False, temperature: float | None = None, **values: str
    ) -> str:
        """Returns a reply. Unless `long`, it is one line with a quarter of the tokens."""
        usual = self._run.temperature if long else self._settings.temperature
        limit = self._settings.max_tokens // (1 if long else 4) or 1
        sampling = Sampling(
            limit, usual if temperature is None else temperature, () if long else ("\n",)
        )
        reply = await self._run.ask(prompt, self._request(prompt, **values), sampling)
        self._run.truncated |= long and reply.truncated
        return reply.text

    def _request(self, prompt: str, **values: str) -> list[Message]:
        values = {"question": self._problem.question} | values
        return self._settings.templates[prompt].messages(**values)
