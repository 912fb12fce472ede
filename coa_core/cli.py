"""The `coa` command. Each command's imports wait until it is the one that runs."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from typing import Any

from coa_core.commands.arguments import parser
from coa_core.system import telemetry
from coa_core.system.errors import Outage, UserError


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, {})}


def _source(args: argparse.Namespace) -> dict[str, Any]:
    options = {
        name: getattr(args, name) for name in ("path", "kind", "encoding", "sheet", "decimal_mark")
    }
    return _given(**options, columns=dict(args.column))


def _run(args: argparse.Namespace) -> None:
    match args.command:
        case "init":
            from coa_core.commands.init import init

            init(args.folder, args.preset)
        case "upgrade":
            from coa_core.commands.upgrade import upgrade

            upgrade(keep=args.keep)
        case "check":
            from coa_core.commands.check import check

            check()
        case "doctor":
            from coa_core.commands.doctor.run import doctor

            doctor(args.gpus)
        case "ask":
            from coa_core.commands.ask import ask, ask_file

            options = _given(
                **{
                    name: getattr(args, name)
                    for name in ("temperature", "seed", "domain", "kind", "database")
                }
            )
            if args.file:
                ask_file(args.file, args.model, options)
            else:
                ask(args.question, args.model, options)
        case "eval":
            from coa_core.commands.eval import evaluate_file

            source = _source(args) | _given(limit=args.limit)
            evaluate_file(source, args.model, args.out, args.databases)
        case "try":
            from coa_core.commands.trial import try_teacher

            try_teacher(args.n)
        case "show":
            from coa_core.commands.show import show

            keys = ("outcome", "reason", "model", "domain", "id")
            show(args.stage, _given(**{key: getattr(args, key) for key in keys}), args.n)
        case "report":
            from coa_core.commands.report import report

            report()
        case "compare":
            from coa_core.commands.compare import compare_results

            compare_results(args.first, args.second, args.model, args.n)
        case "export":
            from coa_core.commands.export import export

            export(args.folder, args.model)
        case "serve":
            from coa_core.commands.serve import Limits, serve

            limits = _given(
                max_requests=args.max_requests, max_bytes=args.max_bytes, timeout_s=args.timeout
            )
            serve(args.model, args.host, args.port, args.key_env, Limits(**limits), args.database)
        case "sync":
            from coa_core.commands.sync import sync

            sync()
        case "tasks":
            from coa_core.commands.tasks import print_tasks

            print_tasks(_source(args), args.databases)
        case "grade":
            from coa_core.commands.tasks import print_grades

            judge = _given(model=args.judge, url=args.judge_url, api_key_env=args.judge_key_env)
            print_grades(_source(args), args.responses, judge, args.databases)
        case "settings":
            from coa_core.commands.settings import write_settings

            write_settings()
        case "stage":
            from coa_core.commands.stage import run_stage

            run_stage(args.name)
        case "fingerprint":
            from coa_core.commands.fingerprint import fingerprint

            fingerprint(args.name)


def main() -> None:
    args = parser().parse_args()
    # Importing torch makes a million objects, which the collector would keep walking over.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    telemetry.switch_off()
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may not have every character
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        _run(args)
        sys.stdout.flush()
    except (UserError, Outage) as error:
        print(f"coa: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else os.EX_TEMPFAIL)
    except SystemExit as stop:
        sys.exit(stop.code or "coa: a plug-in called sys.exit before the work was done.")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as in `coa tasks FILE | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
