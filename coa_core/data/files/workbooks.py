"""Excel workbooks, with each cell as the text that its author sees."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

import openpyxl

from coa_core.data.files import limits
from coa_core.data.files.record import Cell
from coa_core.data.files.tables import HEADER_WITHIN, Cells, header_score
from coa_core.system.errors import UserError

_LAST_ROW = 1_048_576
_LITERAL = re.compile(r'"[^"]*"|\[[^]]*\]|[\\_*].')
_DIGITS = re.compile(r"[#0,]*0(,*)(?:\.([0#]+))?(,*)(E[-+]0+)?", re.I)
_DATE_CODE = re.compile(r'"[^"]*"|\[[^]]*\]|\\.|am/pm|y+|m+|d+|h+|s+|;.*', re.I)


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
        cells = [_cell_text(cell) for cell in row]
        if any(cells):
            yield f"{path}, sheet {sheet.title!r}, row {number}", cells


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # #N/A and its like are no answers
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return value.replace("_x000D_", "")
    if isinstance(value, datetime.datetime):
        return _cell(str(value).removesuffix(" 00:00:00"), _date(value, cell.number_format))
    if isinstance(value, datetime.time):
        moment = datetime.datetime.combine(datetime.date.min, value)
        return _cell(_date(moment, cell.number_format) or str(value), str(value))
    if not isinstance(value, int | float):
        return str(value)
    pattern = _LITERAL.sub("", cell.number_format.split(";")[0])
    if re.fullmatch("00+", pattern) and value == int(value):
        return f"{int(value):0{len(pattern)}}"
    sign = "%" if "%" in pattern else ""
    exact = f"{value * 100:.13g}" if sign else f"{value:{'d' if type(value) is int else '.15g'}}"
    return _cell(_rounded(exact, pattern) + sign, exact + sign)


def _cell(text: str, also: str) -> Cell:
    cell = Cell(text)
    cell.also = also if also != text else ""
    return cell


def _rounded(exact: str, pattern: str) -> str:
    """Rounds to the places of a format like `#,##0.00`. Fraction and scaled formats do not."""
    digits, value = _DIGITS.search(pattern), Decimal(exact)
    if not digits or digits[1] or digits[3] or "/" in pattern or not value.is_finite():
        return exact
    step = Decimal(1).scaleb((value.adjusted() if digits[4] else 0) - len(digits[2] or ""))
    rounded = value.quantize(step, ROUND_HALF_UP, Context(prec=1000))
    return exact if rounded == value else f"{rounded + 0:f}"


def _date(value: datetime.datetime, pattern: str) -> str:
    """Formats a date as Excel does. Its short date depends on the locale, so that gives ""."""
    if pattern.lower().startswith("mm-dd-yy"):
        return ""
    hour = (value.hour % 12 or 12) if "am/pm" in pattern.lower() else value.hour
    names = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}
    numbers = {"d": value.day, "h": hour, "m": value.month, "s": value.second}

    def written(found: re.Match[str]) -> str:
        code = found[0].lower()
        if code == "am/pm" or code in names:
            return value.strftime(names.get(code, "%p"))
        if code[0] not in numbers:
            return found[0].strip('"\\') if code[0] in '"\\' else ""
        is_minute = code[0] == "m" and ":" in pattern[max(found.start() - 1, 0) : found.end() + 1]
        return f"{value.minute if is_minute else numbers[code[0]]:0{len(code)}}"

    return _DATE_CODE.sub(written, pattern)
