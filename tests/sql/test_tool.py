"""The `sql` tool on SQLite and on a real PostgreSQL server."""

import pytest

from coa_core.rollouts.tags import Block
from coa_core.sql.catalogue import Catalogue, SqlSettings, setup_for
from coa_core.system.errors import Outage, UserError
from tests.sql.conftest import toolbox, write_database


async def ask(place, *queries, database="", **settings):
    async with toolbox(place, **settings).episode("?", setup_for(database), 0) as world:
        return [world.context, *[await world.call(Block("sql", query)) for query in queries]]


async def test_the_schema_has_every_name_as_a_query_must_spell_it(place):
    schema, rows = await ask(place, 'SELECT "order", "Home Town" FROM maker;')
    assert sorted(schema.splitlines()[1:]) == [
        "Foreign keys: item.maker = maker.id",
        "item(id, title, price, maker)",
        'maker(id, name, "order", "Home Town")',
    ]
    assert rows == "order|Home Town\n2|Harlby\n1|NULL"


async def test_rows_are_limited_and_the_model_is_told_so(place):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
    queries = endless, "SELECT id FROM maker", "SELECT id FROM item WHERE title LIKE 'x%'"
    found = await ask(place, *queries, max_rows=2)
    assert found[1:] == ["i\n1\n2\n(more rows)", "id\n1\n2", "No rows."]


async def test_a_query_that_never_ends_is_an_observation(place):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
    _, said = await ask(place, endless, timeout_s=0.2)
    assert said == "Error: the query took more than 0.2 seconds."


async def test_nothing_can_be_written_attached_or_read_from_a_file(place, tmp_path):
    (secret := tmp_path / "secret").write_text("hidden")
    made = tmp_path / "made"
    attempts = [
        "DELETE FROM item",
        "DELETE FROM item RETURNING id",
        "SELECT 1; DELETE FROM item",
        "SELECT 1; COMMIT; DROP TABLE item",
        "WITH gone AS (DELETE FROM item RETURNING id) SELECT * FROM gone",
        "WITH one AS (SELECT 1) UPDATE item SET price = 0",
        "CREATE TEMP TABLE t AS SELECT 1",
        "SELECT * INTO copied FROM item",
        "UPDATE sqlite_master SET sql = ''",
        "PRAGMA writable_schema = 1",
        "PRAGMA database_list",
        "BEGIN",
        f"ATTACH '{made}' AS other",
        f"VACUUM INTO '{made}'",
        f"COPY item TO '{made}'",
        f"SELECT load_extension('{secret}')",
        f"SELECT readfile('{secret}')",
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT \"pg_read_file\"/**/('PG_VERSION')",
        "SELECT ('PG_VERSION'::text).PG_READ_FILE",
        "SELECT U&\"pg_read_fil\\0065\"('PG_VERSION')",
        "SELECT query_to_xml('SELECT pg_read' || '_file(''PG_VERSION'')', true, true, '')",
        "SELECT lo_import('PG_VERSION')",
        "SELECT * FROM pg_hba_file_rules",
        "SELECT rolpassword FROM pg_authid",
        "SELECT nextval('counter')",
        "SELECT 1\0",
        "",
    ]
    _, *refusals, left = await ask(place, *attempts, "SELECT sum(price) AS all_ FROM item")
    assert [q for q, said in zip(attempts, refusals, strict=True) if "Error: " not in said] == []
    assert left == "all_\n99.5" and not made.exists()


async def test_ordinary_queries_are_not_taken_for_writes(shop):
    queries = {
        "SELECT value FROM json_each('[7]')": "value\n7",
        "SELECT 'DROP; x' AS t -- ; DELETE": "t\nDROP; x",
        "```sql\nSELECT max(price) AS p FROM item\n```": "p\n40",
        "SELECT name FROM pragma_table_info('item') LIMIT 1": "name\nid",
        "SELECT x'00ff' AS b, CAST(x'e9' AS TEXT) AS t": "b|t\n(2 bytes)|\\xe9",
        'SELECT 1 AS "Error: none"': '"Error: none"\n1',
    }
    assert (await ask({"databases": shop}, *queries))[1:] == list(queries.values())


@pytest.mark.parametrize(
    ("query", "hint"),
    [
        ("SELECT name FROM item", "Did you mean maker.name?"),
        ("SELECT prices FROM item", "Did you mean item.price?"),
        ("SELECT * FROM items", "Did you mean item?"),
        ("SELECT maker.name FROM item", "Its table is not joined."),
        ("SELECT maker.name FROM maker AS m", "Its table has an alias."),
        ("SELECT id FROM item JOIN maker", "Did you mean maker.id or item.id?"),
        ("SELECT item.id FROM item JOIN item", "Its table is joined twice."),
    ],
)
async def test_an_error_says_how_to_mend_the_query(shop, query, hint):
    _, said = await ask({"databases": shop}, query)
    assert said.startswith("Error: ") and said.endswith(f". {hint}")


async def test_a_large_schema_is_looked_up(place):
    schema, exact, by_column = await ask(
        place, "DESCRIBE item", "describe town;", max_schema_chars=40
    )
    assert "price" not in schema and "item" in schema and "DESCRIBE" in schema
    assert exact == "item(id, title, price, maker)\nForeign keys: item.maker = maker.id"
    assert by_column == 'maker(id, name, "order", "Home Town")'


async def test_each_question_gets_its_own_database(shop):
    folder = shop.parents[1]
    write_database(folder / "zoo #1?.db", "CREATE TABLE pen (n); INSERT INTO pen VALUES (3)")
    assert (await ask({"databases": folder}, "SELECT n FROM pen", database="zoo #1?"))[1] == "n\n3"
    assert "no such" in (await ask({"databases": folder}, "SELECT n FROM pen", database="shop"))[1]
    for name in ("", "../shop"):
        with pytest.raises(UserError, match="It has shop, zoo"):
            await ask({"databases": folder}, database=name)


async def test_a_database_that_cannot_be_read_is_an_outage_and_shows_no_password(shop, monkeypatch):
    shop.write_bytes(b"not a database" * 99)
    with pytest.raises(Outage, match="is not a database"):
        await ask({"databases": shop})
    monkeypatch.setenv("SHOP_URL", "postgresql://me:sk-secret@127.0.0.1:x/shop")
    with pytest.raises(Outage, match="SHOP_URL") as failure:
        await ask({"url_env": "SHOP_URL"})
    assert "secret" not in str(failure.value)


def test_a_changed_row_changes_the_digest(shop):
    before = Catalogue(SqlSettings(databases=shop)).digests
    shop.touch()
    assert Catalogue(SqlSettings(databases=shop)).digests == before
    write_database(shop, "UPDATE item SET price = 8 WHERE id = 3")
    assert Catalogue(SqlSettings(databases=shop)).digests != before
