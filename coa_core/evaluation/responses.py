"""Grade a file of responses: the work behind `coa grade`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from coa_core.system.concurrency import each
from coa_core.system.errors import UserError
from coa_core.types import Grader, Task

_AT_ONCE = 32
_EXAMPLE = 'Each line is like {"index": 0, "response": "…"}.'


async def grade_responses(tasks: Sequence[Task], responses: Path, grader: Grader) -> list[dict]:
    """One result for each response, in order. The whole file is checked before any is graded."""

    async def result(row: tuple[int, str]) -> dict:
        index, response = row
        grade = await grader(tasks[index], response)
        line: dict = {"index": index, "correct": grade.correct}
        if grade.reason:
            line["reason"] = grade.reason
        if grade.f1 is not None:
            line["f1"] = round(grade.f1, 4)
        return line

    return await each(result, _read(responses, len(tasks)), _AT_ONCE)


def _read(path: Path, task_count: int) -> list[tuple[int, str]]:
    rows = []
    # Not splitlines(): JSON strings may hold U+2028 and its like.
    for number, line in enumerate(re.split(r"\r\n|\r|\n", _text(path)), 1):
        if line := line.lstrip("\ufeff").strip():  # joined files keep their byte order marks
            rows.append(_row(line, task_count, f"{path}, line {number}"))
    if not rows:
        raise UserError(f"{path} holds no responses. {_EXAMPLE}")
    return rows


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {number}: not UTF-8 or UTF-16. Save it as UTF-8.") from error


def _row(line: str, task_count: int, where: str) -> tuple[int, str]:
    try:
        row = json.loads(line, parse_float=str, parse_int=str)  # digits stay as they were typed
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{where}: not JSON ({getattr(error, 'msg', error)}). {_EXAMPLE}"
        ) from error
    for key in ("index", "response"):
        if not isinstance(row, dict) or key not in row:
            raise UserError(f'{where}: there is no "{key}". {_EXAMPLE}')
    whole = re.fullmatch(r"([0-9]{1,18})(?:\.0+)?", str(row["index"]))
    if not whole or int(whole[1]) >= task_count:
        raise UserError(
            f'{where}: "index" is {row["index"]}, but must be a whole number from 0 to '
            f"{task_count - 1}, the task's position in its file."
        )
    if not isinstance(row["response"], str):
        raise UserError(f'{where}: "response" must be text. Use "" where the model gave none.')
    return int(whole[1]), row["response"]
