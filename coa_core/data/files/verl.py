"""verl's layout, turned into plain fields."""

import re
from typing import Any

from coa_core.data.files.answers import unpack_aliases
from coa_core.data.files.record import Record, unpack

_MARKER = re.compile(r"(?:^|\s)(?:Task|Question|Problem):")
_BEFORE = re.compile(r"\ASolve the following math problem step by step\..{0,300}?\n\n", re.S)
_AFTER = re.compile(
    r"(Let's think step by step and output the final answer|Please reason step by step, and put"
    r"|Remember to put your answer on its own line|\nAnswer format: The answer should).{0,400}\Z",
    re.S,
)


def plain_row(row: Record) -> Record:
    reward, extra = unpack(row.own("reward_model", "answer")), unpack(row.get("extra_info"))
    if not isinstance(reward, dict) or "ground_truth" not in reward:
        raise row.error("`reward_model` has no `ground_truth`. Add the gold answer there.")
    extra = extra if isinstance(extra, dict) else {}
    fields: dict[str, Any] = {
        "id": row.get("id") or extra.get("index"),
        "question": row.own("question", "question") or extra.get("question") or _question(row),
        "data_source": f"{row.label('data_source')} {row.label('ability')}",
        "difficulty": extra.get("difficulty") or extra.get("level"),
    }
    truth = unpack(reward["ground_truth"])
    if isinstance(truth, dict) and "target" in truth:
        fields["answer"] = unpack_aliases(truth["target"])
    elif isinstance(truth, dict) and {"stdin", "inputs", "test_code"} & set(truth):
        fields = {**truth, **fields, "kind": "code"}
    else:
        fields["answer"] = unpack_aliases(reward["ground_truth"])
    return row.replaced(fields)


def _question(row: Record) -> str:
    prompt = unpack(row.own("prompt", "question"))
    if isinstance(prompt, list):
        asked = [
            m.get("content") for m in prompt if isinstance(m, dict) and m.get("role") == "user"
        ]
        prompt = asked[-1] if asked else None
    return bare_question(row.as_text(prompt, "question"))


def bare_question(text: str) -> str:
    """Without the instructions of the agent that it was written for."""
    # Instructions show the answer tag, and may hold worked examples with markers of their own.
    for tag in reversed(list(re.finditer("</?answer>", text))):
        if marker := _MARKER.search(text, tag.end()):
            text = text[marker.end() :]
            break
    return _AFTER.sub("", _BEFORE.sub("", text)).strip()
