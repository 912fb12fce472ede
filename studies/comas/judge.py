"""Audits the paper's judge on stored solutions: `python judge.py MODEL QUESTIONS` in a workspace.

Of each dev question that has both, it reviews one right and one wrong solution of the audit.
"""

import asyncio
import json
import sys
from typing import Any

import polars as pl

from coa_core.comas import review
from coa_core.comas.audit import audit
from coa_core.comas.rewards import peer_rewards
from coa_core.models.host import Host
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.rollouts.tags import shown
from coa_core.system.concurrency import gather
from coa_core.types import Sampling


async def main(model: str, questions: int) -> None:
    rows = pl.read_parquet("artifacts/comas/audit.parquet")
    rows = rows.filter(pl.col("outcome").is_in(["right", "wrong"]))
    rows = rows.unique(["id", "outcome"], keep="first", maintain_order=True)
    rows = rows.filter(pl.len().over("id") == 2).head(2 * questions)
    greedy = Sampling(256, 0.0)
    async with Host("torch", Hardware(), SamplerSettings(cache_tokens=30_000)) as host:
        judge = await host.open(model)

        async def judged(row: dict[str, Any]) -> dict[str, Any]:
            steps = shown([(piece["text"], piece["trained"]) for piece in row["pieces"]])
            _, critique, _ = await review.evaluate(judge, row["question"], steps, "", greedy)
            _, score, _ = await review.score(judge, row["question"], steps, critique, greedy)
            print(row["id"], row["outcome"], score, repr(critique), file=sys.stderr)
            return {"score": score, "reward": peer_rewards(score).solver}

        found = pl.DataFrame(await gather(map(judged, rows.to_dicts())))
    scores = {
        "judge": audit(rows.with_columns(found["reward"])),
        "unreadable": found["score"].null_count(),
        "stored_reward": audit(rows),
    }
    print(json.dumps({"model": model} | scores, indent=2))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
