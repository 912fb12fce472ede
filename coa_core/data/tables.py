"""Parquet tables that carry their format version."""

from pathlib import Path

import polars as pl

from coa_core.errors import UserError

FORMAT = 1


def write_table(table: pl.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    table.write_parquet(path, metadata={"coa_format": str(FORMAT)})


def read_table(path: Path) -> pl.DataFrame:
    try:
        version = pl.read_parquet_metadata(path).get("coa_format")
        if version == str(FORMAT):
            return pl.read_parquet(path)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise UserError(f"Cannot read {path} ({error}). Run `dvc repro` to make it.") from error
    raise UserError(
        f"{path} has format {version}, and this version reads format {FORMAT}. "
        "Upgrade the package, or make the file again with `dvc repro --force`."
    )
