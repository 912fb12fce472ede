"""`coa ask`: one question, streamed to the terminal, or a file of them as JSON Lines."""

import asyncio
import json
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from coa_core.commands.options import (
    Amount,
    Database,
    Model,
    given,
)
from coa_core.commands.terminal import printable
from coa_core.data.files.responses import read_questions
from coa_core.sql.catalogue import database_name
from coa_core.system.errors import Outage, UserError
from coa_core.system.progress import progress
from coa_core.types import Kind, Problem

_AT_ONCE = 64


def ask(
    question: str | None = None,
    /,
    *,
    file: Path | None = None,
    model: Model = None,
    database: Database = None,
    temperature: Amount | None = None,
    seed: int | None = None,
    domain: str | None = None,
    kind: Kind | None = None,
) -> None:
    """Asks one question, or those in a file.

    Args:
        file: A file of questions. The answers are printed as JSON lines.
        domain: Picks a team's plan or roles. By default the team tells it from the question.
        kind: Says how a team asks for an answer and checks it.
    """
    options = given(temperature=temperature, seed=seed, domain=domain, kind=kind, database=database)
    if (question is None) == (file is None):
        raise UserError("Give either a question or --file.")
    if file:
        _ask_file(file, model, options)
    else:
        _ask_one(str(question), model, options)


def _ask_one(question: str, model: str | None, options: dict[str, Any]) -> None:
    """The work goes to standard error, and the answer alone to standard output."""
    from coa_core.serving.assistant import open_assistant

    def show(text: str, by_model: bool) -> None:
        text = re.sub(r"(?<=>)(?=<\w)", "\n", printable(text))
        dimmed = f"\x1b[2m{text}\x1b[0m" if sys.stderr.isatty() else text
        print(text if by_model else f"\n{dimmed}\n", end="", file=sys.stderr, flush=True)

    async def run() -> str | None:
        async with open_assistant(model) as assistant:
            found = await assistant.ask(question, on_text=show, **options)
        if found.member:
            print(f"The answer is that of {printable(found.member)}.", end="", file=sys.stderr)
        return found.text

    answer = asyncio.run(run())
    print(file=sys.stderr)
    if answer is None:
        sys.exit("coa: the model gave no answer.")
    print(printable(answer))


def _ask_file(path: Path, model: str | None, options: dict[str, Any]) -> None:
    """Keeps the order. A question that fails gets a line with `error`, and the rest go on."""
    problems = read_questions(path)

    from coa_core.serving.assistant import Assistant, open_assistant

    async def line(assistant: Assistant, problem: Problem) -> dict[str, Any]:
        asked = {"id": problem.id, "question": problem.question}
        kind = None if problem.kind == "text" else problem.kind  # Any bare question reads as text.
        own: dict[str, Any] = {"domain": problem.domain, "kind": kind}
        own |= {"database": database_name(problem.setup)} | options
        try:
            found = asdict(await assistant.ask(problem.question, **own))
        except (Outage, UserError) as error:
            return asked | {"answer": None, "error": str(error)}
        return asked | {"answer": found.pop("text")} | found

    async def run() -> int:
        failed = 0
        async with open_assistant(model) as assistant:
            with progress("ask", len(problems)) as bar:
                for start in range(0, len(problems), _AT_ONCE):
                    part = problems[start : start + _AT_ONCE]
                    for record in await asyncio.gather(*(line(assistant, each) for each in part)):
                        print(json.dumps(record), flush=True)
                        failed += "error" in record
                    bar.update(len(part))
        return failed

    if failed := asyncio.run(run()):
        raise Outage(f"{failed} of {len(problems)} questions failed. Their lines have `error`.")
