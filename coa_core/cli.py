"""The `coa` command. Each command is a function, whose signature declares its arguments and whose
module is imported only when it runs."""

import atexit
import gc
import io
import logging
import os
import sys

from cyclopts import App, CycloptsError, Parameter

from coa_core import __version__
from coa_core.runtime import paths
from coa_core.system import telemetry
from coa_core.system.errors import Outage, UserError

_COMMANDS = {
    "workspace:init": "Make a workspace in which `dvc repro` runs.",
    "workspace:upgrade": "Bring this workspace to the installed version.",
    "check:check": "Check this workspace's params.yaml.",
    "doctor.run:doctor": "Check its files, servers, machine and models too.",
    "tasks:tasks": "Print a task file as it is understood.",
    "tasks:grade": "Grade responses to a task file.",
    "trial:try_": "Run the teacher a few times, and estimate the whole run.",
    "show:show": "Print a stage's episodes, also while it runs.",
    "report:report": "Write the report on whatever has finished.",
    "report:sync": "Deliver what MLflow missed while it was down.",
    "eval:eval_": "Score a model on a task file.",
    "compare:compare": "Compare two results, task by task.",
    "ask:ask": "Ask an agent or a team.",
    "serve:serve": "Serve an OpenAI-compatible API.",
    "export:export": "Write a merged model folder.",
    "stage:settings": "",  # These two are for dvc.yaml.
    "stage:stage": "",
}


def _app() -> App:
    app = App(
        "coa",
        help="Chain-of-Agents, CoMAS and X-MAS.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        help_formatter="plain",
        result_action="return_value",
    )
    for place, (target, summary) in enumerate(_COMMANDS.items()):
        name = target.partition(":")[2].rstrip("_")
        module = f"coa_core.commands.{target}"
        app.command(module, name=name, help=summary, show=bool(summary), sort_key=place)
    return app


def main() -> None:
    # Importing torch makes a million objects, which the collector would keep walking over.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    telemetry.switch_off()
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may not have every character.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        if "DVC_STAGE" in os.environ and paths.OLD_GRAPH.exists():
            from coa_core.commands.workspace import refuse_old_graph

            refuse_old_graph(os.environ["DVC_STAGE"])
        _app()(sys.argv[1:], exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (UserError, Outage, CycloptsError) as error:
        print(f"coa: {error}", file=sys.stderr)
        sys.exit(os.EX_TEMPFAIL if isinstance(error, Outage) else 2)
    except SystemExit as stop:
        sys.exit(stop.code or "coa: a plug-in called sys.exit before the work was done.")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as in `coa tasks FILE | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
