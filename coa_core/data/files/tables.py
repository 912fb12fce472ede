"""Reads delimited text, and finds the header of any table."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from coa_core.data.files import limits
from coa_core.data.files.record import excerpt, plain_name
from coa_core.system.errors import UserError

HEADER_WITHIN = 50  # rows
_DELIMITERS = "\t,;|"

Cells = tuple[str, list[str]]  # where a row is, and what it holds


def header_score(cells: Sequence[str], known: Collection[str]) -> int:
    return len({plain_name(cell) for cell in cells if len(cell) < 200}.intersection(known))


def table_records(
    rows: Iterable[Cells], known: Collection[str], *, delimited: bool
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields the rows under the header, which is the first row with the most `known` names."""
    filled = (row for row in rows if any(cell.strip() for cell in row[1]))
    top = list(islice(filled, HEADER_WITHIN))
    if not top:
        return
    # Having several cells breaks ties, so that an error quotes an unknown header and not a title.
    scores = [(header_score(cells, known), sum(map(bool, cells)) > 1) for _, cells in top]
    start = scores.index(max(scores))
    where, header = top[start]
    names = [plain_name(name) for name in header]
    if not scores[start][0]:
        raise UserError(
            f"{where}: no column has a known name: {', '.join(map(excerpt, header[:30]))}. Add a "
            "header row, or map your names, as in `columns: {question: NAME, answer: NAME}`."
        )
    if twice := [name for name in names if name in known and names.count(name) > 1]:
        raise UserError(f"{where}: two columns are named {twice[0]!r}. Rename one.")
    width = max(i for i, name in enumerate(header) if name.strip()) + 1
    for where, cells in chain(top[start + 1 :], filled):
        # In a sheet such cells are notes. In text they mean that a cell was cut in two.
        if delimited and any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(
                f"{where}: {len(cells)} cells under a header of {len(header)}. "
                "Put double quotes around a cell that holds the separator."
            )
        if all(len(c) < 200 for c in cells) and [*map(plain_name, cells[:width])] == names[:width]:
            continue  # tables that were joined end to end repeat their header
        padded = chain(cells, [""] * len(header))
        yield where, {n.strip(): cell for n, cell in zip(header, padded, strict=False) if n.strip()}


def delimited_rows(path: Path, lines: Iterator[str], known: Collection[str]) -> Iterator[Cells]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARS))
    top = list(islice(lines, 4 * HEADER_WITHIN))
    delimiter = _delimiter(top, known)
    again: deque[str] = deque(top)
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := (again.popleft() if again else next(lines, "")):
            taken.append(line)
            yield line

    number = 1
    while True:
        where = f"{path}, line {number}"
        reader = csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells = next(reader, None)
        except csv.Error:
            cells = _loosely_quoted(where, taken[0], delimiter)
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
        if cells is None:
            return
        yield where, cells
        number += len(taken)
        taken.clear()


def _loosely_quoted(where: str, line: str, delimiter: str) -> list[str]:
    if delimiter == "\t":  # most programs that write tabs give quotes no meaning
        return line.rstrip("\n").split("\t")
    tight = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line)
    try:
        return next(csv.reader([tight], delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error:
        raise UserError(
            f"{where}: a quoted cell is not closed, or has text after its closing quote. "
            'Quote the whole cell, and write a quote inside it as "".'
        ) from None


def _delimiter(top: list[str], known: Collection[str]) -> str:
    def score(delimiter: str) -> tuple[int, int]:
        rows = [line[:10_000].split(delimiter) for line in top]
        named = max((header_score(cells, known) for cells in rows), default=0)
        return named, sum(len(cells) > 1 for cells in rows)

    return max(_DELIMITERS, key=score)
