"""The `coa` command. Only arguments are parsed here, and a command's imports wait for its turn."""

import argparse
import logging
import os
import sys
from pathlib import Path
from typing import Any, get_args

from coa_core import __version__, telemetry
from coa_core.errors import Outage, UserError
from coa_core.stages import STAGES
from coa_core.types import Kind


def _column(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write it as ROLE=NAME, such as question=Prompt")
    return role, name


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("coa", description="Chain-of-Agents, CoMAS and X-MAS.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    init = commands.add_parser("init", help="make a workspace in which `dvc repro` runs")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.add_argument("--preset", default="quickstart", help="quickstart (default), smoke or gpu")
    commands.add_parser("check", help="check this workspace's params.yaml")
    commands.add_parser("sync", help="deliver what MLflow missed while it was down")

    source = argparse.ArgumentParser(add_help=False)
    source.add_argument("path", type=Path, metavar="FILE")
    source.add_argument("--kind", choices=get_args(Kind), help="grade every task as this kind")
    source.add_argument("--column", type=_column, action="append", default=[], metavar="ROLE=NAME")
    source.add_argument("--encoding", help="such as cp1251, where it cannot be told")
    source.add_argument("--sheet", help="of a workbook that has several")
    commands.add_parser("tasks", parents=[source], help="print a task file as it is understood")
    grade = commands.add_parser("grade", parents=[source], help="grade responses to a task file")
    grade.add_argument("responses", type=Path, metavar="RESPONSES", help="JSON lines")
    grade.add_argument("--judge", metavar="MODEL", help="grades tasks of kind `judged`")
    grade.add_argument("--judge-url", metavar="URL", help="its OpenAI-compatible endpoint")
    grade.add_argument("--judge-key-env", metavar="NAME", help="the variable that holds its key")

    # For dvc.yaml. With no help text they stay out of the list.
    commands.add_parser("stage").add_argument("name", choices=STAGES)
    commands.add_parser("fingerprint").add_argument("name")
    return parser


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}


def _source(args: argparse.Namespace) -> dict[str, Any]:
    options = {name: getattr(args, name) for name in ("path", "kind", "encoding", "sheet")}
    return _given(**options, columns=dict(args.column))


def _run(args: argparse.Namespace) -> None:
    match args.command:
        case "init":
            from coa_core.commands.init import init

            init(args.folder, args.preset)
        case "check":
            from coa_core.commands.check import check

            check()
        case "sync":
            from coa_core.commands.stage import sync

            sync()
        case "tasks":
            from coa_core.commands.tasks import print_tasks

            print_tasks(_source(args))
        case "grade":
            from coa_core.commands.tasks import print_grades

            judge = _given(model=args.judge, url=args.judge_url, api_key_env=args.judge_key_env)
            print_grades(_source(args), args.responses, judge)
        case "stage":
            from coa_core.commands.stage import run_stage

            run_stage(args.name)
        case "fingerprint":
            from coa_core.commands.stage import fingerprint

            fingerprint(args.name)


def main() -> None:
    args = _parser().parse_args()
    telemetry.switch_off()
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        _run(args)
        sys.stdout.flush()
    except (UserError, Outage) as error:
        print(f"coa: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else os.EX_TEMPFAIL)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as in `coa tasks FILE | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
