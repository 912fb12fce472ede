"""What a run showed, in a few sentences for the terminal and for the top of the page."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from coa_core.evaluation.sample_size import is_enough, too_few
from coa_core.evaluation.summary import TRAINED
from coa_core.report.tables import agreement_note, gain, percent, score_table

Metrics = Mapping[str, Any]
_BASELINES = {
    "plain": "the untrained student asked once in a chat",
    "base": "the untrained student with the tools",
    "teacher_plain": "its own model asked once in a chat",
}


class Headline(NamedTuple):
    lead: str
    rest: str = ""

    def __str__(self) -> str:
        return f"{self.lead} {self.rest}".strip()


def shown_scores(scores: Metrics) -> dict[str, Any]:
    return {name: row for name, row in scores.items() if is_enough(row["n"])}


def headlines(metrics: Metrics, notes: Mapping[str, str]) -> Iterator[Headline]:
    """Yields what each stage added, what was too small to tell, and what to do next."""
    scores = shown_scores(metrics["evaluate"])
    trained = [name for name in TRAINED if name in scores]
    for name in TRAINED:
        if (note := notes.get(name)) and (name in metrics["evaluate"] or note != "switched off"):
            yield Headline(f"{name} added nothing:", f"{note}. It hands on the model that it got.")
        elif name in trained:
            yield _added(name, scores[name], ["", *trained][trained.index(name)])
    if "over_baseline" in scores.get("teacher", ()):
        yield _added("teacher", scores["teacher"], "")
    gap = scores[trained[-1]].get("over_teacher", {}) if trained else {}
    if "tokens_share" in gap and is_enough(gap["n"]):
        lead = f"{trained[-1]} uses {percent(gap['tokens_share'])} of the teacher's tokens,"
        yield Headline(lead, f"and differs from it by {gain(gap)}.")
    for name, row in metrics["xmas_design"].items():
        if row["saved"]:
            yield Headline("X-MAS:", row.get("advice", f"{name} was saved."))
    if small := {n: row["n"] for n, row in metrics["evaluate"].items() if n not in scores}:
        yield Headline(f"No score is shown for {', '.join(small)}:", too_few(max(small.values())))
    if learnt := [name for name in TRAINED if notes.get(name) == ""]:
        yield Headline(
            f"The model to use is {learnt[-1]}.",
            f"Serve it with `coa serve --model {learnt[-1]}`, or write it to a folder with "
            f"`coa export my-agent --model {learnt[-1]}`.",
        )


def closing_text(metrics: Metrics, notes: Mapping[str, str]) -> str:
    teams = {f"team {name}": row for name, row in metrics["xmas_design"].items()}
    scores = shown_scores(metrics["evaluate"] | teams)
    lines = [score_table(scores), *agreement_note(scores)] if scores else []
    return "\n".join([*lines, *map(str, headlines(metrics, notes))]) or "No model has been scored."


def _added(name: str, row: Metrics, earlier: str) -> Headline:
    rest = f"It gets {percent(row['accuracy'])} of {row['n']:,} tasks right"
    if (unseen := row.get("reworded")) and is_enough(unseen["n"]):
        rest += f", and {percent(unseen['accuracy'])} of {unseen['n']:,} in wordings new to it"
    if not (gap := row.get("over_previous" if earlier else "over_baseline")):
        return Headline(f"{name} was scored without a baseline.", f"{rest}.")
    rival = earlier or f"{gap['baseline']}, {_BASELINES[gap['baseline']]}"
    verdict = (
        "helped"
        if gap["ci_low"] > 0
        else "did harm"
        if gap["ci_high"] < 0
        else "made no clear difference"
    )
    return Headline(f"{name} {verdict}:", f"{gain(gap)} over {rival}. {rest}.")
