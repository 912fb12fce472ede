"""Makes tasks from a database or from documents, for a user who has no questions."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

import polars as pl

from coa_core.data.tables import write_tasks
from coa_core.runtime import paths
from coa_core.runtime.run import StageRun
from coa_core.sql.catalogue import database_name
from coa_core.synthesis.drafts import Draft, Verdict
from coa_core.synthesis.settings import SynthesisParams
from coa_core.system.errors import UserError

log = logging.getLogger(__name__)


class Params(SynthesisParams):
    """Declared here, since a stage's fingerprint holds the code of the module of its `Params`."""


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    if not (wanted := params.synthesize.tasks):
        write_tasks([], paths.MADE)
        return {}

    from coa_core.synthesis.maker import open_maker

    async with open_maker(params, tracker.saved) as maker:
        await maker.make(wanted)
    kept, counts = maker.kept[:wanted], Counter(draft.verdict for draft in maker.drafts)
    funnel = {verdict: counts[verdict] for verdict in get_args(Verdict)}
    if not kept:
        raise UserError(_shortfall(0, wanted, funnel))
    if len(kept) < wanted:
        log.warning("%s", _shortfall(len(kept), wanted, funnel))
    write_tasks([draft.task for draft in kept], paths.MADE)
    tracker.attach(paths.MADE)
    tracker.table("drafts", _table(maker.drafts))
    _table(kept).drop("verdict", "second_answer").write_ndjson(paths.MADE.with_suffix(".jsonl"))
    return {
        "tasks": len(kept),
        "drafts": len(maker.drafts),
        "funnel": funnel,
        "by_difficulty": dict(sorted(Counter(draft.task.difficulty for draft in kept).items())),
        "sources_tried": len({draft.task.group for draft in maker.drafts}),
        "sources_covered": len({draft.task.group for draft in kept}),
        "tokens": maker.writing.tokens + maker.checking.tokens,
    }


def _shortfall(kept: int, wanted: int, funnel: dict[str, int]) -> str:
    if not (drafts := sum(funnel.values())):
        return "No task can be made: the tables have no rows, or the documents too little text."
    dropped = ", ".join(f"{why} ({n:,})" for why, n in funnel.items() if n and why != "kept")
    return (
        f"Only {kept:,} of {wanted:,} tasks were made, from {drafts:,} drafts. Dropped: "
        f"{dropped or 'none'}. More data or a stronger teacher gives more; `coa try` shows a few."
    )


def _table(drafts: Sequence[Draft]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "id": draft.task.id,
            "db_id": database_name(draft.task.setup),
            "question": draft.task.question,
            "answer": draft.task.answers[0],
            "difficulty": draft.task.difficulty,
            "source": draft.task.group,
            "passages": draft.evidence,
            "verdict": draft.verdict,
            "second_answer": draft.second_answer,
        }
        for draft in drafts
    )
