"""Writes the table of imported runs, less the conversations that are held out to measure by."""

import json
import logging
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import polars as pl
from pydantic import Field, model_validator

from coa_core.data.files.sources import Source
from coa_core.data.logs.decisions import decisions_of, place_of
from coa_core.data.logs.runs import LoggedRun, read_logs
from coa_core.data.overlap import Question, marks, overlaps, turns_of
from coa_core.data.splits import Duplicate, marks_of
from coa_core.data.tables import TableWriter, count_rows, read_parts
from coa_core.data.trajectories import COUNTS, IMPORTED, LOW_REWARD, SCHEMA
from coa_core.rollouts.conversation import Conversation
from coa_core.rollouts.tags import Block
from coa_core.system.settings import Settings
from coa_core.types import Task

_log = logging.getLogger(__name__)
_FEWEST = 20  # conversations, below which none is held out
_PART = 1024


class HeldOut(Settings):
    test: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """Where logs are the only source, this share of their conversations is never trained on, and
    their decisions are the test tasks."""
    dev: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """This further share of the conversations gives the dev tasks."""

    @model_validator(mode="after")
    def _leaves_some(self) -> Self:
        if self.test + self.dev >= 1:
            raise ValueError("test and dev leave nothing to train on; lower them")
        return self


class Imported(NamedTuple):
    rows: int
    decisions: dict[str, list[Task]]  # for test and dev
    duplicates: list[Duplicate]


def import_logs(
    sources: Mapping[str, Source],
    tasks: Sequence[Task],
    shares: HeldOut,
    sizes: Mapping[str, int],
    path: Path,
) -> Imported:
    """`tasks` are the other test and dev tasks. Conversations are held out only if there are none.

    A run that overlaps one of those tasks in any turn, or a held-out conversation, is left out.
    """
    held = {split: _good(_runs(sources, split), sizes[split]) for split in ("test", "dev")}
    runs = _runs(sources, "trajectories")
    first = list(islice(runs, _PART))
    holds_out = not (tasks or held["test"] or held["dev"]) and bool(first)
    if holds_out and len(_good(first, _FEWEST)) < _FEWEST:
        _log.warning("Nothing is measured: that needs tasks, or %d good conversations.", _FEWEST)
        holds_out = False
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        stream = chain(first, runs)
        with TableWriter(Path(draft.name), SCHEMA) as table:
            while part := list(islice(stream, _PART)):
                homes = [_split_of(run, shares) if holds_out else "" for run in part]
                for split in held:
                    own = (run for run, home in zip(part, homes, strict=True) if home == split)
                    held[split] = _good([*held[split], *own], sizes[split])
                rows = [_row(run) for run, home in zip(part, homes, strict=True) if not home]
                table.add(pl.DataFrame(rows, schema=SCHEMA))
        count, duplicates = _copy_unseen(Path(draft.name), path, tasks, [*chain(*held.values())])
    decisions = {
        split: list(islice(chain.from_iterable(map(decisions_of, own)), sizes[split]))
        for split, own in held.items()
    }
    return Imported(count, decisions, duplicates)


def _runs(sources: Mapping[str, Source], use: str) -> Iterator[LoggedRun]:
    for name, source in sources.items():
        if source.use == use and (use == "trajectories" or source.kind == "decision"):
            for run in read_logs(source):
                yield run._replace(problem=replace(run.problem, id=f"{name}/{run.problem.id}"))


def _good(runs: Iterable[LoggedRun], most: int) -> list[LoggedRun]:
    return sorted((run for run in runs if run.is_good and run.conversation), key=place_of)[:most]


def _split_of(run: LoggedRun, shares: HeldOut) -> str:
    """The two shares lie at opposite ends, so a change to one leaves the other as it is."""
    if not (run.is_good and run.conversation):
        return ""
    place = place_of(run)
    return "test" if place < shares.test else "dev" if place >= 1 - shares.dev else ""


def _row(run: LoggedRun) -> dict[str, Any]:
    """`generate` fills in the tools, and a conversation's blocks, from the workspace's tools."""
    return run.problem.row | {
        "difficulty": "",
        "outcome": IMPORTED if run.is_good else LOW_REWARD,
        "response": "".join(map(str, run.blocks[-1:])),
        "blocks": [block._asdict() for block in run.blocks],
        "tools": [],
        "system": run.system,
        "conversation": run.conversation and json.dumps(vars(run.conversation)),
        **dict.fromkeys(COUNTS, 0),
    }


def _copy_unseen(
    draft: Path, path: Path, tasks: Sequence[Task], held: Sequence[LoggedRun]
) -> tuple[int, list[Duplicate]]:
    """Conversations are compared whole, since many of them begin with the same words."""
    tested, duplicates = marks_of(tasks if count_rows(draft) else ()), []
    talks = marks(Question(r.problem.id, r.conversation.user_words) for r in held if r.conversation)
    with TableWriter(path, SCHEMA) as table:
        for part in read_parts(draft):
            turns, wholes = list[Question](), list[Question]()
            for id_, question, blocks, stored in part[
                "id", "question", "blocks", "conversation"
            ].rows():
                own = Conversation.of(stored) if stored else None
                later = own.as_blocks([])[1] if own else [Block(**block) for block in blocks]
                turns += turns_of(id_, question, later)
                wholes.append(Question(id_, own.user_words if own else question))
            same = overlaps(marks(turns), tested) if tasks else {}
            same |= overlaps(marks(wholes), talks) if held else {}
            left_out = pl.col("id").is_in(list(same))
            duplicates += [
                Duplicate(i, same[i], q) for i, q in part.filter(left_out)["id", "question"].rows()
            ]
            table.add(part.filter(~left_out))
    return table.rows, duplicates
