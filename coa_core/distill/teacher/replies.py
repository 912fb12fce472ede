"""Reading what the teacher's agents reply: plans, queries, programs and scores.

A plan has one of two notations. Numbered steps name their agent, and `#1` is the first result:

    1. search: Who directed Jaws?
    2. search: Where was #1 born?

A chain of unknowns is all searches, and ends in the name to start from. It keeps the question's
word order, which small models manage where they cannot turn a question inside out:

    Where was X born? X is the director of Y. Y is Jaws.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from coa_core.graders.expressions import offered_expression
from coa_core.graders.numbers import plain_number
from coa_core.rollouts.tags import ERROR
from coa_core.rollouts.toolbox import Toolbox
from coa_core.sandbox.fences import PYTHON, fences

_NUMBERED = re.compile(r"^\W*\d+\W+([a-z]\w*(?: \w+){0,2})\W*?:[\s*]*(\S.*)$", re.I | re.M)
_DEFINITION = re.compile(r"(?<=[.?]) ([V-Z]) is ")
_BUILT_IN = {
    "wiki_search": ("search", "finds the encyclopaedia page of one name"),
    "web_search": ("web", "searches the web for one fact"),
    "crawl_page": ("open", "reads a web page that a search has found"),
    "code": ("code", "runs Python, with no network, and shows what it prints"),
}


class Code(NamedTuple):
    program: str
    stdin: str

    @classmethod
    def read(cls, reply: str, stdin: str = "") -> Self:
        found = fences(reply)
        program = next((fence.body for fence in found if fence.language in PYTHON), reply)
        return cls(program.strip(), next((f.body for f in found if f.language == "sh"), stdin))

    @property
    def call(self) -> str:
        return f"```py\n{self.program}\n```" + (f"\n```sh\n{self.stdin}```" if self.stdin else "")

    @property
    def solution(self) -> str:
        """Returns the program, without the closing `print` lines that tried out a function."""
        tried = re.search("^def ", self.program, re.M) and not re.search(
            r"\binput\(|\bstdin\b", self.program
        )
        program = re.sub(r"(\n+print\(.*\))+\Z", "", self.program) if tried else self.program
        return f"```py\n{program}\n```"


def result_of(thought: str) -> str:
    """Returns what follows the last `Result:`, or all of a reply that has none."""
    return re.split(r"\bResult\W{0,2}:", thought)[-1].strip("*` \n")


def is_grounded(result: str, text: str) -> bool:
    """Returns whether the text has every word of the result. Small models invent names."""
    words = set(re.findall(r"\w+", result.casefold())) - {"the", "yes", "no"}
    return words <= set(re.findall(r"\w+", text.casefold()))


def numbers_differ(solution: str, answer: str) -> bool:
    """Returns whether both end in plain numbers that differ by more than rounding."""
    texts = [offered_expression(each, "") for each in (solution, answer)]
    ours, theirs = map(plain_number, texts)
    if ours is None or theirs is None:
        return False
    places = min(len(text.partition(".")[2]) for text in texts)
    return 2 * abs(ours - theirs) * 10**places > 1


def is_error(output: str) -> bool:
    return re.search(ERROR, output) is not None


class ToolAgent(NamedTuple):
    tag: str  # of its tool
    duty: str
    typed: bool = False  # whether its input is JSON


def workers_of(tools: Toolbox) -> dict[str, ToolAgent]:
    """Returns the tool agents by the names that plans use. A user's tool goes by its tag."""
    agents = {}
    for spec in tools.specs:
        name, duty = _BUILT_IN.get(spec.name, (spec.name, spec.usage))
        agents[spec.name if name != spec.name and name in tools else name] = ToolAgent(
            spec.name, duty, spec.parameters is not None
        )
    if "web" in agents and "search" not in agents:
        agents["search"] = agents.pop("web")
    return agents


class Step(NamedTuple):
    agent: str
    goal: str

    def given_to(self, agents: Collection[str]) -> "Step":
        """Assigns the step to the first agent in its label, such as "Web search", or to `think`."""
        return Step(
            next((word for word in self.agent.split() if word in agents), "think"), self.goal
        )

    def filled(self, results: Sequence[str]) -> str:
        known = {f"#{number}": result for number, result in enumerate(results, 1)}
        return re.sub(r"#\d+", lambda mark: known.get(mark[0], mark[0]), self.goal)


def read_plan(text: str) -> list[Step]:
    if numbered := _NUMBERED.findall(text):
        return [Step(agent.lower(), goal.strip()) for agent, goal in numbered]
    parts = _DEFINITION.split(text.strip())
    if not parts[0].endswith("?"):
        return []
    goals, letters = [part.rstrip(".") for part in parts[::2]], parts[1::2]
    if not letters:
        return [Step("search", goals[0])]
    if re.search(r"\b[V-Z]\Z", goals[-1]):  # the chain never reaches a name
        return []
    steps: list[Step] = []
    known = goals.pop()
    for goal, letter in zip(reversed(goals), reversed(letters), strict=True):
        steps.append(Step("search", known.join(re.split(rf"\b{letter}\b", goal))))
        known = f"#{len(steps)}"
    return steps
