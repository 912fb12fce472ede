"""The five functions of X-MAS, as single calls. The bench measures them and teams combine them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from coa_core.programs.prompting import Prompt
from coa_core.rollouts.usage import Session
from coa_core.types import Chat, Reply

Function = Literal["qa", "revise", "aggregation", "planning", "evaluation"]
FUNCTIONS: tuple[Function, ...] = get_args(Function)

_ANSWERING = Prompt("Be brief. Put your final answer in <answer></answer> tags.")
_ADVISING = Prompt("Be brief, and keep to the form that is asked for.")
_ITEM = re.compile(r"^\s*(?:\d+[.)]|[-*])\s+(\S.*)$", re.M)
_VERDICT = re.compile(r"\b(not |in)?(correct|right)\b|\b(wrong)\b", re.I)


@dataclass(frozen=True)
class Calls:
    """The functions, on one question. `call` names a call, and so gives it a seed of its own."""

    question: str
    session: Session
    max_tokens: int
    temperature: float

    async def answer(self, model: Chat, call: object, guidance: str = "") -> Reply:
        return await self._ask(model, _ANSWERING, guidance, call)

    async def revise(self, model: Chat, call: object, answer: str, feedback: str = "") -> Reply:
        review = f"Review: {feedback}\n" if feedback else ""
        request = f"Draft: {answer}\n{review}Mend any error in the draft, and answer again."
        return await self._ask(model, _ANSWERING, request, call)

    async def aggregate(self, model: Chat, call: object, answers: Sequence[str]) -> Reply:
        listed = "".join(f"Candidate {n}: {text}\n" for n, text in enumerate(answers, 1))
        request = f"{listed}Weigh the candidates, and give the best answer."
        return await self._ask(model, _ANSWERING, request, call)

    async def evaluate(self, model: Chat, call: object, answer: str) -> Reply:
        request = f"Proposed: {answer}\nIs that correct or incorrect? Say which first, then why."
        return await self._ask(model, _ADVISING, request, call)

    async def plan(self, model: Chat, call: object, what: str, most: int) -> list[str]:
        request = f"Do not answer yet. Write a numbered list of up to {most} {what}, one a line."
        reply = await self._ask(model, _ADVISING, request, call, greedy=True)
        return _ITEM.findall(re.sub("</?answer>", "", reply.text))[:most]

    async def _ask(
        self, model: Chat, prompt: Prompt, request: str, call: object, greedy: bool = False
    ) -> Reply:
        messages = prompt.messages(f"{self.question}\n\n{request}".strip())
        heat = 0.0 if greedy else self.temperature
        return await self.session.ask(model, messages, call, self.max_tokens, heat, ())


def read_verdict(text: str) -> bool | None:
    """The first verdict in the text. Repeating the question's "correct or incorrect" is none."""
    found = _VERDICT.search(re.sub("correct or incorrect", "", text, flags=re.I))
    return None if found is None else not (found[1] or found[3])
