"""The arguments of every command. Nothing heavy is imported, so that `coa --help` is instant."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from coa_core import __version__
from coa_core.stages import STAGES
from coa_core.types import Kind

_PRESETS = sorted(path.stem for path in (Path(__file__).parents[1] / "presets").glob("*.yaml"))


def _column(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write it as ROLE=NAME, such as question=Prompt")
    return role, name


def _number(kind: Callable[[str], float], least: int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"it must be {least} or more")
        return value

    return number


def parser() -> argparse.ArgumentParser:
    coa = argparse.ArgumentParser("coa", description="Chain-of-Agents, CoMAS and X-MAS.")
    coa.add_argument("--version", action="version", version=__version__)
    commands = coa.add_subparsers(dest="command", required=True, metavar="COMMAND")

    init = commands.add_parser("init", help="make a workspace in which `dvc repro` runs")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument("--preset", default="quickstart", help=f"one of {', '.join(_PRESETS)}")
    upgrade = commands.add_parser("upgrade", help="bring this workspace to the installed version")
    upgrade.add_argument(
        "--keep",
        action="store_true",
        help="keep the finished stages' outputs, so that they do not run again",
    )
    commands.add_parser("check", help="check this workspace's params.yaml")
    doctor = commands.add_parser("doctor", help="check its files, servers, machine and models too")
    doctor.add_argument(
        "--gpus", metavar="NxGB", help="only print the plan for a node with these GPUs, as in 8x80"
    )
    commands.add_parser("sync", help="deliver what MLflow missed while it was down")

    source = argparse.ArgumentParser(add_help=False)
    source.add_argument("path", type=Path, metavar="FILE")
    source.add_argument("--kind", choices=get_args(Kind), help="grade every task as this kind")
    source.add_argument("--column", type=_column, action="append", default=[], metavar="ROLE=NAME")
    source.add_argument("--encoding", help="such as cp1251, where it cannot be told")
    source.add_argument("--sheet", help="of a workbook that has several")
    source.add_argument(
        "--decimal-mark", choices=(".", ","), metavar="MARK", help="a comma reads 1.234,5 as 1234.5"
    )
    source.add_argument(
        "--databases", type=Path, metavar="PATH", help="an SQLite file, or a folder of them"
    )
    commands.add_parser("tasks", parents=[source], help="print a task file as it is understood")
    grade = commands.add_parser("grade", parents=[source], help="grade responses to a task file")
    grade.add_argument(
        "responses",
        type=Path,
        metavar="RESPONSES",
        help="JSON lines, or the output of `coa ask --file`",
    )
    grade.add_argument("--judge", metavar="MODEL", help="grades tasks of kind `judged`")
    grade.add_argument("--judge-url", metavar="URL", help="its OpenAI-compatible endpoint")
    grade.add_argument("--judge-key-env", metavar="NAME", help="the variable that holds its key")

    _add_uses(commands)
    _add_working_loop(commands, source)

    # For dvc.yaml. With no help text they stay out of the list.
    commands.add_parser("settings")
    commands.add_parser("stage").add_argument("name", choices=STAGES)
    commands.add_parser("fingerprint").add_argument("name")
    return coa


def _add_uses(commands: Any) -> None:
    model = argparse.ArgumentParser(add_help=False)
    model.add_argument(
        "--model",
        help="base, sft, rl, comas, a folder or a Hugging Face name; for ask and serve also "
        "`team`, or a team's .json file (default: the last checkpoint)",
    )
    database = argparse.ArgumentParser(add_help=False)
    database.add_argument("--database", metavar="NAME", help="one of those in tools.sql.databases")
    ask = commands.add_parser("ask", parents=[model, database], help="ask an agent or a team")
    asked = ask.add_mutually_exclusive_group(required=True)
    asked.add_argument("question", nargs="?")
    asked.add_argument("--file", type=Path, help="of questions; the answers are JSON lines")
    ask.add_argument("--temperature", type=_number(float, 0))
    ask.add_argument("--seed", type=int)
    ask.add_argument("--domain", help="picks a team's roles")
    ask.add_argument("--kind", choices=get_args(Kind), help="how a team tells answers apart")

    export = commands.add_parser("export", parents=[model], help="write a merged model folder")
    export.add_argument("folder", type=Path, metavar="DIR")

    serve = commands.add_parser(
        "serve", parents=[model, database], help="serve an OpenAI-compatible API"
    )
    serve.add_argument("--host", default="127.0.0.1", help="any but loopback needs --key-env")
    serve.add_argument("--port", type=_number(int, 0), default=8000)
    serve.add_argument("--key-env", metavar="NAME", help="the variable with the key to demand")
    serve.add_argument("--max-requests", type=_number(int, 1), help="at once (default 16)")
    serve.add_argument("--max-bytes", type=_number(int, 1), help="of a request (default 1000000)")
    serve.add_argument("--timeout", type=_number(float, 1), help="in seconds (default 300)")


def _add_working_loop(commands: Any, source: argparse.ArgumentParser) -> None:
    scored = commands.add_parser("eval", parents=[source], help="score a model on a task file")
    scored.add_argument("--model", help="what `ask` takes, or plain, teacher or teacher_plain")
    scored.add_argument("--limit", type=_number(int, 1), metavar="N", help="the first N tasks")
    scored.add_argument("--out", type=Path, metavar="ROWS.jsonl", help="gets a line for each task")

    tried = commands.add_parser("try", help="run the teacher a few times, and estimate the whole")
    tried.add_argument("-n", type=_number(int, 1), default=3, help="runs (default 3)")

    show = commands.add_parser("show", help="print a stage's episodes, also while it runs")
    show.add_argument("stage", choices=STAGES, metavar="STAGE", help="such as generate or evaluate")
    show.add_argument("-n", type=_number(int, 0), default=5, help="episodes to print (default 5)")
    show.add_argument("--outcome", help="such as right, wrong, truncated or malformed")
    show.add_argument("--reason", help="why the filter drops a run, or `kept`")
    show.add_argument("--model", help="only the episodes of this model or team")
    show.add_argument("--domain", help="only the tasks of this domain")
    show.add_argument("--id", help="only this task")

    commands.add_parser("report", help="write the report on whatever has finished")

    compare = commands.add_parser("compare", help="compare two results, task by task")
    places = "a `coa eval` output, workspace, MLflow run id, git revision or DVC experiment"
    compare.add_argument("first", metavar="A", help=places)
    compare.add_argument("second", metavar="B", help="another of those")
    compare.add_argument(
        "--model", action="append", default=[], help="once for both, or twice for A and B"
    )
    compare.add_argument(
        "-n", type=_number(int, 0), default=5, help="tasks to list that B won, and lost (default 5)"
    )
