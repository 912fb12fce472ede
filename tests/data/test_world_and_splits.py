from collections import Counter
from dataclasses import replace

import polars as pl
import pytest

from coa_core.data.splits import deal
from coa_core.data.stored_tasks import load_problems, load_tasks, write_problems, write_tasks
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
    assert build_world(1, SIZES)[0]["test"] != world[0]["test"]


def test_the_largest_world_can_be_made_and_a_larger_one_is_refused():
    assert len(build_world(0, {"sft": MAX_TASKS})[0]["sft"]) == MAX_TASKS
    with pytest.raises(UserError, match=r"data\.splits asks for"):
        build_world(0, {"sft": MAX_TASKS + 1})


def test_code_tasks_pass_their_reference_and_fail_a_constant(world):
    for task in (task for task in world[0]["sft"] if task.kind == "code"):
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
    splits, duplicates = deal(
        train, tasks_of("Who is Ola?", prefix="test"), {"test": 5, "sft": 5}, 0
    )
    assert [(d.id, d.same_as) for d in duplicates] == [("train0", "test0"), ("train3", "train1")]
    assert {task.question for task in splits["sft"]} == {"2+3?", "2-3?"}


def test_few_tasks_are_shared_out_in_proportion_with_test_held_out_and_domains_mixed():
    train = [replace(t, domain=f"d{n % 2}") for n, t in enumerate(tasks_of(*map(str, range(21))))]
    splits, _ = deal(train, [], {"test": 60, "dev": 20, "sft": 120}, 0)
    assert {name: len(tasks) for name, tasks in splits.items()} == {"test": 6, "dev": 2, "sft": 13}
    assert len({task.id for tasks in splits.values() for task in tasks}) == 21
    assert Counter(task.domain for task in splits["test"]) == {"d0": 3, "d1": 3}
    with pytest.raises(UserError, match="at least 3 training tasks"):
        deal(train[:2], [], SIZES, 0)
