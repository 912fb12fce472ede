"""The teacher of Chain-of-Agents: an orchestrator decides who acts after every observation."""

from coa_core.distill.teacher.conversation import Conversation, CutOff
from coa_core.distill.teacher.replies import Code, is_error, numbers_differ
from coa_core.distill.teacher.run import TeacherRun
from coa_core.rollouts.tags import USER, Block
from coa_core.rollouts.toolbox import as_json, json_object

_WRITERS = {"wiki_search": "searcher", "web_search": "searcher", "crawl_page": "browser"}
_LOW = ("1", "2")


class _Undirected(Exception):
    """The orchestrator's choice could not be read."""


class ChatTeacher:
    def __init__(self, run: TeacherRun) -> None:
        self._run, self._team = run, Conversation(run)
        self._kind, self._settings = run.problem.kind, run.settings
        self._code: Code | None = None  # The last program that ran.
        self._errors = 0  # How many of the latest programs failed in a row.
        self._by_hand = ""  # The verifier's own solution of a sum.
        self._refuted = False  # Whether that solution has just contradicted the team's answer.

    def hear(self, said: str) -> None:
        self._team.show(Block(USER, said))
        self._by_hand, self._refuted = "", False

    async def solve(self) -> str | None:
        """A run whose work was cut off or undirected has no answer, so no student learns it."""
        try:
            return await self._attempts()
        except CutOff:
            self._run.truncated = True
        except _Undirected:
            pass
        return None

    async def _attempts(self) -> str | None:
        """A failed reflection or a low double check leads to a new plan, while plans are left."""
        run, answer = self._run, ""
        planner = "code_planner" if self._kind in ("math", "code") else "planner"
        for left in reversed(range(self._settings.max_plans)):
            cue = "replanner" if left + 1 < self._settings.max_plans else "planner"
            run.log("plan", await self._team.say(planner, cue))
            if await self._work() == "reflect" and not await self._reflect() and left:
                continue
            answer = await self._answer() or answer
            if answer and await self._verify(answer):
                break
        return answer or None

    async def _work(self) -> str:
        """Runs tool agents until the orchestrator picks "reflect" or "answer", and returns that."""
        cue = "rethinker" if self._run.usage.tool_calls else "thinker"
        thinker, workers = "thinker", dict(self._team.workers)
        self._errors = min(self._errors, self._settings.max_repairs)
        for left in reversed(range(self._settings.max_steps + 1)):
            self._run.log("think", await self._team.say(thinker, cue))
            if self._errors > self._settings.max_repairs:
                workers.pop("code", None)
            options = [*(workers if left else ()), "reflect", "answer"]
            if self._refuted and "code" in options:  # Or it would give the same answer again.
                options = ["code"]
            if not (agent := await self._team.choose("orchestrator", options)):
                raise _Undirected
            if agent not in workers:
                return agent
            if not await self._act(workers[agent].tag):
                break
            thinker = cue = "reader"
        return "reflect"

    async def _act(self, tag: str) -> bool:
        """Has an agent call its tool. Returns False, without a call, on empty or repeated input."""
        coder = "programmer" if self._kind == "code" else "calculator"
        coder = "repairer" if self._errors else coder
        prompt = coder if tag == "code" else _WRITERS.get(tag, "operator")
        worker = next(each for each in self._team.workers.values() if each.tag == tag)
        cue = "transcriber" if self._refuted and prompt == "calculator" else prompt
        fields = {"tool": f"{tag} ({worker.duty})", "name": tag, "solution": self._by_hand}
        self._refuted = False
        if not (text := await self._team.say(prompt, cue, **fields)):
            return False
        bare = text.strip("`").removeprefix("json")
        if worker.typed and (arguments := json_object(bare)) is not None:
            text = as_json(arguments)
        code = Code.read(text, self._code.stdin if self._code else "")
        call = Block(tag, code.call if tag == "code" else text)
        if self._run.tools.is_repeat(call, self._run.blocks):
            return False
        self._team.show(Block("observation", output := await self._run.call(*call)))
        if tag == "code":
            self._code, self._errors = code, self._errors + 1 if is_error(output) else 0
        return True

    async def _reflect(self) -> bool:
        review = await self._team.say("reflector")
        verdict = await self._team.choose("reflector", ("done", "failed"), "verdict")
        self._run.log("reflection", f"{review} Verdict: {verdict or 'none'}")
        return verdict == "done"

    async def _answer(self) -> str:
        """Returns the answer. A program was shown when it ran, so it is not written again."""
        if self._kind == "code" and self._code:
            return self._code.solution
        # A reply to a user is checked against the results, and is too long to be written twice.
        if (answer := await self._team.say("answerer")) and self._kind != "state":
            self._run.log("suggested_answer", answer)
        return answer

    async def _verify(self, answer: str) -> bool:
        """Returns whether the run ends here. A check that is cut off says nothing against the
        answer, and is left out of the run."""
        try:
            if self._kind == "math":
                reason, score = await self._check_sum(answer)
            else:
                reason = await self._team.say("verifier", "critic")
                score = await self._score("verifier", answer)
        except CutOff:
            self._team.retract(1)
            self._run.unreadable.append("verifier")
            return True
        self._run.log("double_check", f"{reason} Score: {score}" if score else "unreadable")
        self._refuted = self._kind == "math" and score in _LOW
        return score in ("3", "4")

    async def _check_sum(self, answer: str) -> tuple[str, str]:
        """Returns a math check's reason and score. A short solution by hand is wrong as often as a
        program, so a full one decides. An answer that was once contradicted scores at most 3."""
        if self._by_hand:  # It would come out the same again, so only its result is repeated.
            reason = self._by_hand.splitlines()[-1]
            self._team.recall("recalculator", reason)
        else:
            reason = self._by_hand = await self._team.say("verifier", "recalculator")
            if (score := await self._score("comparer", answer)) not in _LOW or self._errors:
                return reason, score
            self._team.retract(2)  # Or the verifier would copy its score.
            reason = self._by_hand = await self._team.say("verifier", "arbiter")
        return reason, min(await self._score("comparer", answer), "3")

    async def _score(self, cue: str, answer: str) -> str:
        """Returns a score, which is low if the program failed or the check got another number."""
        differs = cue == "comparer" and numbers_differ(self._by_hand, answer)
        scores = _LOW if self._errors or differs else tuple("1234")
        return await self._team.choose("verifier", scores, cue, answer=answer)
