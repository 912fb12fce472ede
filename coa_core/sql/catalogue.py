"""`tools.sql` in params.yaml, and the databases that it names."""

import json
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from coa_core.sql.database import Database
from coa_core.sql.sqlite import Sqlite
from coa_core.system.errors import UserError
from coa_core.system.settings import Settings
from coa_core.types import Setup

NO_DATABASES = "its queries are graded by their results, so name their databases"
_SUFFIXES = (".sqlite", ".sqlite3", ".db")
_NAMES_SHOWN = 5


class DatabaseSettings(Settings, extra="ignore"):
    databases: Path | None = None
    """An SQLite file, or a folder with `NAME/NAME.sqlite` or `NAME.sqlite` for each database."""
    url_env: Annotated[str, Field(pattern="^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    """This environment variable holds the URL of a PostgreSQL database. Give it or `databases`."""
    timeout_s: PositiveFloat = 5.0
    """A query that takes more seconds than this fails, and is wrong."""

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if bool(self.databases) == bool(self.url_env):
            raise ValueError("give either `databases` or `url_env`")
        return self


class SqlSettings(DatabaseSettings, extra="forbid"):
    max_rows: PositiveInt = 10
    """The model is shown this many rows of a result. Grading compares all of them."""
    max_schema_chars: PositiveInt = 4000
    """A longer schema is shown as a list of its tables, whose columns the model looks up."""


def setup_for(database: str) -> Setup:
    """Marks a question as one that a query answers. The name is empty for the only database."""
    return Setup(json.dumps({"db_id": database}), rewarded=False)


def database_name(setup: Setup | None) -> str:
    return str(json.loads(setup.columns).get("db_id", "")) if setup else ""


class Catalogue:
    """Finds databases by name. If there is only one, it serves whatever name a task gives."""

    def __init__(self, settings: DatabaseSettings) -> None:
        self._settings = settings

    def __str__(self) -> str:
        return str(self._settings.databases or f"${self._settings.url_env}")

    @property
    def all(self) -> list[Database]:
        return list(self.by_name.values())

    @property
    def digests(self) -> list[str]:
        return [digest for each in self.all for digest in each.digests]

    @property
    def files(self) -> list[Path]:
        return [each.path for each in self.all if isinstance(each, Sqlite)]

    @property
    def only(self) -> Database | None:
        return self.all[0] if len(self.by_name) == 1 else None

    def of(self, setup: Setup | None) -> Database:
        name = database_name(setup)
        if found := self.only or self.by_name.get(name):
            return found
        names = [*self.by_name][:_NAMES_SHOWN] + ["…"] * (len(self.by_name) > _NAMES_SHOWN)
        lacking = (
            f"has no database {name[:60]!r}" if name else "has several databases, and none is named"
        )
        raise UserError(f"The folder {self} {lacking}. It has {', '.join(names)}.")

    @cached_property
    def by_name(self) -> dict[str, Database]:
        place, timeout_s = self._settings.databases, self._settings.timeout_s
        if place is None:
            return {"": _postgres(str(self._settings.url_env), timeout_s)}
        if not place.exists():
            raise UserError(f"There is no {place}. Name an SQLite file, or a folder of them.")
        files = [place] if place.is_file() else list(_files_in(place))
        if not files:
            raise UserError(f"{place} has no NAME/NAME.sqlite and no NAME.sqlite in it.")
        found: dict[str, Sqlite] = {}
        for file in files:
            first = found.setdefault(file.stem, Sqlite(file, timeout_s))
            if first.path != file:
                raise UserError(f"{first.path} and {file} have one name. Move or rename one.")
        return dict(found)


def _files_in(folder: Path) -> Iterable[Path]:
    nested = (file for file in folder.glob("*/*") if file.stem == file.parent.name)
    files = (file for file in (*folder.glob("[!.]*"), *nested) if file.suffix.lower() in _SUFFIXES)
    return sorted(filter(Path.is_file, files))


def _postgres(variable: str, timeout_s: float) -> Database:
    from coa_core.sql.postgres import Postgres

    if not (url := os.environ.get(variable, "").strip()):
        raise UserError(f"tools.sql.url_env: set {variable} to a URL like postgresql://host/name.")
    return Postgres(url, variable, timeout_s)
