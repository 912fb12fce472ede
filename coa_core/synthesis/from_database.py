"""A task from a database: first a query that finds rows, and then a question for it."""

import random
import re
from collections.abc import Iterator, Mapping
from functools import partial

from coa_core.rollouts.prompting import Prompt
from coa_core.sql.catalogue import setup_for
from coa_core.sql.database import Database
from coa_core.synthesis.drafts import Draft, Job, Verdict, Writer, contains, made_id
from coa_core.synthesis.queries import Query, QuerySampler
from coa_core.types import Task, derive_seed

_ASKING = Prompt(
    "You turn an SQL query into the question that a person who knows no SQL would ask. Use "
    "everyday words. Ask for exactly what the query selects, and state each of its conditions with "
    "its value. Reply with the question alone.",
    (
        (
            "SELECT name, built FROM ferry ORDER BY seats DESC LIMIT 1",
            "What are the name and year of building of the ferry with the most seats?",
        ),
        (
            "SELECT port.name FROM port JOIN ferry ON port.port_id = ferry.home_port "
            "GROUP BY port.port_id, port.name HAVING COUNT(*) >= 2",
            "Give the names of the ports that are home to at least 2 ferries.",
        ),
        (
            "SELECT COUNT(*) FROM ferry WHERE ferry.ferry_id NOT IN "
            "(SELECT crossing.ferry_id FROM crossing)",
            "How many ferries have never made a crossing?",
        ),
        (
            "SELECT AVG(ferry.seats), MAX(ferry.seats) FROM ferry JOIN port "
            "ON ferry.home_port = port.port_id WHERE port.country = 'Norway'",
            "Find the average and the largest number of seats of ferries from a port in Norway.",
        ),
        (
            "SELECT name FROM port ORDER BY berths DESC",
            "List the names of all ports, in descending order of their number of berths.",
        ),
        (
            "SELECT week_day FROM crossing GROUP BY week_day ORDER BY COUNT(*) ASC LIMIT 1",
            "Which day of the week has the fewest crossings?",
        ),
    ),
)
_SQL_TALK = re.compile(r"\b(?:SELECT|WHERE|JOIN|GROUP BY|COUNT)\b|(?i:\b(?:this|the) query\b)")
_FRUITLESS = 3  # draws in a row without a new query, after which a table is given up


def database_jobs(databases: Mapping[str, Database], seed: int) -> Iterator[Job]:
    """Yields a job for each table in turn, as long as any table gives a new query."""
    samplers = {name: QuerySampler(database) for name, database in databases.items()}
    tables = [
        (name, table.name) for name, database in databases.items() for table in database.tables
    ]
    misses, seen = dict.fromkeys(sorted(tables, key=partial(derive_seed, seed)), 0), set[object]()
    rng = random.Random(derive_seed(seed, "queries"))
    while misses:
        for name, table in list(misses):
            query = samplers[name].draw(table, rng)
            if query and (name, query.text) not in seen:
                seen.add((name, query.text))
                misses[name, table] = 0
                yield partial(_draft, name, table, query)
            elif misses[name, table] < _FRUITLESS:
                misses[name, table] += 1
            else:
                del misses[name, table]


async def _draft(database: str, table: str, query: Query, writer: Writer) -> Draft:
    question = (await writer.ask(_ASKING, query.text)).removeprefix("Question:").strip()
    task = Task(
        made_id(database, query.text),
        question,
        (query.text,),
        "sql",
        "sql",
        query.difficulty,
        setup=setup_for(database),
        group=f"{database}.{table}".removeprefix("."),
    )
    return Draft(task, _verdict(question, query))


def _verdict(question: str, query: Query) -> Verdict:
    if not question or "\n" in question:
        return "unreadable"
    plain = re.sub(r"(?<=\d),(?=\d{3})", "", question).casefold()
    if _SQL_TALK.search(question) or not all(value.casefold() in plain for value in query.values):
        return "does not stand alone"
    cells = {cell for row in query.rows for cell in row}
    given = all(isinstance(cell, str) and contains(question, cell) for cell in cells)
    return "gives its answer away" if given else "kept"
