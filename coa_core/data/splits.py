"""Deals the user's tasks into disjoint splits, by their content and never by their row order."""

import hashlib
import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from coa_core.data.overlap import Question, marks, overlaps
from coa_core.system.errors import UserError
from coa_core.types import Task, derive_seed

_log = logging.getLogger(__name__)
_HELD_OUT = ("test", "dev")
_HELD_OUT_SHARE = 0.4  # When tasks are too few, test and dev may take this share first.
_ROW_NUMBER = re.compile(r"\d+|.*#\d+")  # the reader tells equal ids apart by "#" and the row
_FILE_NAME = re.compile(r"(.+?\.(?:jsonl?|ndjson|parquet|[ct]sv|xlsx|txt)(?:\.gz)?)/", re.I)


class Duplicate(NamedTuple):
    id: str
    same_as: str
    question: str


class Assignment(NamedTuple):
    """A task's place in a split. `id` is its id there, from which its seeds are derived."""

    split: str
    id: str
    fingerprint: str


class SplitResult(NamedTuple):
    splits: dict[str, list[Task]]
    duplicates: list[Duplicate]
    source_ids: dict[str, str]  # maps a task's id in its split to its id in its source


def deal(
    train: Sequence[Task],
    test: Sequence[Task],
    sizes: Mapping[str, int],
    seed: int,
    pinned: Sequence[Assignment] = (),
    dev: Sequence[Task] = (),
) -> SplitResult:
    """Deals tasks into splits. A training question that overlaps a test or dev row, or shares its
    group, is left out. Dev gives way to test likewise, and a repeated row counts once.

    With no test or dev tasks, they are held out of the training ones. Sizes are upper limits. A
    pinned task keeps its id and its order, and is given to no other split.
    """
    fresh, duplicates = without_duplicates(train, [*test, *dev])
    test, repeated = without_duplicates(test)
    dev, also_in_test = without_duplicates(dev, test)
    duplicates, given = repeated + also_in_test + duplicates, {"test": test, "dev": dev}
    pools = [(tasks, {name: sizes[name]}) for name, tasks in given.items() if tasks]
    wanted = {name: size for name, size in sizes.items() if not given.get(name)}
    pools.append((fresh, _fit(wanted, len(fresh)) if train else dict.fromkeys(wanted, 0)))

    dealt, found = SplitResult({}, duplicates, {}), 0
    taken = {place.id for place in pinned}
    for tasks, counts in pools:
        free = _by_fingerprint(tasks)
        kept: dict[str, list[tuple[str, Task]]] = {name: [] for name in sizes}
        for place in pinned:
            if (tasks is fresh or place.split in counts) and free.get(place.fingerprint):
                kept[place.split].append((place.id, free[place.fingerprint].pop(0)))
                found += 1
        left = {(mark, n): task for mark, same in free.items() for n, task in enumerate(same)}
        held = {task.group for own in kept.values() for _, task in own} - {""}
        left = {key: task for key, task in left.items() if task.group not in held}
        last = next((name for name, count in reversed(counts.items()) if count), None)
        for name, count in counts.items():
            chosen = kept[name][: sizes[name]]
            lacking = max(0, count - len(chosen))
            drawn = _draw(left, lacking, seed, name, whole_groups=name != last)
            for key in _stratified(
                drawn, seed, name
            ):  # so that tasks left out do not affect the order
                chosen.append((_new_id(drawn[key], key[0], taken), drawn[key]))
            dealt.splits[name] = [replace(task, id=id_) for id_, task in chosen]
            dealt.source_ids.update((id_, task.id) for id_, task in chosen)
    if missing := len(pinned) - found:
        _log.warning("%d tasks with a pinned split are gone, or now read differently.", missing)
    return dealt


def deal_unlabelled(
    questions: Sequence[Task], train: Sequence[Task], held_out: Sequence[Task], seed: int
) -> tuple[list[Task], list[Duplicate]]:
    """Shuffles the questions by seed, and drops any that has an answer elsewhere."""
    fresh, duplicates = without_duplicates(questions, held_out, train if questions else ())
    marked = {
        (mark, n): t for mark, same in _by_fingerprint(fresh).items() for n, t in enumerate(same)
    }
    taken: set[str] = set()
    keys = _stratified(marked, seed, "unlabelled")
    return [
        replace(marked[key], id=_new_id(marked[key], key[0], taken)) for key in keys
    ], duplicates


def fingerprint(task: Task) -> str:
    """Hashes the question's wording and its options in any order. Pinned splits store this."""
    options, question = sorted(task.options, key=lambda text: (-len(text), text)), task.question
    for option in options:
        question = question.replace(option, "")
    wording = re.sub(r"\s+", "", unicodedata.normalize("NFKC", question).casefold()).rstrip("?.")
    content = "\0".join([wording, *options])
    return hashlib.blake2b(content.encode(errors="replace"), digest_size=8).hexdigest()


def marks_of(tasks: Iterable[Task]) -> pl.DataFrame:
    return marks(Question.of(task.problem) for task in tasks)


