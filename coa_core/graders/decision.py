"""A decision in a log: the same tools with the same arguments as the logged agent, or none."""

import json
from typing import Any

from coa_core.types import Grade, Task


def grade_decision(task: Task, answer: str) -> Grade:
    """This measures agreement, not success. The order of calls and of keys does not count."""
    try:
        ours, theirs = (_calls(text) for text in (answer, task.answers[0]))
    except (ValueError, TypeError, KeyError, RecursionError):
        return Grade(False, "it is no list of calls with a name and arguments")
    if tools_in(answer) != tools_in(task.answers[0]):
        return Grade(False, "other tools")
    return Grade(ours == theirs, "" if ours == theirs else "other arguments")


def tools_in(answer: str) -> str:
    return ", ".join(sorted(str(call["name"]) for call in json.loads(answer)))


def _calls(text: str) -> list[str]:
    calls = json.loads(text, parse_float=_number)
    return sorted(json.dumps([c["name"], _trimmed(c["arguments"])], sort_keys=True) for c in calls)


def _number(text: str) -> float:
    return int(value) if (value := float(text)).is_integer() else value


def _trimmed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _trimmed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_trimmed, value))
    return " ".join(value.split()) if isinstance(value, str) else value
