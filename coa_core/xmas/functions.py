"""Defines the five functions of X-MAS as single calls, for the bench and for teams."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from coa_core.evaluation.plain import REQUESTS
from coa_core.rollouts.episode import Session
from coa_core.rollouts.prompting import ANSWERING, Prompt
from coa_core.types import Chat, Kind, Problem, Reply, Sampling, derive_seed
from coa_core.xmas.checker import Checker

Function = Literal["qa", "revise", "aggregation", "planning", "evaluation"]
FUNCTIONS: tuple[Function, ...] = get_args(Function)

# A text answer is graded by exact match, which a chat model's whole sentence never passes.
_NAMING = Prompt(
    "Be brief. End with the answer alone, with no sentence around it, in <answer></answer> tags.",
    (
        (
            "Which city is older, Rome or Madrid?",
            "Rome dates from 753 BC, and Madrid from the 9th century.\n<answer>Rome</answer>",
        ),
        ("Where was the author of Dracula born?", "It is by Bram Stoker.\n<answer>Dublin</answer>"),
    ),
)
# A model that is told to be brief skips the working, and gets more wrong. So does a small one that
# reads a draft or a role and is then given a phrase to end with: it writes that phrase alone.
_SOLVING: dict[Kind, Prompt] = {
    "text": _NAMING,
    "math": Prompt("", form="{}\n\nReason step by step, and put your final answer in \\boxed{{}}."),
    "choice": Prompt(
        "", form="{}\n\nReason step by step, and put one option letter in \\boxed{{}}."
    ),
    "code": Prompt("", form=REQUESTS["code"]),
    "sql": Prompt("", form=REQUESTS["sql"]),
}
_LISTING = "Do not answer yet. Write a numbered list of up to {} {}, one a line."
_PLANNING = Prompt(
    "Be brief, and keep to the form that is asked for.",
    ((f"Why do ships float?\n\n{_LISTING.format(2, 'experts')}", "1. Physicist\n2. Shipbuilder"),),
)
_JUDGING = "Proposed: {}\nIs that correct or incorrect? Say which first, then why."
_EVALUATING = Prompt(
    _PLANNING.instruction,
    (
        (f"What is 7 times 8?\n\n{_JUDGING.format(54)}", "Incorrect. It is 56."),
        (f"Which planet is largest?\n\n{_JUDGING.format('Jupiter')}", "Correct. None is larger."),
    ),
)
_ITEM = re.compile(r"^\s*(?:\d+[.)]|[-*])\s+(\S.*)$", re.M)
_BEST = r"(?:[Tt]he )?(?:best|correct)(?: answer| one| candidate)?"
_PICK = re.compile(
    rf"\W*(?:Candidate (\d{{1,3}}) is {_BEST}|{_BEST} is \W*Candidate (\d{{1,3}}))\W*?[.:]"
)
_OWN_ANSWER = re.compile(r"<answer>|```")
_VERDICT = re.compile(
    r"((?:\bnot|n['’]t) (?:\w+ )?)?\b(?:(correct|right)|incorrect|wrong)\b|\A\W*no[,.!:]", re.I
)
_NO_VERDICT = re.compile(r"correct or incorrect|\bthe (?:correct|right)\b(?= \w+ is\b)|[*_]", re.I)


@dataclass(frozen=True)
class Calls:
    """Makes the five functions' calls on one question.

    A call's seed comes from its request and how often that was made before. So the order of calls
    does not matter, and teams that ask a model the same thing get the same reply.
    """

    problem: Problem
    session: Session
    max_tokens: int
    temperature: float
    checker: Checker = field(default_factory=Checker)
    _made: Counter[str] = field(default_factory=Counter)

    def anew(self, made: int = 0) -> "Calls":
        """Returns a copy that shares the usage, as if the bare question was asked `made` times."""
        return replace(self, _made=Counter({"": made}))

    async def answer(self, model: Chat, guidance: str = "") -> Reply:
        return await self._solve(model, guidance)

    async def sample(self, model: Chat, number: int) -> Reply:
        """Returns the model's answer of this number. The first, number 0, is greedy."""
        own = self.anew(number - 1) if number else replace(self.anew(), temperature=0.0)
        return await own.answer(model)

    async def revise(self, model: Chat, answer: str, feedback: str = "") -> Reply:
        review = f"Review: {feedback}\n" if feedback else ""
        request = f"Draft: {answer}\n{review}Mend any error in the draft, and answer again."
        return await self._solve(model, request)

    async def aggregate(self, model: Chat, answers: Sequence[str]) -> Reply:
        """Merges answers. A reply that only names the best candidate gets that one's text."""
        request = f"{listed(answers)}Weigh the candidates, and give the best answer."
        reply = await self._solve(model, request)
        picked = _PICK.match(reply.text)
        number = int(picked[1] or picked[2]) if picked else 0
        if 0 < number <= len(answers) and not _OWN_ANSWER.search(reply.text):
            return replace(reply, text=answers[number - 1], truncated=False)
        return reply

    async def rank(self, model: Chat, answers: Sequence[str], keep: int) -> list[int]:
        """Returns the indices of up to `keep` candidates, best first."""
        request = (
            f"{listed(answers)}Do not answer. Give the numbers of the best {keep}, best first."
        )
        reply = await self._ask(model, Prompt(_PLANNING.instruction), request, greedy=True)
        named = dict.fromkeys(int(n) - 1 for n in re.findall(r"(?<![\d.])\d{1,3}\b", reply.text))
        return [place for place in named if 0 <= place < len(answers)][:keep]

    async def evaluate(self, model: Chat, answer: str, guidance: str = "") -> Reply:
        return await self._ask(model, _EVALUATING, f"{guidance}\n{_JUDGING.format(answer)}".strip())

    async def plan(self, model: Chat, what: str, most: int, guidance: str = "") -> Reply:
        request = f"{guidance}\n{_LISTING.format(most, what)}".strip()
        return await self._ask(model, _PLANNING, request, greedy=True)

    async def _solve(self, model: Chat, request: str) -> Reply:
        """Asks for an answer to the question, for which an agent may use its tools."""
        prompt = _SOLVING.get(self.problem.kind, ANSWERING)
        return _closed(await self._ask(model, prompt, request, wants_answer=True))

    async def _ask(
        self,
        model: Chat,
        prompt: Prompt,
        request: str,
        greedy: bool = False,
        wants_answer: bool = False,
    ) -> Reply:
        asked = f"{self.problem.question}\n\n{request}".strip()
        messages = prompt.messages(f"{await self.checker.context(self.problem)}\n\n{asked}".strip())
        self._made[request] += 1
        temperature = 0.0 if greedy else self.temperature
        seed = derive_seed(self.session.seed, (request, self._made[request]))
        problem = replace(self.problem, question=asked) if wants_answer else None
        settings = Sampling(self.max_tokens, temperature, seed=seed, problem=problem)
        self.session.usage.add(reply := await model.reply(messages, settings))
        return reply


def listed(answers: Sequence[str]) -> str:
    return "".join(f"Candidate {number}: {text}\n" for number, text in enumerate(answers, 1))


def read_list(text: str) -> list[str]:
    return _ITEM.findall(re.sub("</?answer>", "", text))


def read_verdict(text: str) -> bool | None:
    """Returns the first verdict, skipping "correct or incorrect" and "the correct answer is"."""
    found = _VERDICT.search(_NO_VERDICT.sub("", text))
    return None if found is None else bool(found[1]) != bool(found[2])


def _closed(reply: Reply) -> Reply:
    """Closes an `<answer>` tag that the model left open, unless the reply was cut off."""
    _, opened, answer = reply.text.rpartition("<answer>")
    if reply.truncated or not opened or "</answer>" in answer:
        return reply
    return replace(reply, text=reply.text.rstrip().removesuffix("</answer") + "</answer>")
