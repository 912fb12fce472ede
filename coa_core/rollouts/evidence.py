"""What an episode's own tool results say about its answer. No gold is needed."""

import re
from collections.abc import Sequence

from coa_core.rollouts.tags import ERROR, Block
from coa_core.types import Problem


def is_refuted(problem: Problem, answer: str | None, blocks: Sequence[Block]) -> bool:
    """Returns whether the last call failed or, for a text or math answer, does not show it.

    An episode without calls is not refuted, and neither is a query, which is judged by running it.
    """
    results = [text for tag, text in blocks if tag == "observation"]
    if not results or problem.kind == "sql":
        return False
    if re.search(ERROR, results[-1]):
        return True
    words, question = _words(answer or ""), _words(problem.question)
    if problem.kind == "text" and words in f"{question}yes no ":
        return not (words in " yes no " or " or " in question)  # It only echoes the question.
    return problem.kind in ("text", "math") and words not in _words(results[-1])


def support(problem: Problem, answer: str | None, blocks: Sequence[Block]) -> bool | None:
    """Returns whether the episode's last result bears its answer out, or None if it has none."""
    has_results = any(block.tag == "observation" for block in blocks)
    return not is_refuted(problem, answer, blocks) if has_results else None


def _words(text: str) -> str:
    words = re.findall(r"\w+", re.sub(r"(?<=\d)\.0+\b", "", text).casefold())
    return f" {' '.join(words)} "
