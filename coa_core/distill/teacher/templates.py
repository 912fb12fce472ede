"""Prompts with named fields, which `teacher.prompts` can change, and those of the `chat` style.

An agent of the `chat` style uses its prompt only if that is changed, and then in a new context.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from string import Formatter
from typing import Self

from coa_core.rollouts.prompting import Prompt
from coa_core.system.settings import Settings
from coa_core.types import Message


class Rewording(Settings):
    instruction: str | None = None
    """The system prompt of the agent."""
    form: str | None = None
    """The form of a request to the agent, with its fields in braces."""
    examples: tuple[dict[str, str], ...] | None = None
    """Worked examples, each with the form's fields and `reply`."""


@dataclass(frozen=True)
class Template:
    instruction: str
    form: str  # of a request
    examples: tuple[Mapping[str, str], ...] = ()  # the format string of a request

    @classmethod
    def of(cls, instruction: str, form: str, *examples: tuple[str, ...]) -> Self:
        """Builds a template. Each example lists the form's fields in order, then the reply."""
        names = [*_fields(form), "reply"]
        return cls(instruction, form, tuple(dict(zip(names, e, strict=True)) for e in examples))

    def reworded(self, change: Rewording, allowed: Collection[str]) -> "Template":
        """Returns the changed template, or raises a ValueError that says what does not fit."""
        made = Template(**vars(self) | change.model_dump(exclude_none=True))
        needed = _fields(made.form)
        if unknown := [name for name in needed if name not in allowed]:
            choices = ", ".join(f"{{{name}}}" for name in allowed)
            raise ValueError(f"its form has {{{unknown[0]}}}; use {choices}, and {{{{ for a brace")
        for number, example in enumerate(made.examples, 1):
            if missing := [name for name in (*needed, "reply") if name not in example]:
                raise ValueError(f"example {number} has no `{missing[0]}`; give examples with one")
        return made

    def messages(self, **values: str) -> list[Message]:
        worked = tuple((self.form.format(**e), e["reply"]) for e in self.examples)
        return Prompt(self.instruction, worked).messages(self.form.format(**values))


def _fields(form: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(form) if name is not None]


_RESULT = (
    "Then write `Result:` and the name, number or short phrase alone; for a multiple-choice "
    "question the letter. Write `Result: unknown` if it cannot be told."
)
_CODE = "Reply with one ```py fence and nothing else."

_PLANNER = Template.of(
    "You lead a team of agents. Break the task into the fewest numbered steps, one a line, as "
    "`1. agent: goal`. Use only the agents that are listed. Write #1 for the result of step 1. "
    "The last step must yield the answer. Do not solve the task. If an earlier plan failed, take "
    "another way.",
    "Agents: {agents}\nTask: {question}{history}\nPlan:",
    (
        "search, think",
        "Where did the director of Jaws study?",
        "",
        "1. search: Who directed Jaws?\n2. search: Where did #1 study?",
    ),
    (
        "search, think",
        "Which is older, Ajax or Celtic?",
        "",
        "1. search: When was Ajax founded?\n2. search: When was Celtic founded?\n"
        "3. think: Which is older, Ajax (#1) or Celtic (#2)?",
    ),
)
_CODE_PLANS = (
    {
        "question": "How many primes lie below 10,000?",
        "reply": "1. code: Sieve the numbers below 10,000 and count the primes.",
    },
    {
        "question": "Write a function that merges two sorted lists.",
        "reply": "1. code: Walk both lists with two indices, and try it on an example.",
    },
)

PROMPTS = {
    "planner": _PLANNER,
    "code_planner": replace(
        _PLANNER, examples=tuple({"agents": "code, think", "history": ""} | e for e in _CODE_PLANS)
    ),
    "searcher": Template.of(
        "Write one search query for the question: its names and key words. Reply with the query "
        "alone.",
        "Question: {goal}\nQuery:",
        ("In which city was Ada Lovelace buried?", "Ada Lovelace burial place"),
    ),
    "browser": Template.of(
        "Reply with the one URL in the text that is most likely to answer the question.",
        "Text: {text}\nQuestion: {goal}\nURL:",
    ),
    "operator": Template.of(
        "Write the input that makes the tool answer the question. Reply with the input alone.",
        "Tool: {tool}\nQuestion: {goal}\nInput:",
    ),
    "reader": Template.of(
        f"Answer from the text alone. Say in one sentence what it tells. {_RESULT}",
        "Text: {text}\nQuestion: {goal}",
        (
            "Jaws (film): Jaws is a 1975 thriller directed by Steven Spielberg.",
            "Who directed Jaws?",
            "The page on the film names its director. Result: Steven Spielberg",
        ),
    ),
    "thinker": Template.of(
        f"Reason briefly from the task and the results so far. {_RESULT}",
        "{text}\nNow: {goal}",
    ),
    "calculator": Template.of(
        "Write a Python program that solves the problem and prints the final answer alone, "
        f"exactly where that is possible. {_CODE}",
        "{question}\nStep: {goal}",
    ),
    "programmer": Template.of(
        "Write the Python code that the task asks for, in one ```py fence. End a function with "
        "`print(...)` lines that try it out. For a program that reads standard input, add a ```sh "
        "fence with a sample input. Write nothing else.",
        "{question}\nStep: {goal}",
    ),
    "repairer": Template.of(
        f"The code failed. Mend it, so that it runs and does the task. {_CODE}",
        "Task: {question}\nCode:\n{code}\nOutput: {error}",
    ),
    "reflector": Template.of(
        "Review the work on one line: whether the results conflict, whether the tools helped, and "
        "whether the task is now answered. End with the word Done, or Failed if it needs a new "
        "plan.",
        "Task: {question}\nWork:\n{notes}",
        (
            "Who designed Wembley?",
            "Who designed Wembley?\nResult: unknown",
            "The search found no architect, so the task is open. Failed",
        ),
        (
            "Who coaches Ajax?",
            "Who coaches Ajax?\nResult: Ben Vos",
            "The search named the coach, and nothing conflicts. Done",
        ),
    ),
    "orchestrator": Template.of(
        "You lead a team of agents. Choose who acts next.",
        "Task: {question}\nWork:\n{notes}\nChoose from: {options}",
    ),
    "answerer": Template.of(
        "Write the final answer alone, with no explanation.", "Task: {question}\nWork:\n{notes}"
    ),
    "verifier": Template.of(
        "Score the answer: 1 if the evidence contradicts it or it misses the task, 2 if it is a "
        "guess, 3 if it is likely, 4 if the evidence proves it. Reply with the digit alone.",
        "Evidence: {evidence}\nTask: {question}\nAnswer: {answer}\nScore (1-4):",
    ),
}