def apart_from(
    tasks: Sequence[Task], held_out: Sequence[Task]
) -> tuple[list[Task], list[Duplicate]]:
    """Separates out the tasks that overlap a held-out task or share its group."""
    same = overlaps(marks_of(tasks), marks_of(held_out)) if tasks and held_out else {}
    groups = {task.group: task.id for task in held_out if task.group}
    same = {task.id: groups[task.group] for task in tasks if task.group in groups} | same
    duplicates = [Duplicate(t.id, same[t.id], t.question) for t in tasks if t.id in same]
    return [task for task in tasks if task.id not in same], duplicates


def without_duplicates(
    tasks: Sequence[Task], held_out: Sequence[Task] = (), earlier: Sequence[Task] = ()
) -> tuple[list[Task], list[Duplicate]]:
    """Does what `apart_from` does, and also drops repeats among `tasks` or of `earlier`."""
    tasks, duplicates = apart_from(tasks, held_out)
    seen, fresh = {Question.of(task.problem).identity: task.id for task in earlier}, []
    for task in tasks:
        if (first := seen.setdefault(Question.of(task.problem).identity, task.id)) == task.id:
            fresh.append(task)
        else:
            duplicates.append(Duplicate(task.id, first, task.question))
    return fresh, duplicates


def _draw(
    left: dict[tuple[str, int], Task], count: int, seed: int, split: str, whole_groups: bool
) -> dict[tuple[str, int], Task]:
    """Takes at most `count` tasks out of `left`, and leaves a later split no part of a group."""
    groups: dict[object, list[tuple[str, int]]] = {}
    for key in _stratified(left, seed, split):
        groups.setdefault((whole_groups and left[key].group) or key, []).append(key)
    keys: list[tuple[str, int]] = []
    for group in groups.values():
        keys += group if len(keys) + len(group) <= count else ()
    if count and groups and not keys:
        raise UserError(
            f"{split} is to have {count} tasks, but the smallest group that is left has "
            f"{min(map(len, groups.values()))}. Raise data.splits.{split}, add tasks, or name a "
            "column with more values in `group`."
        )
    return {key: left.pop(key) for key in keys}


def _by_fingerprint(tasks: Sequence[Task]) -> dict[str, list[Task]]:
    found: dict[str, list[Task]] = {}
    for task in tasks:
        found.setdefault(fingerprint(task), []).append(task)
    return found


def _stratified(
    tasks: Mapping[tuple[str, int], Task], seed: int, split: str
) -> list[tuple[str, int]]:
    """Orders the keys so that every stretch has about the overall mix of domain and difficulty.

    Each split ranks by a hash of its own, so a task that one gives up does not shift the others.
    """
    strata: dict[tuple[str, str], list[tuple[str, int]]] = {}
    ranked = sorted(tasks, key=lambda key: (derive_seed(seed, split, key), key))
    for key in ranked:
        strata.setdefault((tasks[key].domain, tasks[key].difficulty), []).append(key)
    places = {key: (n + 0.5) / len(keys) for keys in strata.values() for n, key in enumerate(keys)}
    return sorted(ranked, key=places.__getitem__)


def _new_id(task: Task, mark: str, taken: set[str]) -> str:
    """Returns an unused id. The fingerprint replaces a row number, which an insert shifts."""
    source, slash, own = task.id.partition("/")
    if file := _FILE_NAME.match(own):  # the task came from a folder
        source, own = f"{source}/{file[1]}", own[file.end() :]
    id_ = f"{source}/{mark}" if slash and _ROW_NUMBER.fullmatch(own) else task.id
    while id_ in taken:
        id_ += "+"
    taken.add(id_)
    return id_


def _fit(wanted: Mapping[str, int], available: int) -> dict[str, int]:
    """Shrinks the sizes to fit. A huge training size cannot squeeze out test and dev."""
    total, needed = sum(wanted.values()), sum(size > 0 for size in wanted.values())
    if total <= available:
        return dict(wanted)
    if available < needed:
        raise UserError(
            f"data.splits needs at least {needed} training tasks, one a split, but the sources "
            f"with `use: train` have {available} that are not duplicates. Add some in data.files."
        )
    sizes = _scaled(wanted, available)
    held_out = {name: size for name, size in wanted.items() if name in _HELD_OUT}
    training = {name: size for name, size in wanted.items() if name not in _HELD_OUT}
    room = min(
        sum(held_out.values()),
        int(_HELD_OUT_SHARE * available),
        available - sum(size > 0 for size in training.values()),
    )
    if room > sum(sizes[name] for name in held_out):
        sizes |= _scaled(held_out, room) | _scaled(training, available - room)
    dealt = ", ".join(f"{size:,} {name}" for name, size in sizes.items() if size)
    _log.warning("Only %d training tasks: they are dealt into %s.", available, dealt)
    return sizes


def _scaled(wanted: Mapping[str, int], available: int) -> dict[str, int]:
    """Scales sizes down in proportion, with at least one task for each split that wants any."""
    total, needed = sum(wanted.values()), sum(size > 0 for size in wanted.values())
    if total <= available:
        return dict(wanted)
    spare = available - needed
    sizes = {
        name: size and 1 + spare * (size - 1) // (total - needed) for name, size in wanted.items()
    }
    sizes[max(wanted, key=wanted.__getitem__)] += available - sum(sizes.values())
    return sizes
