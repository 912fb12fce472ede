"""Turns a row in verl's layout into plain fields."""

import re
from typing import Any

from coa_core.data.files.answers import unpack_aliases
from coa_core.data.files.record import Record, unpack

_MARKER = re.compile(r"(?:^|\s)(?:Task|Question|Problem):")
_MARKUP = re.compile(r"</?(answer|think|tool_call|search|code)>|\\boxed|####|```")
_DIRECTION = re.compile(
    r"^\W*(you|please|let|answer|solve|think|use|put|give|write|output|respond|reply|follow|be|do"
    r"|make|reason|provide|return|first|then|when|if|always|never)\b|\byour?\b|^\W*\w*\W*$",
    re.I,
)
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
        "question": row.own("question", "question") or chat_question(row, extra.get("question")),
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


def bare_question(text: str) -> str:
    """Strips the instructions of the agent that the prompt was written for."""
    # Instructions show the answer tag, and may hold worked examples with markers of their own.
    for tag in reversed(list(re.finditer("</?answer>", text))):
        if marker := _MARKER.search(text, tag.end()):
            text = text[marker.end() :]
            break
    return _AFTER.sub("", _BEFORE.sub("", text)).strip()


def chat_question(row: Record, stated: object = None) -> str:
    """The question in a `prompt`, with any passage that stands beside it.

    `stated` is the row's own copy of the question, which serves if the prompt adds only directions.
    """
    prompt = unpack(row.own("prompt", "question") or row.own("messages", "question"))
    messages = prompt if isinstance(prompt, list) else [{"role": "user", "content": prompt}]
    said = [
        (m.get("role"), _content(row, m.get("content"))) for m in messages if isinstance(m, dict)
    ]
    asked = bare_question(next((text for role, text in reversed(said) if role == "user"), ""))
    if stated := row.as_text(stated, "question"):
        before, found, after = asked.partition(stated)
        adds = found and any(part.strip() and not _is_direction(part) for part in (before, after))
        asked = asked if adds else stated
    told = (text for role, text in said if role == "system" and not _is_direction(text))
    return "\n\n".join(filter(None, [*told, asked])) if asked else ""


def _content(row: Record, content: Any) -> str:
    parts = content if isinstance(content, list) else [{"text": content}]
    return "\n".join(
        row.as_text(p.get("text", p) if isinstance(p, dict) else p, "question") for p in parts
    )


def _is_direction(text: str) -> bool:
    """Whether the text only tells an agent how to work, and states no fact."""
    sentences = re.split(r"(?<=[.!?])\s+|\n+", text.strip())
    return bool(_MARKUP.search(text)) or all(_DIRECTION.search(each) for each in sentences)
