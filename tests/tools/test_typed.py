import sqlite3
from datetime import date
from typing import Literal

import polars as pl
import pytest
from pydantic import Field

from coa_core.system.errors import Outage, UserError
from coa_core.tools.functions import CustomTool
from coa_core.tools.settings import CustomToolSettings


def book(day: date, beds: int, view: Literal["sea", "yard"] = "yard", *, hotel: str) -> dict:
    """Books a room.

    Args:
        beds: How many sleep there.
    """
    return {"hotel": hotel, "weekday": day.weekday(), "price": {1: 50, 2: 80}[beds], "view": view}


def query(text):
    """Runs SQL."""
    return sqlite3.connect(":memory:").execute(text).fetchall()


def offline(path: str, mode: str):
    """Opens a database."""
    sqlite3.connect(f"file:{path}?mode={mode}", uri=True)


def find(text: str, limit: int = 2):
    """Finds."""
    return text * limit


def old(text, limit=2):
    """Was a tool in version 0.2.0."""
    return text * limit


def odd(db: sqlite3.Connection, n: int):
    """Cannot be called with JSON."""


def tool(name, **options):
    return CustomTool("mine", CustomToolSettings(path=f"{__name__}:{name}", options=options))


async def test_annotations_and_the_docstring_make_the_schema_and_options_stay_hidden():
    made = tool("book", hotel="Vik")
    assert made.spec.function["function"] == {
        "name": "mine",
        "description": "Books a room.",
        "parameters": {
            "type": "object",
            "properties": {
                "day": {"format": "date", "type": "string"},
                "beds": {"description": "How many sleep there.", "type": "integer"},
                "view": {"default": "yard", "enum": ["sea", "yard"], "type": "string"},
            },
            "required": ["day", "beds"],
        },
    }
    booked = await made('{"day": "2026-01-01", "beds": 2}')
    assert booked == '{"hotel": "Vik", "weekday": 3, "price": 80, "view": "yard"}'


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("tomorrow", "one JSON object"),
        ('{"day": "2026-01-01"}', "beds: Field required"),
        ('{"day": "2026-01-01", "beds": "many"}', "beds: Input should be a valid integer"),
        ('{"day": "2026-01-01", "beds": 1, "hotel": "Other"}', "hotel: Extra inputs"),
        ('{"day": "2026-01-01", "beds": 9}', "not found: 9"),
    ],
)
async def test_bad_arguments_are_observations(text, told):
    observed = await tool("book", hotel="Vik")(text)
    assert observed.startswith("Error: ") and told in observed


async def test_bad_sql_is_an_observation_and_a_missing_database_an_outage(tmp_path):
    assert await tool("query")("SELECT * FROM nowhere") == "Error: no such table: nowhere"
    with pytest.raises(Outage, match=r"OperationalError$"):
        await tool("offline", mode="ro")(str(tmp_path / "gone"))
    with pytest.raises(Outage, match=r"OperationalError$"):
        await tool("offline")(f'{{"path": "{tmp_path}/gone", "mode": "ro"}}')


async def test_a_tool_that_took_one_text_still_does():
    assert (await tool("find")("ab"), await tool("find")('{"text": "a", "limit": 3}')) == (
        "abab",
        "aaa",
    )
    assert (tool("old").spec.parameters, await tool("old")("{}")) == (None, "{}{}")


def test_an_argument_that_json_cannot_give_is_refused_at_once():
    with pytest.raises(UserError, match=r"tools\.custom\.mine: .*JSON cannot give.*Connection"):
        tool("odd")


def sailings(port: str = Field(description="The port"), days: int = Field(3, ge=1, le=7)) -> str:
    """Gives the sailings."""
    return f"{port} for {days} days"


def skippers(how: str):
    """Lists the skippers."""
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    cursor = db.execute("SELECT 'Oda' AS name")
    return {
        "rows": cursor.fetchall,
        "cursor": lambda: cursor,
        "frame": lambda: pl.DataFrame({"name": ["Oda"]}),
    }[how]()


async def test_a_pydantic_field_gives_the_default_the_limits_and_the_description():
    tool = CustomTool("own", CustomToolSettings(path="tests.tools.test_typed:sailings"))
    assert tool.spec.parameters["required"] == ["port"]
    assert tool.spec.parameters["properties"]["port"]["description"] == "The port"
    assert await tool('{"port": "Alder"}') == "Alder for 3 days"
    assert "less than or equal to 7" in await tool('{"port": "Alder", "days": 9}')


@pytest.mark.parametrize("how", ["rows", "cursor", "frame"])
async def test_rows_reach_the_model_as_data(how):
    tool = CustomTool("own", CustomToolSettings(path="tests.tools.test_typed:skippers"))
    assert await tool(how) == '[{"name": "Oda"}]'
