"""Reading a planner's reply as steps, in the order in which they can be done.

Two notations are understood. Numbered steps name their agent, and `#1` is the first result:

    1. search: Who directed Jaws?
    2. search: Where was #1 born?

A chain of unknowns is all searches, and ends in the name to start from. It keeps the question's
word order, which small models manage where they cannot turn a question inside out:

    Where was X born? X is the director of Y. Y is Jaws.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from coa_core.rollouts.toolbox import Toolbox

_NUMBERED = re.compile(r"^\W*\d+\W+([a-z]\w*(?: \w+){0,2})\W*?:[\s*]*(\S.*)$", re.I | re.M)
_DEFINITION = re.compile(r"(?<=[.?]) ([V-Z]) is ")
_BUILT_IN = {
    "wiki_search": ("search", "finds the encyclopaedia page of one name"),
    "web_search": ("web", "searches the web for one fact"),
    "crawl_page": ("open", "reads a web page that a search has found"),
    "code": ("code", "runs Python, with no network, and shows what it prints"),
}


class Worker(NamedTuple):
    tag: str  # of its tool
    duty: str
    typed: bool = False  # whether its input is JSON


def workers_of(tools: Toolbox) -> dict[str, Worker]:
    """By the names that plans use. A user's tool goes by its tag."""
    agents = {}
    for spec in tools.specs:
        name, duty = _BUILT_IN.get(spec.name, (spec.name, spec.usage))
        agents[spec.name if name != spec.name and name in tools else name] = Worker(
            spec.name, duty, spec.parameters is not None
        )
    if "web" in agents and "search" not in agents:
        agents["search"] = agents.pop("web")
    return agents


class Step(NamedTuple):
    agent: str
    goal: str

    def given_to(self, agents: Collection[str]) -> "Step":
        """To the first agent that its label names, as in "Web search", or else to `think`."""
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
