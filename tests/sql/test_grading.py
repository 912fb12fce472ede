"""Reading tasks on a database, and grading and voting by results."""

import json

import pytest

from coa_core.commands.tasks import grade as grade_file
from coa_core.data.files.sources import FileSource
from coa_core.data.files.tasks import read_tasks
from coa_core.graders.agreement import Agreement
from coa_core.graders.by_kind import Graders
from coa_core.sql.catalogue import Catalogue, SqlSettings, setup_for
from coa_core.system.errors import UserError
from coa_core.types import Task
from tests.sql.conftest import write_database

CHEAP = "SELECT title FROM item WHERE price < 20"


def task(*golds):
    return Task("1", "?", golds, "sql", "sql", setup=setup_for(""))


def grader(place):
    return Graders(None, None, Catalogue(SqlSettings(**place)))


@pytest.mark.parametrize(
    ("gold", "response", "right"),
    [
        (CHEAP, "select i.title from item i where 20 > i.price order by price", True),
        (CHEAP, "SELECT title FROM item WHERE price > 20", False),
        (CHEAP, "SELECT title, price FROM item WHERE price < 20", False),
        (f"{CHEAP} ORDER BY price", f"{CHEAP} ORDER BY price DESC", False),
        (f"{CHEAP} ORDER BY price", f"{CHEAP} ORDER BY title DESC", True),
        (f"SELECT * FROM ({CHEAP} ORDER BY price) t", f"{CHEAP} ORDER BY price DESC", True),
        (f"{CHEAP} AND title != 'order by' -- order by", f"{CHEAP} ORDER BY price", True),
        ("SELECT title, price FROM item", "SELECT price, title FROM item", True),
        ('SELECT id, "order" FROM maker', "SELECT id, id FROM maker", False),
        ('SELECT id, "order" FROM maker', 'SELECT "order", id FROM maker', True),
        ("SELECT title FROM item", "SELECT DISTINCT title FROM item", False),
        ("SELECT 3", "SELECT 3.0", True),
        ("SELECT 3", "SELECT '3'", False),
        ("SELECT 0.3", "SELECT 0.1 + 0.2", True),
        ("SELECT 12345678901234", "SELECT 12345678901235", False),
        ("SELECT NULL", "SELECT 'NULL'", False),
        (CHEAP, f"{CHEAP} AND price < 0", False),
        (f"{CHEAP} AND price < 0", f"{CHEAP} AND price < 1", True),
        (CHEAP, f"First:\n```sql\nSELECT 1\n```\nBetter:\n```sql\n{CHEAP};\n```\nDone.", True),
        (CHEAP, f"```sql\n{CHEAP}\n```\nOr:\n```SQL\nSELECT 1\n```", False),
        (CHEAP, f"```sql\n{CHEAP}\n```\nIt gives:\n```\nlamp\n```", True),
        (CHEAP, f"<answer>```sql {CHEAP}```</answer>", True),
        (CHEAP, f"<observation>```sql\n{CHEAP}\n```</observation>", False),
        (CHEAP, "lamp and vase", False),
        (CHEAP, "SELECT nothing FROM item", False),
        ('[["vase"], ["lamp"]]', CHEAP, True),
        ('[["12.50"]]', "SELECT price FROM item WHERE id = 1", True),
        ("[[4]]", "SELECT count(*) FROM maker", False),
    ],
)
async def test_results_are_compared(place, gold, response, right):
    assert (await grader(place)(task(gold), response)).correct is right


async def test_a_gold_query_that_fails_leaves_the_task_ungraded(place):
    grade = await grader(place)(task("SELECT nothing FROM item"), CHEAP)
    assert grade.correct is None and "gold query fails" in grade.reason


async def test_votes_compare_results_and_a_query_without_rows_has_none(shop):
    queries = [CHEAP, f"{CHEAP} AND 1", "SELECT 1", f"{CHEAP} AND 0", "SELECT no", None]
    agreement = Agreement(None, None, Catalogue(SqlSettings(databases=shop)))
    first, same, other, *none = await agreement(task().problem, queries)
    assert first == same != other and other and none == [None] * 3
    up, down = await agreement(task().problem, [f"{CHEAP} ORDER BY 1 {o}" for o in ("ASC", "DESC")])
    assert up != down


