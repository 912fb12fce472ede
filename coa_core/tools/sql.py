"""The `sql` tool, and the environment that gives each question its database."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from coa_core.rollouts.tags import SQL, Block, is_failed_query
from coa_core.rollouts.toolbox import REPEATED, CallOutcome, Toolbox, ToolSpec
from coa_core.sql.catalogue import Catalogue, SqlSettings
from coa_core.sql.database import Database, QueryError, Result, query_in
from coa_core.sql.schema import LOOK_UP, described, hint, schema_text
from coa_core.types import Setup, Tool

NO_ROWS = "No rows."
_LOOKING_UP = re.compile(rf"\s*{LOOK_UP}\b(.*)", re.I | re.S)
_MAX_CELL_CHARS = 80


@dataclass(frozen=True)
class SqlTool:
    database: Database | None
    max_rows: int
    tag = SQL
    description = "Runs one SELECT query. The last query that you run is your answer."
    spec = ToolSpec(SQL, description, text_argument="query")

    async def __call__(self, text: str) -> str:
        if self.database is None:
            return "Error: this question has no database."
        return await asyncio.to_thread(self._observe, self.database, query_in(text) or text)

    def _observe(self, database: Database, query: str) -> str:
        if names := _LOOKING_UP.match(query):
            return described(database, names[1])
        try:
            return _shown(database.run(query, self.max_rows))
        except QueryError as error:
            return f"Error: {error}{hint(database, query, str(error))}"


class Databases(Toolbox):
    """Each episode is shown its database's schema, and its `sql` tool queries that database."""

    def __init__(
        self, catalogue: Catalogue, settings: SqlSettings, shared: Iterable[Tool], max_chars: int
    ) -> None:
        self._catalogue, self._settings, self._shared = catalogue, settings, list(shared)
        super().__init__([*self._shared, SqlTool(None, settings.max_rows)], max_chars)

    @asynccontextmanager
    async def episode(
        self, question: str, setup: Setup | None, seed: int
    ) -> AsyncIterator[Toolbox]:
        """Opens the task's database. A task with no setup may query it, but answers in words."""
        if not (setup or self._catalogue.only):
            yield self
            return
        database, settings = self._catalogue.of(setup), self._settings
        tools = [*self._shared, SqlTool(database, settings.max_rows)]
        world = (_AnsweredByQuery if setup else Toolbox)(tools, self._max_chars)
        world.context = await asyncio.to_thread(schema_text, database, settings.max_schema_chars)
        yield world


class _AnsweredByQuery(Toolbox):
    ends_at_a_repeat = True  # A model that sends a query again seldom writes a better one next.

    def outcome(self, call: Block, result: Block) -> CallOutcome:
        if is_failed_query(result.text) or result.text == REPEATED:
            return "failed"
        return "empty" if call.tag == SQL and result.text == NO_ROWS else "worked"

    def answer(self, reply: str | None, blocks: Sequence[Block]) -> str | None:
        """Returns the reply's query, else the last that ran, so none is written out twice."""
        calls = [
            (not is_failed_query(result.text), query_in(call.text) or call.text)
            for call, result in pairwise(blocks)
            if call.tag == SQL and not _LOOKING_UP.match(call.text) and result.text != REPEATED
        ]
        ran = [query for worked, query in calls if worked] or [query for _, query in calls]
        fenced = query_in(reply) if reply and ("```" in reply or not ran) else None
        return fenced or (ran[-1] if ran else None)


def _shown(result: Result) -> str:
    if not result.rows:
        return NO_ROWS
    lines = ["|".join(map(_cell, row)) for row in (result.columns, *result.rows)]
    if is_failed_query(lines[0]):  # A column's name must not make a result look like an error.
        lines[0] = f'"{lines[0]}"'
    return "\n".join(lines + ["(more rows)"] * result.has_more)


def _cell(value: Any) -> str:
    if isinstance(value, bytes):
        return f"({len(value)} bytes)"
    text = "NULL" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
    return text[:_MAX_CELL_CHARS].replace("\n", " ") + "…" * (len(text) > _MAX_CELL_CHARS)
