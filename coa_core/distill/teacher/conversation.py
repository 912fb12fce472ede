"""The growing prefix that the agents of one `chat` run share."""

from collections.abc import Sequence

from coa_core.distill.teacher.chat_prompts import (
    NEXT_LABEL,
    Turn,
    as_program,
    by_hand,
    conversation,
    in_full,
)
from coa_core.distill.teacher.plans import workers_of
from coa_core.distill.teacher.run import Run
from coa_core.distill.teacher.settings import PROMPTS
from coa_core.rollouts.tags import Block
from coa_core.types import Message, Sampling


class CutOff(Exception):
    """A reply met its limit, mostly by repeating itself. Later agents would only copy it."""


class Conversation:
    """An agent whose prompt is in `teacher.prompts` gets a context of its own, made from that
    prompt and its fields. Its reply joins the conversation like any other."""

    def __init__(self, run: Run) -> None:
        self._run, self.workers = run, workers_of(run.tools)
        self._turns: list[Turn] = []
        self._unread: list[Block] = []

    def show(self, supplied: Block) -> None:
        self._unread.append(supplied)

    def recall(self, cue: str, reply: str) -> None:
        self._turns.append(Turn(cue, reply=reply))

    def retract(self, turns: int) -> None:
        """No later agent sees the last turns."""
        del self._turns[-turns:]

    async def say(self, prompt: str, cue: str = "", **fields: str) -> str:
        """`prompt` names the role, and `cue` what it is asked for where that differs."""
        run, request = self._run, self._request(prompt, cue or prompt, fields)
        stop = NEXT_LABEL if request[-1]["role"] == "assistant" else ()
        room = run.settings.max_tokens * (2 if cue == "arbiter" else 1)
        reply = await run.ask(prompt, request, Sampling(room, run.temperature, stop))
        if reply.truncated:
            raise CutOff
        self._turns[-1].reply = reply.text
        if run.settings.keep_reasoning and reply.reasoning.strip():
            run.log("think", reply.reasoning.strip())
        return reply.text

    async def choose(
        self, prompt: str, options: Sequence[str], cue: str = "", **fields: str
    ) -> str:
        request = self._request(prompt, cue or prompt, fields | {"options": ", ".join(options)})
        self._turns[-1].reply = choice = await self._run.choose(prompt, request, options)
        return choice

    def _request(self, prompt: str, cue: str, fields: dict[str, str]) -> list[Message]:
        settings, problem = self._run.settings, self._run.problem
        self._turns.append(Turn(cue, self._unread, fields))
        self._unread = []
        if cue == "recalculator":
            return by_hand(problem.question)
        if cue == "arbiter":
            return in_full(problem.question)
        if prompt in settings.prompts and cue not in ("verdict", "critic"):
            return settings.templates[prompt].messages(**self._fields() | fields)
        if cue == "transcriber":
            return as_program(fields["solution"])
        continues = getattr(self._run.models[PROMPTS[prompt][0]], "continues_replies", False)
        labelled = continues and not settings.keep_reasoning  # A trace only ever opens a reply.
        return conversation(problem.question, problem.kind, self.workers, self._turns, labelled)

    def _fields(self) -> dict[str, str]:
        """All that a prompt's form may name, from the blocks so far."""
        blocks, last = self._run.blocks, dict(self._run.blocks)
        question = self._run.problem.question
        notes = "\n".join(text for tag, text in blocks if tag != "observation")
        return {
            "question": question,
            "agents": ", ".join(f"{name} ({each.duty})" for name, each in self.workers.items()),
            "history": f"\nAn earlier plan gave:\n{notes}" if notes else "",
            "goal": last.get("think", question),
            "text": last.get("observation", f"{question}\n{notes}"),
            "code": last.get("code", ""),
            "error": last.get("observation", ""),
            "notes": notes,
            "evidence": "\n".join(text for tag, text in blocks if tag == "observation"),
            "answer": last.get("suggested_answer", "this code"),
        }
