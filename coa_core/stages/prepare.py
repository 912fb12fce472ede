"""Tasks to disjoint splits, and passages to a search index."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import polars as pl
from pydantic import Field, PositiveInt, model_validator

from coa_core.data.files.corpus import read_passages
from coa_core.data.files.sources import FileSource, HubSource
from coa_core.data.files.tasks import read_tasks
from coa_core.data.options import shuffle_options
from coa_core.data.splits import Duplicate, deal
from coa_core.data.stored_tasks import write_problems, write_tasks
from coa_core.data.world import build_world
from coa_core.errors import UserError
from coa_core.settings import Settings
from coa_core.stages.shared import paths
from coa_core.stages.shared.tracking import Run
from coa_core.tools.search import build_index
from coa_core.types import Passage, Task, derive_seed

log = logging.getLogger(__name__)


class Splits(Settings):
    # Test comes first, so that it stays the same when the other sizes change.
    test: PositiveInt
    dev: PositiveInt
    sft: PositiveInt
    rl: PositiveInt
    comas: PositiveInt


class Data(Settings):
    splits: Splits
    files: dict[str, FileSource] = Field(default={})
    hub: dict[str, HubSource] = Field(default={})

    @property
    def sources(self) -> dict[str, FileSource | HubSource]:
        return {**self.files, **self.hub}

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if twice := self.files.keys() & self.hub.keys():
            raise ValueError(f"{sorted(twice)} is in both files and hub; rename one")
        if odd := [name for name in self.sources if not name.replace("-", "_").isidentifier()]:
            raise ValueError(f"name sources with letters, digits, - and _, unlike {odd[0]!r}")
        if self.sources and all(source.use != "train" for source in self.sources.values()):
            raise ValueError("no source has `use: train`; add one, or remove all for the world")
        return self


class Params(Settings):
    seed: int
    data: Data


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    sizes, sources = params.data.splits.model_dump(), params.data.sources
    duplicates: list[Duplicate] = []
    passages: Iterable[Passage]
    if sources:
        train, test = (_tasks(params, use) for use in ("train", "test"))
        splits, duplicates = deal(train, test, sizes, params.seed)
        passages = chain.from_iterable(map(read_passages, sources.values()))
    else:
        splits, passages = build_world(params.seed, sizes)

    for name, tasks in splits.items():
        (write_problems if name == "comas" else write_tasks)(tasks, paths.split(name))
    schema = dict.fromkeys(Duplicate._fields, pl.String)
    tracker.table("duplicates", pl.DataFrame(duplicates, schema=schema, orient="row"))
    if duplicates:
        where = paths.table("prepare", "duplicates")
        log.warning("%d duplicate training questions are left out: see %s", len(duplicates), where)
    return {
        "tasks": {name: len(tasks) for name, tasks in splits.items()},
        "duplicates": len(duplicates),
        "passages": _index(passages),
    }


def _tasks(params: Params, use: str) -> list[Task]:
    tasks = []
    for name, source in params.data.sources.items():
        for task in read_tasks(source) if source.use == use else ():
            if task.kind != "code" and not any(task.answers):
                raise UserError(f"data source {name}: task {task.id} has no answer to grade by.")
            named = replace(task, id=f"{name}/{task.id}")
            tasks.append(shuffle_options(named, derive_seed(params.seed, named.id)))
    return tasks


def _index(passages: Iterable[Passage]) -> int:
    """With no passages, later stages offer no local search."""
    paths.INDEX.mkdir(parents=True, exist_ok=True)
    stream = iter(passages)
    first = next(stream, None)
    if first is None:
        (paths.INDEX / "empty").touch()  # DVC would not restore an empty folder
        return 0
    return build_index(chain([first], stream), paths.INDEX)
