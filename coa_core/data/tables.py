"""Parquet tables that carry their format version, whole or a part at a time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import polars as pl
from pyarrow import ArrowInvalid, parquet

from coa_core.system.errors import UserError

FORMAT = 1
_PART_ROWS = 1024


class TableWriter:
    """With a schema, parts are fitted to it, and a table without rows is written too."""

    def __init__(
        self, path: Path, schema: pl.Schema | None = None, notes: Mapping[str, str] | None = None
    ) -> None:
        self._notes = {"coa_format": str(FORMAT), **(notes or {})}
        self._path, self._schema, self.rows = path, schema, 0
        self._writer: parquet.ParquetWriter | None = None

    def __enter__(self) -> Self:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.unlink(missing_ok=True)  # MLflow's outbox may hold a link to it
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._schema and not self._writer and not kind:
            self.add(self._schema.to_frame())
        if self._writer:
            self._writer.close()
        if kind:  # closed, it would pass for a whole table
            self._path.unlink(missing_ok=True)

    def add(self, part: pl.DataFrame) -> None:
        if self._schema:
            part = part.select(self._schema.names()).cast(self._schema)
        table = part.to_arrow()
        if self._writer is None:
            schema = table.schema.with_metadata(self._notes)
            self._writer = parquet.ParquetWriter(self._path, schema, compression="zstd")
        self._writer.write_table(table, _PART_ROWS)
        self.rows += len(part)


def write_table(table: pl.DataFrame, path: Path) -> None:
    with TableWriter(path) as writer:
        writer.add(table)


def read_table(path: Path, *columns: str) -> pl.DataFrame:
    with _opened(path):
        return pl.read_parquet(path, columns=list(columns) or None)


def read_parts(path: Path) -> Iterator[pl.DataFrame]:
    """At least one, which may be empty."""
    with _opened(path) as file:
        if not file.num_row_groups:
            yield pl.DataFrame(file.read())
        for number in range(file.num_row_groups):
            yield pl.DataFrame(file.read_row_group(number))


def count_rows(path: Path) -> int:
    with _opened(path) as file:
        return file.metadata.num_rows


@contextmanager
def _opened(path: Path) -> Iterator[parquet.ParquetFile]:
    try:
        with parquet.ParquetFile(path) as file:
            version = (file.metadata.metadata or {}).get(b"coa_format", b"none").decode()
            if version != str(FORMAT):
                raise UserError(
                    f"{path} has format {version}, and this version reads format {FORMAT}. "
                    "Upgrade the package, or make the file again with `dvc repro --force`."
                )
            yield file
    except (OSError, ArrowInvalid, pl.exceptions.PolarsError) as error:
        raise UserError(f"Cannot read {path} ({error}). Run `dvc repro` to make it.") from error
