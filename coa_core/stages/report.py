"""The HTML page, the closing table, and the headline metrics of the whole pipeline."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coa_core.data.tables import read_parts, read_table
from coa_core.report.episodes import sample
from coa_core.report.headlines import closing_text
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import OWN, read_checkpoints
from coa_core.runtime.run import StageRun
from coa_core.stages import STAGES
from coa_core.system.settings import Settings

if TYPE_CHECKING:
    from coa_core.report.page import Results

PAGE = Path("reports") / "index.html"
_EPISODES = {
    "test": ("evaluate", "episodes"),
    "filter: kept": ("filter", "kept"),
    "filter: dropped": ("filter", "dropped"),
    "rl training": ("rl", "episodes"),
    "comas audit": ("comas_audit", "solutions"),
}


class Params(Settings):
    seed: int = 0
    """All randomness in the run follows from this number, the built-in world included."""


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    publish(results := finished_results(tracker.origins))
    tracker.attach(PAGE)
    headline = ("accuracy", "ci_low", "ci_high", "tokens_per_task")
    teams = {f"xmas_{name}": row for name, row in results.metrics["xmas_design"].items()}
    scores = results.metrics["evaluate"] | teams
    return {name: {key: row[key] for key in headline} for name, row in scores.items()}


def finished_results(origins: Mapping[str, Any]) -> "Results":
    """A stage writes its metrics last, so the tables of a stage without them are not read."""
    from coa_core.report.page import Results

    files = {stage: paths.METRICS / f"{stage}.json" for stage in STAGES[:-1]}
    done = {stage: json.loads(file.read_text()) for stage, file in files.items() if file.exists()}

    def stored(places: Mapping[str, tuple[str, str]]) -> dict[str, Path]:
        tables = {name: paths.table(*place) for name, place in places.items() if place[0] in done}
        return {name: path for name, path in tables.items() if path.exists()}

    curves = stored({stage: (stage, "curve") for stage in OWN})
    grid = stored({"grid": ("xmas_bench", "grid")}).get("grid")
    search = stored({"search": ("xmas_design", "search")}).get("search")
    unfiltered = {} if "filter" in done else {"generate": ("generate", "trajectories")}
    return Results(
        metrics={stage: done.get(stage, {}) for stage in files},
        notes={stage: read_checkpoints(stage)[0].note for stage in OWN if stage in done},
        curves={stage: read_table(path) for stage, path in curves.items()},
        grid=read_table(grid) if grid else None,
        search=read_table(search) if search else None,
        shown=sample({k: read_parts(path) for k, path in stored(_EPISODES | unfiltered).items()}),
        origins=origins,
        unfinished=[stage for stage in files if stage not in done],
    )


def publish(results: "Results") -> None:
    from coa_core.report.page import render_page

    page = render_page(results)
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.unlink(missing_ok=True)  # MLflow's outbox may hold a link to it
    PAGE.write_text(page, encoding="utf-8")
    lines = [*results.caveats, closing_text(results.metrics, results.notes)]
    print("", f"The report is {PAGE}", *lines, sep="\n")
