"""The results as one HTML page."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import polars as pl
from jinja2 import Environment, FunctionLoader

from coa_core.evaluation.sample_size import is_enough, too_few
from coa_core.report import plots
from coa_core.report.episodes import EpisodeSample
from coa_core.report.headlines import headlines, shown_scores
from coa_core.report.tables import agreement_note, gain, interval, made_note, percent


@dataclass(frozen=True)
class Results:
    metrics: dict[str, Any]  # by stage
    notes: dict[str, str]  # why a training stage added nothing
    curves: dict[str, pl.DataFrame]
    grid: pl.DataFrame | None
    shown: EpisodeSample
    origins: Mapping[str, Any]  # by stage
    unfinished: Sequence[str] = ()
    stale: Sequence[str] = ()
    search: pl.DataFrame | None = None  # the systems that X-MAS tried on dev

    @property
    def caveats(self) -> list[str]:
        named = {
            "These stages have not finished": self.unfinished,
            "These results are out of date, and `dvc repro` may change them": self.stale,
        }
        return [f"{text}: {', '.join(stages)}." for text, stages in named.items() if stages]


def render_page(results: Results) -> str:
    environment = Environment(loader=FunctionLoader(_asset), autoescape=True, trim_blocks=True)
    environment.filters |= {"percent": percent, "interval": interval, "gain": gain}
    environment.filters |= {"count": "{:,.0f}".format}
    script = _asset("viewer.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template("page.html").render(
        **vars(results),
        caveats=results.caveats,
        agreement=agreement_note(results.metrics["evaluate"]),
        made=made_note(results.metrics["evaluate"] | results.metrics["xmas_design"]),
        plots=plots,
        scores=shown_scores(results.metrics["evaluate"]),
        headlines=list(headlines(results.metrics, results.notes)),
        is_enough=is_enough,
        too_few=too_few,
        script=script,
        script_digest=digest,
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
