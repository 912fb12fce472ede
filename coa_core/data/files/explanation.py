"""Summarises how a task file was read, and warns of what may have been missed."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from coa_core.data.files.answers import ODD, Explained, is_placeholder
from coa_core.data.files.record import Record, excerpt, plain_name, unpack
from coa_core.data.files.sources import Source
from coa_core.types import Task

_log = logging.getLogger(__name__)
_SAMPLE = 200  # rows whose ignored columns are looked at
_QUESTION_PART = re.compile(
    r"(?!n_|num_|has_|is_)(.*_)?(contexts?|passages?|story|body|article|paragraphs?|document|table|premise|hypothesis"
    r"|input|instructions?|scenario|background|options?|choices?|endings?|candidates|distractor"
    r"|alternatives|(incorrect|wrong)_answers?|image|figure|starter_code|pre_text|post_text)"
    r"(_?[a-j\d]|_text)?|(answer|ans|sol)_?[a-j\d]|[1-9]"
)
_ABOUT_ANSWER = re.compile(
    r"solution|answer|rationale|expla|^exp$|reason|note|comment|remark|cot\b|thought|response"
    r"|output|completion|formula|equation|evidence|support|meta|source|title|url|citation|test"
)


@dataclass
class Explanation:
    source: Source
    _uses: dict[str, str] = field(default_factory=dict)  # by column; empty where it is ignored
    _suspect: Counter[str] = field(default_factory=Counter)
    _rows: int = 0

    def add(self, row: Record, task: Task) -> None:
        self._rows += 1
        for name in row.names:
            plain = plain_name(name)
            if not self._uses.get(name):
                self._uses[name] = row.used.get(plain) or _indexed(row, plain)
            if not self._uses[name] and self._rows <= _SAMPLE:
                self._suspect[name] += _is_question_part(plain, row.own(plain), task.question)

    def lines(self, tasks: Sequence[Explained]) -> list[str]:
        used = [_labelled(name, use) for name, use in self._uses.items() if use]
        ignored = [excerpt(name) for name, use in self._uses.items() if not use]
        kinds = Counter((task.kind, reason) for task, reason in tasks)
        return [
            f"{self.source}: {len(tasks):,} task{'s' * (len(tasks) != 1)}",
            f"  used: {_listed(used)}",
            f"  ignored: {_listed(ignored)}",
            *(f"  {kind}: {n:,}, since {reason}" for (kind, reason), n in kinds.most_common()),
        ]

    def warn(self, tasks: Sequence[Explained]) -> None:
        for name, count in self._suspect.items():
            if not self._uses[name] and count > min(self._rows, _SAMPLE) / 10:
                _log.warning(
                    "%s: the column %s is ignored, but looks like part of the question. If the "
                    "model needs it, map it as `context` or `options` in `columns`.",
                    *(self.source, excerpt(name)),
                )
        golds = (gold for task, _ in tasks if task.kind == "math" for gold in task.answers[:1])
        if empty := Counter(filter(is_placeholder, golds)):
            _log.warning(
                "%s: %d gold answers only stand in for one, so no response can be right: %s. "
                "Remove those rows.",
                *(self.source, empty.total(), _listed([excerpt(each) for each in empty])),
            )
        if odd := [task for task, reason in tasks if reason == ODD]:
            _log.warning(
                "%s: answers that are not mathematics are graded as text: %d. The first is %s, "
                "of the question %s.",
                *(self.source, len(odd), excerpt(odd[0].answers[0]), excerpt(odd[0].question)),
            )


def _indexed(row: Record, name: str) -> str:
    if name not in ("context", "paragraphs"):
        return ""
    value = unpack(row.own(name))
    titled = isinstance(value, dict) and "title" in value
    return "search index" if titled or isinstance(value, list) else ""


def _is_question_part(name: str, value: object, question: str) -> bool:
    """Detects part of a question by its name, or by a sentence that is no comment on the answer."""
    if value in (None, "", [], {}):
        return False
    text = " ".join(value.split()) if isinstance(value, str) else ""
    if len(text) > 3 and text in " ".join(question.split()):
        return False
    is_sentence = len(re.findall(r"[\u3040-\u9fff]{2}|\w+ ", text[:500])) >= 5
    return bool(_QUESTION_PART.fullmatch(name)) or (is_sentence and not _ABOUT_ANSWER.search(name))


def _labelled(name: str, use: str) -> str:
    return excerpt(name) if plain_name(name) == use else f"{excerpt(name)} ({use})"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return (", ".join(names[:20]) or "none") + more
