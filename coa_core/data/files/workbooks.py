"""Excel workbooks, with each cell as the text that its author sees."""

import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import openpyxl

from coa_core.data.files import limits
from coa_core.data.files.cells import shown
from coa_core.data.files.tables import HEADER_WITHIN, Cells, header_score
from coa_core.system.errors import UserError

_LAST_ROW = 1_048_576


def workbook_rows(
    path: Path, file: IO[bytes], sheet: str | None, known: Collection[str]
) -> Iterator[Cells]:
    try:
        parts = zipfile.ZipFile(file).infolist()
        size = sum(part.file_size for part in parts)
        if size > limits.WORKBOOK_BYTES or limits.is_bomb(
            size, sum(p.compress_size for p in parts)
        ):
            raise UserError(
                f"{path} unpacks to {size // limits.MB:,} MB; a workbook is limited to "
                f"{limits.WORKBOOK_BYTES // limits.MB} MB and 200 times its size. Save it as CSV."
            )
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        yield from _rows(path, _choose(path, book.worksheets, sheet, known))
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError, OSError):
        raise UserError(
            f"{path} is a zip archive but no sound xlsx workbook. Unzip it, or save it as xlsx."
        ) from None


def _choose(path: Path, sheets: list[Any], name: str | None, known: Collection[str]) -> Any:
    def score(sheet: Any) -> int:
        top = islice(_rows(path, sheet), HEADER_WITHIN)
        return min(2, max((header_score(cells, known) for _, cells in top), default=0))

    if name is None:
        scores = {sheet: score(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
        fitting = [sheet for sheet in scores if scores[sheet] == max(scores.values())]
        cause = "more than one sheet could be meant"
    else:
        fitting = [sheet for sheet in sheets if sheet.title.casefold() == name.casefold()]
        cause = f"there is no sheet {name!r}"
    if len(fitting) != 1:
        titles = ", ".join(repr(sheet.title) for sheet in fitting or sheets)
        raise UserError(f"{path}: {cause}. Set `sheet` to one of {titles}.")
    return fitting[0]


def _rows(path: Path, sheet: Any) -> Iterator[Cells]:
    sheet.reset_dimensions()  # some writers state too small a range, which would hide rows
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _LAST_ROW:
            raise ValueError("a row beyond the end of any sheet")
        cells = [shown(cell) for cell in row]
        if any(cells):
            yield f"{path}, sheet {sheet.title!r}, row {number}", cells
