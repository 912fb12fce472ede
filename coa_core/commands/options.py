"""Arguments that several commands take."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from cyclopts.validators import Number
from pydantic import ValidationError

from coa_core.data.files.sources import FileSource
from coa_core.system.errors import UserError
from coa_core.types import Kind

Count = Annotated[int, Parameter(validator=Number(gte=1))]
Shown = Annotated[int, Parameter(name="-n", validator=Number(gte=0))]
Amount = Annotated[float, Parameter(validator=Number(gte=0, lt=math.inf))]
Model = Annotated[
    str | None,
    Parameter(
        help="base, sft, rl, comas, a folder or a Hugging Face name. `ask`, `serve` and `eval` "
        "also take `team`, or a team's .json file. The default is the last checkpoint."
    ),
]
Database = Annotated[str | None, Parameter(help="One of those in tools.sql.databases.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Reading:
    kind: Kind | None = None
    """Grade every task as this kind."""
    column: list[str] = field(default_factory=list)
    """ROLE=NAME, such as question=Prompt. It may be given several times."""
    encoding: str | None = None
    """Such as cp1251, for a file that is not in UTF-8, UTF-16 or Windows-1252."""
    sheet: str | None = None
    """The sheet of a workbook that has several."""
    decimal_mark: Literal[".", ","] | None = None
    """With a comma, 1.234,5 is read as 1234.5."""
    databases: Path | None = None
    """An SQLite file, or a folder of them."""

    def source(self, path: Path, limit: int | None = None) -> FileSource:
        if not all("=" in each for each in self.column):
            raise UserError("Write --column as ROLE=NAME, such as question=Prompt.")
        columns = dict(each.split("=", 1) for each in self.column)
        own = {key: getattr(self, key) for key in ("kind", "encoding", "sheet", "decimal_mark")}
        try:
            return FileSource(use="test", path=path, **given(**own, columns=columns, limit=limit))
        except ValidationError as error:
            fault = error.errors()[0]
            raise UserError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None


AS_IT_COMES = Reading()


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, {})}
