import re
from collections import Counter
from dataclasses import replace

import polars as pl
import pytest

from coa_core.data.options import shuffle_options
from coa_core.data.splits import Assignment, deal, fingerprint
from coa_core.data.tables import load_problems, load_tasks, write_problems, write_tasks
from coa_core.data.world import MAX_TASKS, build_world
from coa_core.system.errors import UserError
from coa_core.types import Task

SIZES = {"test": 60, "dev": 20, "sft": 120}


@pytest.fixture(scope="module")
def world():
    return build_world(0, SIZES)


def test_splits_have_one_mix_and_no_common_start(world):
    splits, pages = world
    mixes = [Counter((t.domain, t.difficulty) for t in tasks) for tasks in splits.values()]
    shares = [{key: count / mix.total() for key, count in mix.items()} for mix in mixes]
    assert shares[0] == shares[1] == shares[2]
    lookups = [t for tasks in splits.values() for t in tasks if t.domain == "lookup"]
    starts = [max((p.title for p in pages if p.title in t.question), key=len) for t in lookups]
    assert len(set(starts)) == len(starts) == 100


def test_a_seed_fixes_the_world_and_training_sizes_leave_the_test_alone(world):
    assert build_world(0, SIZES | {"sft": 7})[0]["test"] == world[0]["test"]
    assert build_world(0, SIZES | {"sft": 7})[0]["sft"] == world[0]["sft"][:7]
    assert build_world(1, SIZES)[0]["test"] != world[0]["test"]


def test_reworded_tasks_share_no_wording_with_training_and_leave_the_other_splits_alone(world):
    splits, _ = build_world(0, SIZES | {"reworded": 60})
    reworded = splits.pop("reworded")
    assert splits == world[0]

    def openings(tasks):
        return {re.sub(r"\d+", "0", task.question)[:30] for task in tasks}

    assert not openings(reworded) & openings(build_world(0, {"sft": 2000})[0]["sft"])
    assert [(t.domain, t.difficulty) for t in reworded] == [
        (t.domain, t.difficulty) for t in splits["test"]
    ]


def test_the_largest_world_can_be_made_and_a_larger_one_is_refused():
    assert len(build_world(0, {"sft": MAX_TASKS})[0]["sft"]) == MAX_TASKS
    with pytest.raises(UserError, match=r"data\.splits asks for"):
        build_world(0, {"sft": MAX_TASKS + 1})


def test_code_tasks_pass_their_reference_and_fail_a_constant(world):
    tasks = [task for task in world[0]["sft"] if task.kind == "code"]
    assert len(tasks) == 24
    for task in tasks:
        exec(f"{task.answers[0]}\n{task.tests.checks}", {})
        with pytest.raises(AssertionError):
            exec(f"{task.tests.entry_point} = lambda _: 0\n{task.tests.checks}", {})


def test_tasks_survive_storage_and_the_comas_file_has_no_answers(world, tmp_path):
    tasks, path = world[0]["dev"], tmp_path / "split.parquet"
    write_tasks(tasks, path)
    assert load_tasks(path) == tasks
    write_problems(tasks, path)
    assert load_problems(path) == [task.problem for task in tasks]
    assert pl.read_parquet(path).columns == ["id", "question", "kind", "domain"]


def test_a_table_of_another_format_is_refused(tmp_path):
    pl.DataFrame({"id": ["1"]}).write_parquet(tmp_path / "t", metadata={"coa_format": "99"})
    with pytest.raises(UserError, match="has format 99"):
        load_tasks(tmp_path / "t")


def tasks_of(*questions, prefix="train"):
    return [Task(f"{prefix}{n}", q, ("a",), "text", "lookup") for n, q in enumerate(questions)]


def test_questions_repeated_from_test_or_within_training_are_left_out():
    train = tasks_of("who is  Ola", "2+3?", "2-3?", "2+3?")
    splits, duplicates, _ = deal(
        train, tasks_of("Who is Ola?", prefix="test"), {"test": 5, "sft": 5}, 0
    )
    assert [(d.id, d.same_as) for d in duplicates] == [("train0", "test0"), ("train3", "train1")]
    assert {task.question for task in splits["sft"]} == {"2+3?", "2-3?"}


def test_few_tasks_are_shared_out_in_proportion_with_test_held_out_and_domains_mixed():
    train = [replace(t, domain=f"d{n % 2}") for n, t in enumerate(tasks_of(*map(str, range(21))))]
    splits, *_ = deal(train, [], {"test": 60, "dev": 20, "sft": 120}, 0)
    assert {name: len(tasks) for name, tasks in splits.items()} == {"test": 6, "dev": 2, "sft": 13}
    assert len({task.id for tasks in splits.values() for task in tasks}) == 21
    assert Counter(task.domain for task in splits["test"]) == {"d0": 3, "d1": 3}
    with pytest.raises(UserError, match="at least 3 training tasks"):
        deal(train[:2], [], SIZES, 0)


