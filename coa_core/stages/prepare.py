"""Tasks to disjoint splits, and passages to a search index."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import polars as pl
from pydantic import BeforeValidator, NonNegativeInt, PositiveInt, model_validator

from coa_core.data.files.tasks import read_tasks
from coa_core.data.logs.holdout import HeldOut, import_logs
from coa_core.data.made import deal_made
from coa_core.data.options import shuffle_options
from coa_core.data.splits import Duplicate, apart_from, deal, deal_unlabelled
from coa_core.data.tables import load_tasks, write_problems, write_tasks
from coa_core.data.world import REWORDED, build_world
from coa_core.runtime import paths
from coa_core.runtime.corpus import KEY, Sources, write_index
from coa_core.runtime.fingerprint import UserFiles
from coa_core.runtime.pinned_splits import PINNED, read_pinned
from coa_core.runtime.run import StageRun
from coa_core.sql.catalogue import NO_DATABASES, Catalogue, DatabaseSettings
from coa_core.system.digests import digest, digest_of
from coa_core.system.errors import UserError
from coa_core.system.settings import Settings, result_settings
from coa_core.types import Passage, Task, derive_seed

log = logging.getLogger(__name__)


class Splits(Settings):
    # Test comes first, so that it stays the same when the other sizes change.
    test: PositiveInt = 500
    """The number of tasks for the final scores. With your files, each size is an upper limit."""
    dev: PositiveInt = 200
    """The number of tasks for validation, the CoMAS audit and the X-MAS grid."""
    sft: NonNegativeInt = 1000
    """The number of tasks that the teacher solves for the student to imitate."""
    rl: NonNegativeInt = 1000
    """The number of tasks that RL trains on."""
    comas: NonNegativeInt = 400
    """The number of questions that the CoMAS agents discuss. Unlabelled ones are taken first."""
    unlabelled: NonNegativeInt = 1000
    """The number of unlabelled questions that the teacher tries, beside the sft tasks."""
    reworded: NonNegativeInt = 0
    """The built-in world makes this many further test tasks, in wordings that no other split has.
    Trained models are scored on them apart."""


class Data(Sources, extra="forbid"):
    splits: Splits = Splits()
    held_out: HeldOut = HeldOut()

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if twice := self.files.keys() & self.hub.keys():
            raise ValueError(f"{sorted(twice)} is in both files and hub; rename one")
        if any(
            s.kind == "decision" and s.use not in ("test", "dev") for s in self.sources.values()
        ):
            raise ValueError(
                "only a test or dev source has kind decision; train on `use: trajectories`"
            )
        if odd := [name for name in self.sources if not name.replace("-", "_").isidentifier()]:
            raise ValueError(
                f"name sources with letters, digits, - and _, and no digit first, unlike {odd[0]!r}"
            )
        return self


class Tools(Settings, extra="ignore"):
    environment: Annotated[bool, BeforeValidator(bool)] = False  # whether there is one
    sql: DatabaseSettings | None = None


class Made(Settings, extra="ignore"):
    tasks: Annotated[bool, BeforeValidator(bool)] = False  # whether any are made


class Params(Settings):
    seed: int = 0
    data: Data
    tools: Tools
    synthesize: Made

    reads: ClassVar = (PINNED,)

    @property
    def is_built_in(self) -> bool:
        """Returns whether the tasks and passages are those of the built-in world."""
        return not (self.data.sources or self.synthesize.tasks)


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    sizes, sources = params.data.splits.model_dump(), params.data.sources
    corpus_key = _corpus_key(params)
    duplicates: list[Duplicate] = []
    source_ids: dict[str, str] = {}
    held_out: list[Task] = []
    for_teacher = sizes.pop("unlabelled")
    if not params.is_built_in or not sizes[REWORDED]:
        del sizes[REWORDED]
        write_tasks([], paths.split(REWORDED))
    if not params.is_built_in:
        uses = ("train", "dev", "test", "unlabelled")
        train, dev, test, bare = (_tasks(params, use) for use in uses)
        bare, repeated = deal_unlabelled(bare, train, [*dev, *test], params.seed)
        discussed = bare[: (most := sizes["comas"])]
        sizes["comas"] -= len(discussed)
        splits, duplicates, source_ids = deal(train, test, sizes, params.seed, read_pinned(), dev)
        splits["comas"] += discussed
        splits["sft"] += bare[::-1][:for_teacher]  # so that the two share as few as they can
        duplicates += repeated + _keep_apart(splits, drawn={"test": not test, "dev": not dev})
        held_out = [*test, *dev, *splits["test"], *splits["dev"]]
        if params.synthesize.tasks:
            made = load_tasks(paths.MADE)
            duplicates += deal_made(made, splits, sizes | {"comas": most}, held_out, params.seed)
            held_out += [*splits["test"], *splits["dev"]]
        passages = _passages(params)
    else:
        splits, passages = build_world(params.seed, _world_sizes(params.data.splits))

    logs = import_logs(
        sources, held_out, params.data.held_out, sizes, paths.table("prepare", "imported")
    )
    duplicates += logs.duplicates
    for name, decisions in logs.decisions.items():
        splits[name] += decisions
    for name, tasks in splits.items():  # only now, since duplicates are told by their wording
        shuffled = [shuffle_options(task, derive_seed(params.seed, task.id)) for task in tasks]
        write_tasks(shuffled, paths.split("comas_gold" if name == "comas" else name))
    gold = paths.split("comas_gold")
    write_problems(load_tasks(gold), paths.split("comas"), digest_of(gold))
    dealt = {task.id for tasks in splits.values() for task in tasks}
    source_ids = {id_: own for id_, own in source_ids.items() if id_ in dealt}
    ids = {"id": list(source_ids), "source_id": list(source_ids.values())}
    tracker.table("source_ids", pl.DataFrame(ids, schema=dict.fromkeys(ids, pl.String)))
    schema = dict.fromkeys(Duplicate._fields, pl.String)
    tracker.table("duplicates", pl.DataFrame(duplicates, schema=schema, orient="row"))
    if duplicates:
        where = paths.table("prepare", "duplicates")
        sources_of = Counter(each.id.partition("/")[0] for each in duplicates)
        log.warning(
            "%d duplicate questions are left out (%s), since they repeat a row or overlap a test "
            "or dev question: see %s",
            *(len(duplicates), ", ".join(f"{n} of {s}" for s, n in sources_of.items()), where),
        )
    if not (any(splits.values()) or logs.rows):
        log.warning("There are no tasks. To make them from your data, set synthesize.tasks.")
    return {
        "tasks": {name: len(tasks) for name, tasks in splits.items()},
        "duplicates": len(duplicates),
        "imported": logs.rows,
        "passages": write_index(passages, paths.INDEX, corpus_key),
    }


def _tasks(params: Params, use: str) -> list[Task]:
    tasks, databases = [], Catalogue(params.tools.sql) if params.tools.sql else None
    for name, source in params.data.sources.items():
        if source.use != use or source.kind == "decision":
            continue
        for task in read_tasks(
            source, for_environment=params.tools.environment, databases=databases
        ):
            if task.kind == "sql" and not databases:
                raise UserError(f"data source {name}: {NO_DATABASES} in tools.sql.databases.")
            if use != "unlabelled" and not task.labelled:
                raise UserError(f"data source {name}: task {task.id} has no answer to grade by.")
            tasks.append(replace(task, id=f"{name}/{task.id}"))
    return tasks


def _keep_apart(splits: dict[str, list[Task]], drawn: Mapping[str, bool]) -> list[Duplicate]:
    """Where test or dev was drawn from the training rows, the later splits give way to it."""
    duplicates, names = [], list(splits)
    for held in (name for name in ("test", "dev") if drawn[name]):
        for name in (name for name in names if name not in ("test", held)):
            splits[name], found = apart_from(splits[name], splits[held])
            duplicates += found
    return duplicates


def current_index(params: Params) -> Path:
    """The index of the documents as they are now. After an edit it is built in the cache, so that
    a command neither searches old passages nor changes a stage's outputs."""
    if not all(source.path.exists() for source in params.data.files.values()):
        return paths.INDEX  # The model has been deployed without its data.
    key = _corpus_key(params)
    own = paths.cache() / "index" / key
    for folder in (paths.INDEX, own):
        if (folder / KEY).is_file() and (folder / KEY).read_text() == key:
            return folder
    shutil.rmtree(own.parent, ignore_errors=True)
    write_index(_passages(params), own, key)
    return own


def _corpus_key(params: Params) -> str:
    if params.is_built_in:
        return digest([params.seed, result_settings(params.data)]).hex()[:20]
    own = params.data.without_logs
    return digest([result_settings(own), UserFiles(own).digests()]).hex()[:20]


def _passages(params: Params) -> Iterable[Passage]:
    if params.is_built_in:
        return build_world(params.seed, _world_sizes(params.data.splits))[1]
    return params.data.passages()


def _world_sizes(splits: Splits) -> dict[str, int]:
    return splits.model_dump(
        exclude={"unlabelled"} if splits.reworded else {"unlabelled", REWORDED}
    )
