"""`outcomes.csv`: enough to recompute every accuracy and paired difference, with no task text."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from coa_core.evaluation.summary import counted, groups_of

_TEXTS = ("model", "task", "domain")
_SCHEMA = dict.fromkeys(_TEXTS, pl.String()) | dict.fromkeys(("correct", "cost"), pl.Int64())
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"  # how a cell that a spreadsheet would run begins


def write_outcomes(results: Mapping[str, pl.DataFrame], path: Path, priced: bool = False) -> None:
    """A row for each model and graded task. Its cost is its tokens, unless it is `priced`.

    Where tasks have groups, a last column names them.
    """
    grouped = any(any(groups_of(table)) for table in results.values())
    tables = [
        counted(table).select(
            model=pl.lit(name),
            task="id",
            domain="domain",
            correct=(pl.col("outcome") == "right").cast(pl.Int64),
            cost=pl.col("cost").round_sig_figs(6)
            if priced
            else pl.col("prompt_tokens") + pl.col("generated_tokens"),
            **({"group": "group"} if grouped else {}),
        )
        for name, table in results.items()
    ]
    rows = pl.concat([pl.DataFrame(schema=_SCHEMA), *tables], how="diagonal_relaxed")
    path.unlink(missing_ok=True)  # MLflow's outbox may hold a link to it
    rows.with_columns(pl.col(_TEXTS).str.replace(_FORMULA, "'$1")).write_csv(path)
