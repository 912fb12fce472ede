"""Takes out the tool calls that contributed nothing, so that a student does not learn them."""

from collections.abc import Sequence

import polars as pl

from coa_core.rollouts.tags import TOOL_TAGS, Block
from coa_core.tools.passages import NOTHING_FOUND

_NOTHING_PRINTED = "Nothing was printed."


def trimmed(runs: pl.DataFrame) -> pl.DataFrame:
    """Adds `trimmed_calls`, the number of calls that each run has lost."""
    kept, lost = [], []
    for kind, rows in runs["kind", "blocks"].iter_rows():
        blocks, count = without_useless_calls([Block(**row) for row in rows], kind == "code")
        kept.append([block._asdict() for block in blocks])
        lost.append(count)
    return runs.with_columns(
        blocks=pl.Series(kept, dtype=runs.schema["blocks"]),
        trimmed_calls=pl.Series(lost, dtype=pl.Int64),
    )


def without_useless_calls(blocks: Sequence[Block], code_is_answer: bool) -> tuple[list[Block], int]:
    """A call is useless if it gave nothing, or only passages that the run had already seen.

    An error stays, since its repair is worth learning. So does a call to a user's tool, which may
    have acted without saying so, and a repeated call, for which the quality filter drops the run.
    """
    nothing = {"", NOTHING_FOUND} if code_is_answer else {"", NOTHING_FOUND, _NOTHING_PRINTED}
    kept: list[Block] = []
    seen: set[str] = set()
    count, failed = 0, False
    for at, block in enumerate(blocks):
        call, was_failure, failed = blocks[at - 1], failed, False
        if block.tag == "observation" and at and call.tag in TOOL_TAGS and blocks.count(call) == 1:
            lines = set(block.text.splitlines())
            failed = block.text in nothing
            if failed or (call.tag != "code" and lines <= seen):
                kept.pop()
                count += 1
                continue
            seen |= lines
        # The remark on a call that gave nothing would be about something that is not there.
        if not (was_failure and block.tag == "think"):
            kept.append(block)
    return kept, count
