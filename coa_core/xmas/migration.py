"""Rewrites a saved team of format 1. Each of its selectors is a cascade with fixed weights."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from coa_core.xmas.cascade import PROGRAM, Plan, Step, sigmoid
from coa_core.xmas.role_assignment import ALL


def from_format_1(team: dict[str, Any]) -> dict[str, Any]:
    team, options = team | {"format": 2}, team.get("options", {})
    if team.get("program") == "router":
        members = options["members"]
        plans = {name: _counting([name], [None]) for name in members}
        plans.setdefault(ALL, plans[members[0]])
        team["router"] = options["weights"] | {"kinds": dict.fromkeys(members, "text")}
    elif select := _SELECTORS.get(team.get("program", "")):
        plans = {ALL: select(**options)}
    else:
        return team
    dumped = {name: plan.model_dump(mode="json") for name, plan in plans.items()}
    return team | {"program": PROGRAM, "options": {"plans": dumped}}


def _cascade(cheap: Sequence[str], dear: str) -> Plan:
    plan = _counting([*cheap, dear], [None] * (len(cheap) - 1) + [len(cheap) - 1, None])
    last = plan.steps[-1].model_copy(update={"weights": {"bias": len(cheap)}})
    return Plan(steps=(*plan.steps[:-1], last), weights={"agrees": 1, "repeats": 1})


def _most_consistent(members: Sequence[str], samples: int = 3) -> Plan:
    needed = ([None] * (samples - 1) + [samples - 1]) * len(members)
    return _counting([member for member in members for _ in range(samples)], needed)


def _early_vote(member: str, most: int = 5) -> Plan:
    return _counting([member] * most, [None, *(-(-2 * n // 3) - 1 for n in range(2, most + 1))])


def _counting(members: Sequence[str], needed: Sequence[int | None]) -> Plan:
    """Returns a plan that ends once a member has repeated an answer as often as is `needed`."""

    def steps() -> Iterator[Step]:
        asked = Counter[str]()
        for member, repeats in zip(members, needed, strict=True):
            asked[member] += 1
            enough = None if repeats is None else float(sigmoid(repeats - 0.5))
            yield Step(member=member, sample=asked[member], enough=enough)

    return Plan(steps=tuple(steps()), weights={"repeats": 1})


_SELECTORS: dict[str, Callable[..., Plan]] = {
    "cascade": _cascade,
    "most_consistent": _most_consistent,
    "early_vote": _early_vote,
}
