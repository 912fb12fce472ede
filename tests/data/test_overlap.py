"""No source trains on a test or dev question, however it is written."""

import json
from contextlib import chdir
from pathlib import Path

import pytest

from coa_core.data.overlap import Question, marks, overlaps
from coa_core.data.tables import load_tasks, read_table
from coa_core.runtime.checkpoints import record_training, unseen_by
from coa_core.sql.catalogue import setup_for
from coa_core.system.errors import UserError
from coa_core.types import Problem, Setup, Task
from tests.tiny_pipeline import make_workspace, run_here

ASKED = "What's the name of Korby's oldest mill?"
SUM = "Ada has 3 crates. She buys 12 more. Each holds 4 jars. How many jars are there?"
SCHEMA = "\n".join(f"CREATE TABLE t{n} (id int, name text);" for n in range(40))


def overlap(a, b):
    found = [bool(overlaps(marks([x]), marks([y]))) for x, y in ((a, b), (b, a))]
    assert found[0] == found[1]
    return found[0]


@pytest.mark.parametrize("question", [ASKED, SUM])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda q: q.replace("'", "’").upper(),
        lambda q: q[:-1] + "!",
        lambda q: q[:-1].replace(" ", "\n", 2),
        "Question 7: {}".format,
        "Hi! Quick one, {} Thanks.".format,
        'Please answer this: "{}"'.format,
        "**{}**".format,
        f"{{}}\n\n{SCHEMA}".format,
        f"{SCHEMA}\n\n{{}}".format,
        f"{SCHEMA}\nQ: {{}}\n{SCHEMA}".format,
        "<question>{}</question> Be brief.".format,
    ],
)
def test_a_question_is_found_in_any_wrapping(question, wrap):
    assert overlap(Question("a", question), Question("b", wrap(question)))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (SUM, SUM.replace("12", "13")),
        (SUM, SUM.replace("Ada", "Ivo")),
        ("Who founded Orlan?", "Who founded Orlan Mills?"),
        ("Who is the mayor of Paris?", "Who is the mayor of Paris, Texas?"),
        ("york is in which state", "new york is in which state"),
        ("What is 2 + 3?", "What is 2 + 3 + 4?"),
        ("What is 2 + 3?", "What is 2 - 3?"),
        ("Is 1.5 more than 2?", "Is 15 more than 2?"),
        ("Sort 1, 2, 3", "Sort 1, 2, 3, 4"),
        ("What is 5! + 1?", "What is 5 + 1?"),
        ("Differentiate f'(x) at 0.", "Differentiate f(x) at 0."),
        ("Which is prime?\nA. 4\nB. 5", "Which is prime?\nA. 4\nB. 7"),
        (f"{SCHEMA}\nHow many rows has t1?", f"{SCHEMA}\nHow many rows has t2?"),
    ],
)
def test_another_number_or_name_makes_another_question(one, other):
    assert not overlap(Question("a", one), Question("b", other))


def test_the_order_and_labels_of_options_do_not_count():
    one, other = "Which is prime?\nA. four\nB. five", "Which is prime?\n(A) Five\n(B) four."
    assert overlap(Question("a", one), Question("b", other))


def test_a_database_or_state_counts_where_both_have_one_and_an_id_never():
    def asked(kind, setup):
        return Question.of(Problem("1", ASKED, kind, "any", setup))

    def state(**row):
        return asked("state", Setup(json.dumps(row | {"question": ASKED}), True))

    assert not overlap(asked("sql", setup_for("a")), asked("sql", setup_for("b")))
    assert overlap(asked("sql", setup_for("a")), asked("text", None))
    assert overlap(state(id=1, order=7), state(order=7, id=2))
    assert not overlap(state(id=1, order=7), state(id=1, order=8))


def prepared(folder, model, sources, **sizes):
    files = {}
    for name, (use, rows) in sources.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        files[name] = {"path": f"{name}.jsonl", "use": use}
    splits = {"test": 1, "dev": 1, "sft": 9, "rl": 0, "comas": 0} | sizes
    make_workspace(folder, model, {"data.files": files, "data.splits": splits})
    run_here(folder, "prepare")
    with chdir(folder):
        tasks = {name: load_tasks(Path(f"artifacts/prepare/{name}.parquet")) for name in splits}
        left_out = read_table(Path("artifacts/prepare/duplicates.parquet"))["id"].to_list()
        return tasks, sorted(left_out), read_table(Path("artifacts/prepare/imported.parquet"))


def log(*turns):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": text} for n, text in enumerate(turns)]}


def test_every_source_is_kept_from_every_test_row(tmp_path, tiny):
    asked = [f"Who built mill number {n} in Korby?" for n in range(4)]
    rows = [{"question": question, "answer": "Ada"} for question in asked]
    others = [{"question": f"Who runs farm {n}?", "answer": "Ivo"} for n in range(3)]
    logs = [
        log(f"{asked[1]}\n{SCHEMA}", "Ada"),
        log("Hello", "Hi", asked[2], "Ada"),
        log("A?", "B"),
    ]
    tasks, left_out, imported = prepared(
        tmp_path,
        tiny(),
        {
            "test": ("test", rows + rows[:1]),
            "train": ("train", [{"question": f"Tell me: {asked[0]}", "answer": "Ada"}, *others]),
            "bare": ("unlabelled", [{"question": f"Q: {asked[3]} Be brief."}]),
            "logs": ("trajectories", logs),
        },
    )
    assert left_out == ["bare/0", "logs/0", "logs/1", "test/4", "train/0"]
    assert imported["question"].to_list() == ["A?"]
    assert all("farm" in task.question for task in tasks["sft"] + tasks["dev"])


def test_tasks_that_are_held_out_of_training_have_no_copy_left_in_it(tmp_path, tiny):
    forms = ("Who built mill {}?", "Be brief. Who built mill {}?")
    rows = [{"question": form.format(n), "answer": "Ada"} for n in range(9) for form in forms]
    tasks, _, _ = prepared(tmp_path, tiny(), {"train": ("train", rows)}, test=3, dev=2, sft=13)
    mills = [{task.question[-2] for task in tasks[name]} for name in ("test", "dev", "sft")]
    assert all(mills) and sum(map(len, mills)) == len(set().union(*mills))


def test_logs_alone_bring_no_built_in_tasks(tmp_path, tiny):
    tasks, _, imported = prepared(tmp_path, tiny(), {"logs": ("trajectories", [log("A?", "B")])})
    assert len(imported) == 1 and not any(tasks.values())


def test_a_model_remembers_what_its_start_was_trained_on_without_the_text(tmp_path, caplog):
    first, second = tmp_path / "first", tmp_path / "second"
    record_training(first, "org/base", [Question("a", f"{ASKED}\n{SCHEMA}")])
    record_training(second, str(first), [Question("b", SUM)])
    tasks = [Task(str(n), q, ("1",), "text", "any") for n, q in enumerate((ASKED, SUM, "New?"))]
    assert unseen_by([str(first)], tasks) == tasks[1:]
    assert unseen_by([str(second)], tasks) == tasks[2:] and "2 of the 3" in caplog.text
    assert read_table(second / "trained_on.parquet").columns == ["key", "context", "whole"]
    with pytest.raises(UserError, match="all 2 tasks"):
        unseen_by([str(second)], tasks[:2])
