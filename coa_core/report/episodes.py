"""Samples the run's episodes for the viewer, within a fixed size however large the run is."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from coa_core.rollouts.tags import SUPPLIED
from coa_core.types import derive_seed

_TRAINED = ("comas", "rl", "sft")
_MAX_BYTES = 6_000_000  # bytes of the page
_PER_STAGE = 300
_BLOCK_CHARS, _BLOCKS = 1500, 60
_PART = re.compile(r"<([A-Za-z][A-Za-z0-9_.-]{0,63})>(.*?)(?:</\1>|\Z)", re.S)


@dataclass(frozen=True)
class EpisodeSample:
    episodes: list[dict[str, Any]]
    total: int


def sample(tables: Mapping[str, Iterable[pl.DataFrame]]) -> EpisodeSample:
    """Takes each stage's tasks with the lowest hashes, so that stages show the same tasks.

    A table with a `model` column counts as one stage for each model.
    """
    stages: dict[str, list[dict[str, Any]]] = {}
    total = 0
    for name, parts in tables.items():
        for part in parts:
            total += len(part)
            for row in part.iter_rows(named=True):
                stages.setdefault(stage := row.get("model") or name, []).append(
                    _episode(stage, row)
                )
            for episodes in stages.values():
                episodes.sort(key=lambda episode: derive_seed(episode["id"]))
                del episodes[_PER_STAGE:]
    kept, left = [], _MAX_BYTES
    for place in range(_PER_STAGE):
        layer = [episodes[place] for episodes in stages.values() if place < len(episodes)]
        if (left := left - _bytes(layer)) < 0:
            break
        kept += layer
    order = [*_TRAINED, *stages]  # The viewer opens on the first.
    return EpisodeSample(sorted(kept, key=lambda episode: order.index(episode["stage"])), total)


def blocks_of(row: Mapping[str, Any]) -> Iterator[tuple[str, str, bool]]:
    """Yields (tag, text, trained). Where there is a loss mask, it decides `trained`."""
    for block in () if row.get("pieces") else row.get("blocks") or ():
        yield block["tag"], block["text"], block["tag"] not in SUPPLIED
    untagged = row.get("transcript") or row.get("response")  # a team's, or an outage's cause
    if untagged and not row.get("blocks") and not row.get("pieces"):
        yield "", untagged, False
    for piece in row.get("pieces") or ():
        parts = iter(_PART.split(piece["text"]))
        for loose in parts:
            if loose.strip():
                yield "", loose.strip(), piece["trained"]
            if (tag := next(parts, None)) is not None:
                yield tag, next(parts).strip(), piece["trained"]


def _bytes(value: object) -> int:
    """Returns the value's size as Jinja's `tojson` writes it."""
    text = json.dumps(value)
    return len(text) + 5 * sum(map(text.count, "<>&'"))


def _episode(stage: str, row: Mapping[str, Any]) -> dict[str, Any]:
    blocks = [[tag, _cut(text), trained] for tag, text, trained in blocks_of(row)]
    notes = {key: row.get(key) for key in ("reward", "reason", "weight", "step", "moment")}
    return {
        "stage": stage,
        **{key: _cut(row[key]) for key in ("id", "question", "domain", "outcome")},
        "blocks": blocks[:_BLOCKS]
        + [["", "[more blocks are left out]", False]] * (len(blocks) > _BLOCKS),
        "notes": {key: value for key, value in notes.items() if value is not None},
    }


def _cut(text: str) -> str:
    return text if len(text) <= _BLOCK_CHARS else f"{text[:_BLOCK_CHARS]} […]"