FILE_SIZES = {"test": 200, "dev": 50, "sft": 100, "rl": 100}


def file_of(questions):
    """As the reader gives a file that has no ids."""
    return [
        Task(f"mine/{row}", f"Who is {n}?", ("a",), "text", f"d{n % 3}")
        for row, n in enumerate(questions)
    ]


def places(splits):
    return {task.question: (name, task.id) for name, tasks in splits.items() for task in tasks}


def test_the_order_of_a_files_rows_changes_no_split_id_or_order():
    forward, backward = (
        deal(file_of(n), [], FILE_SIZES, 0) for n in (range(999), range(998, -1, -1))
    )
    assert forward.splits == backward.splits != deal(file_of(range(999)), [], FILE_SIZES, 1).splits
    first = forward.splits["test"][0]
    assert file_of(range(999))[int(forward.source_ids[first.id][5:])].question == first.question


@pytest.mark.parametrize("rows", [400, 2000])  # too few tasks for the sizes, and plenty
def test_a_new_first_row_leaves_nearly_every_task_where_it_was(rows):
    before = places(deal(file_of(range(rows)), [], FILE_SIZES, 0).splits)
    for new in range(rows, rows + 10):
        after = places(deal(file_of([new, *range(rows)]), [], FILE_SIZES, 0).splits)
        assert len(before.items() - after.items()) <= 6


@pytest.mark.parametrize("more", [150, 100_000])  # the second is more than there are
def test_a_larger_split_keeps_its_tasks_and_leaves_test_and_dev_alone(more):
    small, large = (deal(file_of(range(999)), [], FILE_SIZES | {"sft": n}, 0) for n in (100, more))
    assert set(small.splits["sft"]) < set(large.splits["sft"])
    assert [small.splits[n] for n in ("test", "dev")] == [large.splits[n] for n in ("test", "dev")]


def test_a_pinned_task_keeps_its_split_id_and_order_and_never_reaches_another_split():
    old = file_of(range(6))
    pinned = [
        Assignment("test" if n < 4 else "sft", old[n].id, fingerprint(old[n])) for n in range(6)
    ]
    splits, *_ = deal(file_of([7, 8, *range(6)]), [], {"test": 3, "sft": 5}, 0, pinned)
    assert (splits["test"], splits["sft"][:2]) == (old[:3], old[4:])
    assert {task.question for task in splits["sft"][2:]} == {"Who is 7?", "Who is 8?"}


def test_pinned_splits_that_were_scaled_down_in_other_proportions_stay_whole():
    old = file_of(range(20))
    pinned = [Assignment("sft" if n else "test", old[n].id, fingerprint(old[n])) for n in range(20)]
    assert deal(old, [], {"test": 50, "sft": 950}, 0, pinned).splits == {
        "test": old[:1],
        "sft": old[1:],
    }


def test_a_choice_task_has_one_fingerprint_however_its_options_are_shuffled():
    options = ("1", "12", "red")
    task = Task("t", "Pick 1.\nA. 1\nB. 12\nC. red", ("A",), "choice", "d", options=options)
    shuffled = {shuffle_options(task, seed) for seed in range(9)}
    assert len(shuffled) > 1 and set(map(fingerprint, shuffled)) == {fingerprint(task)}


def test_test_files_alone_leave_the_other_splits_empty_and_a_repeat_counts_once():
    splits, *_ = deal([], file_of([1, 1, 2]), FILE_SIZES, 0)
    assert [len({task.id for task in tasks}) for tasks in splits.values()] == [2, 0, 0, 0]


def grouped(name, count, size):
    return [
        Task(f"{name}/q{n}", f"{name} {n}?", ("a",), "text", "", group=f"g{n // size}")
        for n in range(count)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_group_stays_in_one_split(seed):
    sizes = {"test": 20, "dev": 10, "sft": 30, "rl": 31}
    splits = deal(grouped("train", 100, 3), [], sizes, seed).splits
    homes = {(task.group, name) for name, tasks in splits.items() for task in tasks}
    assert len(homes) == len({group for group, _ in homes})
    assert all(size - 3 < len(splits[name]) <= size for name, size in sizes.items())


def test_a_dev_source_is_dev_and_its_groups_reach_no_training():
    sizes, test = {"test": 9, "dev": 9, "sft": 20}, grouped("test", 2, 2)
    splits, left_out, _ = deal(grouped("train", 10, 2), test, sizes, 0, dev=grouped("dev", 4, 2))
    assert sorted(task.id for task in splits["dev"]) == ["dev/q2", "dev/q3"]
    assert sorted(task.id for task in splits["sft"]) == [f"train/q{n}" for n in range(4, 10)]
    assert len(left_out) == 6


def test_groups_too_large_for_a_split_are_refused():
    with pytest.raises(UserError, match="smallest group that is left has 50"):
        deal(grouped("train", 100, 50), [], {"test": 10, "dev": 10, "sft": 80}, 0)