def read(folder, rows, databases=None, **source):
    (path := folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    catalogue = databases and Catalogue(SqlSettings(databases=databases))
    return read_tasks(FileSource(path=path, use="test", **source), databases=catalogue)


@pytest.mark.parametrize(
    ("row", "question", "answers"),
    [
        ({"db_id": "shop", "question": "Q?", "query": CHEAP, "sql": {"from": []}}, "Q?", (CHEAP,)),
        (
            {"db_id": "shop", "question": "Q?", "SQL": CHEAP, "evidence": "E"},
            "Q?\nHint: E",
            (CHEAP,),
        ),
        ({"query": "Q?", "answer": f"```sql\n{CHEAP}\n```"}, "Q?", (CHEAP,)),
        ({"question": "Q?", "answer": 4}, "Q?", ("[[4]]",)),
        ({"question": "Q?", "result": [{"n": "a", "p": 1.5}]}, "Q?", ('[["a", 1.5]]',)),
        ({"question": "Q?", "answer": "[]"}, "Q?", ("[]",)),
        ({"question": "Q?", "answer": ["a", "b"]}, "Q?", ('[["a"], ["b"]]', '[["a", "b"]]')),
    ],
)
def test_the_usual_layouts_need_no_mapping(tmp_path, shop, row, question, answers):
    (found,) = read(tmp_path, [row], shop)
    assert (found.kind, found.question, found.answers) == ("sql", question, answers)


def test_a_query_is_never_graded_as_text_and_words_never_as_a_query(tmp_path, shop):
    words = [{"question": "?", "answer": each} for each in ("Select Committee", "With or Without")]
    assert [each.kind for each in read(tmp_path, words)] == ["text", "text"]
    assert read(tmp_path, [{"question": "?", "answer": "2+2\n#### 4"}], shop)[0].kind == "math"
    read(tmp_path, [{"question": "?", "answer": CHEAP}])
    with pytest.raises(UserError, match="--databases"):
        grade_file(tmp_path / "tasks.jsonl", tmp_path / "responses.jsonl")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"db_id": "shops", "query": CHEAP}, "row 1.*no database 'shops'"),
        ({"query": CHEAP}, "row 1.*Give the row a `db_id`"),
        ({"db_id": "shop", "query": "SELECT cost FROM item"}, "fails: no such column: cost"),
        ({"db_id": "shop", "query": "DELETE FROM item"}, "is no SELECT"),
        ({"db_id": "shop"}, "no gold query or result"),
    ],
)
def test_a_task_that_could_never_be_graded_is_refused(tmp_path, shop, row, message):
    write_database(shop.parents[1] / "other.sqlite")
    with pytest.raises(UserError, match=message):
        read(tmp_path, [{"question": "Q?"} | row], shop.parents[1])


def test_one_database_does_not_stand_in_for_several(tmp_path, shop):
    rows = [{"db_id": name, "question": "Q?", "query": CHEAP} for name in ("shop", "shop2")]
    with pytest.raises(UserError, match="is one database"):
        read(tmp_path, rows, shop)


def test_the_wordings_of_a_query_are_a_group_unless_a_column_is_named(tmp_path):
    golds = [("a", CHEAP), ("a", CHEAP.lower() + " ;"), ("b", CHEAP), ("a", "SELECT 1 FROM item")]
    rows = [{"db_id": name, "question": "Q?", "query": gold} for name, gold in golds]
    for source, expected in (({}, [0, 0, 2, 3]), ({"group": "db_id"}, [0, 0, 2, 0])):
        groups = [each.group for each in read(tmp_path, rows, **source)]
        assert list(map(groups.index, groups)) == expected
    with pytest.raises(UserError, match="`group` names 'db'"):
        read(tmp_path, rows, group="db")
