"""The teacher on a database.

A planner looks up the tables of a large schema, a coder lists what it needs and writes the query,
and a repairer mends one that fails or finds nothing. The database is the only verifier.
"""

import re

from coa_core.distill.teacher.conversation import CutOff
from coa_core.distill.teacher.run import TeacherRun
from coa_core.rollouts.prompting import Prompt
from coa_core.rollouts.tags import SQL, Block, is_failed_query
from coa_core.sql.database import on_one_line, query_in
from coa_core.sql.schema import LOOK_UP, is_abridged
from coa_core.tools.sql import NO_ROWS
from coa_core.types import Message, Sampling

DONE = "Done."
_FERRIES = """Tables of the database:
port(port_id, name, country)
ferry(ferry_id, name, seats, built, home_port)
crossing(ferry_id, day, passengers)
Foreign keys: ferry.home_port = port.port_id, crossing.ferry_id = ferry.ferry_id

"""
_EXAMPLES = (
    (
        "What are the name and year of the ferry with the most seats?",
        "ferry: name, built, seats",
        "SELECT name, built FROM ferry ORDER BY seats DESC LIMIT 1",
    ),
    (
        "Which ports in Norway are home to at least two ferries?",
        "port: name, country, port_id; ferry: home_port",
        "SELECT port.name FROM port JOIN ferry ON port.port_id = ferry.home_port "
        "WHERE port.country = 'Norway' GROUP BY port.port_id HAVING COUNT(*) >= 2",
    ),
    (
        "How many ferries have never made a crossing?",
        "ferry: ferry_id; crossing: ferry_id",
        "SELECT COUNT(*) FROM ferry WHERE ferry_id NOT IN (SELECT ferry_id FROM crossing)",
    ),
    (
        "On which day are crossings most common?",
        "crossing: day",
        "SELECT day FROM crossing GROUP BY day ORDER BY COUNT(*) DESC LIMIT 1",
    ),
    (
        "Which days have both a crossing with under 10 passengers and one with over 90?",
        "crossing: day, passengers",
        "SELECT day FROM crossing WHERE passengers < 10 "
        "INTERSECT SELECT day FROM crossing WHERE passengers > 90",
    ),
)
_CODER = Prompt(
    "You answer a question about a database with one SQL query. First list the tables and columns "
    "that are needed, and then write the query on one line. Select only what the question asks "
    "for. Use only the columns that are listed for a table, join only the tables that you need, "
    "and give them no aliases.",
    tuple(
        (_FERRIES * (not number) + question, f"Needed: {plan}\nQuery: {query}")
        for number, (question, plan, query) in enumerate(_EXAMPLES)
    ),
    "{}\n\n{}",
)
_PLANNER = Prompt(
    "You choose the tables that a question about a database needs. Reply with their names, "
    "separated by commas, and nothing else.",
    (
        (
            "Tables of the database:\nport, ferry, crew, crossing, ticket.\n\n"
            "Which ports in Norway are home to at least two ferries?",
            "port, ferry",
        ),
    ),
    "{}\n\n{}",
)
_FAILED = "{}\nLook at which table has which column, and write a different query."
_EMPTY = (
    "That query finds no rows. Check its joins, its conditions and the spelling and case of its "
    "values, and write a different query."
)


class SqlTeacher:
    def __init__(self, run: TeacherRun) -> None:
        self._run = run

    def hear(self, said: str) -> None:
        """A task on a database has no user who speaks again."""

    async def solve(self) -> str | None:
        try:
            return await self._solve()
        except CutOff:
            return None

    async def _solve(self) -> str | None:
        run = self._run
        messages, role = _CODER.messages(await self._schema(), run.problem.question), "programmer"
        for _ in range(1 + run.settings.max_repairs):
            reply = await self._say(role, messages)
            plan, query = _read(reply)
            if not query or run.tools.is_repeat(Block(SQL, query), run.blocks):
                break
            if plan and role == "programmer":
                run.log("plan", plan)
            result = await run.call(SQL, query)
            if not (is_failed_query(result) or result == NO_ROWS):
                break
            request = _EMPTY if result == NO_ROWS else _FAILED.format(result)
            messages = [*messages, Message(role="assistant", content=reply)]
            messages, role = [*messages, Message(role="user", content=request)], "repairer"
        return DONE if any(block.tag == SQL for block in run.blocks) else None

    async def _schema(self) -> str:
        """Returns the schema or, for a large database, the tables that the planner names."""
        run, schema = self._run, self._run.tools.context
        if not is_abridged(schema):
            return schema
        listed = schema.rpartition("\n")[0]
        names = await self._say("planner", _PLANNER.messages(listed, run.problem.question))
        columns = await run.call(SQL, f"{LOOK_UP} {' '.join(names.split())}")
        return f"{schema.splitlines()[0]}\n{columns}"

    async def _say(self, role: str, messages: list[Message]) -> str:
        """Returns a role's reply. The repairer samples, as greedily it repeats the failed query."""
        run = self._run
        temperature = run.settings.retry_temperature if role == "repairer" else run.temperature
        reply = await run.ask(role, messages, Sampling(run.settings.max_tokens, temperature))
        if reply.truncated:
            run.truncated = True
            raise CutOff
        return reply.text


def _read(reply: str) -> tuple[str, str]:
    """Returns the plan and the query, either of which may be "". Labels may be in bold."""
    *before, rest = re.split(r"(?i)\**query\**:\**", reply, maxsplit=1)
    plan = re.sub(r"(?i)\A.*?needed\**:\**", "", " ".join("".join(before).split()))
    return plan.strip(), on_one_line(query_in(rest) or rest)
