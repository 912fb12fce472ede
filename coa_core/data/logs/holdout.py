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
from coa_core.data.overlap import Question, conversation_marks, marks, overlaps, turns_of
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
    """`tasks` are the other test and dev tasks. Logs are held out only if there are none."""
    held = {split: _good(_runs(sources, split), sizes[split]) for split in ("test", "dev")}
    runs, good = _runs(sources, "trajectories"), 0
    holds_out = not (tasks or held["test"] or held["dev"])
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        with TableWriter(Path(draft.name), SCHEMA) as table:
            while part := list(islice(runs, _PART)):
                good += len(_good(part, _PART))
                homes = [_split_of(run, shares) if holds_out else "" for run in part]
                if holds_out and good < _FEWEST and len(part) < _PART and not any(held.values()):
                    _log.warning("Nothing is measured: that needs tasks, or %d good logs.", _FEWEST)
                    homes = [""] * len(part)
                for split in held:
                    own = (run for run, home in zip(part, homes, strict=True) if home == split)
                    held[split] = _good([*held[split], *own], sizes[split])
                rows = [_row(run) for run, home in zip(part, homes, strict=True) if not home]
                table.add(pl.DataFrame(rows, schema=SCHEMA))
        talks = {_marks(run.conversation)[-1]: run.problem.id for run in chain(*held.values())}
        count, duplicates, begun = _copy_unseen(Path(draft.name), path, tasks, talks)
    decisions = {}
    for split, own_runs in held.items():
        unseen = (run for run in own_runs if _marks(run.conversation)[-1] not in begun)
        decisions[split] = list(
            islice(chain.from_iterable(map(decisions_of, unseen)), sizes[split])
        )
    if holds_out and good >= _FEWEST and not decisions["test"]:
        _log.warning("No log fell into test. Raise data.held_out.test, or name a finer `group`.")
    return Imported(count, decisions, duplicates)


def _marks(conversation: Conversation | None) -> list[str]:
    return conversation_marks(conversation) if conversation else [""]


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
    draft: Path, path: Path, tasks: Sequence[Task], held: Mapping[str, str]
) -> tuple[int, list[Duplicate], set[str]]:
    """Leaves out a run that has one of the tasks in any turn, or that repeats a held-out one.

    `held` has the id of each held-out conversation by its mark. One that a kept run only begins
    with is returned and not scored, since a short one could take many runs out of training.
    """
    tested, duplicates, begun = marks_of(tasks if count_rows(draft) else ()), [], set()
    with TableWriter(path, SCHEMA) as table:
        for part in read_parts(draft):
            turns, same = list[Question](), dict[str, str]()
            for row in part.iter_rows(named=True):
                own = Conversation.of(row["conversation"]) if row["conversation"] else None
                later = own.as_blocks([])[1] if own else [Block(**b) for b in row["blocks"]]
                turns += turns_of(row["id"], row["question"], later)
                *earlier, whole = _marks(own)
                if row["outcome"] == IMPORTED and whole in held:
                    same[row["id"]] = held[whole]
                elif row["outcome"] == IMPORTED:
                    begun |= held.keys() & earlier
            same |= overlaps(marks(turns), tested) if tasks else {}
            left_out = pl.col("id").is_in(list(same))
            pairs = part.filter(left_out)["id", "question"].rows()
            duplicates += [Duplicate(id_, same[id_], question) for id_, question in pairs]
            table.add(part.filter(~left_out))
    return table.rows, duplicates, begun
