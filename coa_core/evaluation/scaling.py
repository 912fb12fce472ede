"""More compute at test time: pass@k and the majority vote, over tables of samples.

Each table has one sample of every task, in the same order.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import polars as pl

from coa_core.evaluation.scoring import LOST
from coa_core.evaluation.summary import COST
from coa_core.graders.keys import answer_key
from coa_core.rollouts.prompting import majority

Samples = Sequence[pl.DataFrame]
SampleRow = dict[str, Any]


def unbiased_pass_at(k: int, right: int, total: int) -> float:
    """Returns the chance that k samples, drawn without replacement, include a right one."""
    return 1 - math.comb(total - right, k) / math.comb(total, k)


def pass_at(k: int, samples: Samples) -> float:
    """Returns the mean pass@k over the tasks that have at least k graded samples."""
    tasks = ([row["outcome"] == "right" for row in rows] for rows in graded(samples))
    return fmean([unbiased_pass_at(k, sum(t), len(t)) for t in tasks if len(t) >= k] or [0])


def graded(samples: Samples) -> list[list[SampleRow]]:
    """Returns each task's sample rows, without those that were lost."""
    tasks = zip(*(table.iter_rows(named=True) for table in samples), strict=True)
    return [[row for row in rows if row["outcome"] not in LOST] for rows in tasks]


def voted(samples: Samples, keys: Sequence[Sequence[str | None]] = ()) -> pl.DataFrame:
    """Returns each task's majority sample, at the cost of all. `keys` tell answers apart."""
    tasks = graded(samples)
    keys = keys or [[answer_key(row["kind"], row["response"]) for row in rows] for rows in tasks]
    chosen = [
        rows[majority(own)] if rows else lost
        for rows, own, lost in zip(tasks, keys, samples[0].iter_rows(named=True), strict=True)
    ]
    return billed(pl.DataFrame(chosen, schema=samples[0].schema), samples)


def billed(table: pl.DataFrame, parts: Samples) -> pl.DataFrame:
    costs = {name: sum(part[name] for part in parts) for name in (*COST, "cost")}
    return table.with_columns(**costs)
