"""Nothing in a task file is left behind or retyped in silence."""

import datetime
import json

import openpyxl
import pytest

from coa_core.data.files import limits
from coa_core.data.files.sources import FileSource
from coa_core.data.files.tasks import read_tasks
from coa_core.data.tables import load_tasks, write_tasks
from coa_core.system.errors import UserError


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "tasks"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return read_tasks(FileSource(path=path, use="test", **options))

    return read


def asking(*answers):
    return [{"question": f"Question {n}?", "answer": a} for n, a in enumerate(answers)]


@pytest.mark.parametrize(
    "odd", ["$3k$", "2n", "12 km", "11 (plums)", "3,5", "１２", "4:20", "π", "$2$, $3$", "x^2+1"]
)
def test_a_formula_or_a_unit_is_mathematics(read, odd):
    assert [task.kind for task in read(asking("3.5", odd))] == ["math", "math"]


@pytest.mark.parametrize("odd", ["n/a", "#DIV/0!", "Vesk", "10.0.0.1"])
def test_an_odd_row_is_text_alone_and_is_named(read, caplog, odd):
    tasks = read(asking("3.5", odd, r"-\frac{2}{5}"))
    assert [task.kind for task in tasks] == ["math", "text", "math"]
    assert {task.domain for task in tasks} == {"math"}
    assert f"graded as text: 1. The first is {odd!r}" in caplog.text


def test_a_year_among_names_is_text_but_latex_never_is(read):
    tasks = read(asking("1887", "Ada Venn", "Vesk", "4 May 1901", r"\frac{1}{2}"))
    assert [task.kind for task in tasks] == ["text"] * 4 + ["math"]


@pytest.mark.parametrize(
    "fields",
    [
        {"Body": "Ada built it."},
        {"context": "Ada built it."},
        {"context": ["Ada built it."]},
        {"context": "", "story": "Ada built it."},
    ],
)
def test_the_passage_comes_before_the_question(read, caplog, fields):
    (task,) = read([{**fields, "Question": "Who?", "Answer": "Ada"}])
    assert task.question == "Ada built it.\n\nWho?"
    assert not caplog.text


def test_a_passage_can_be_named_or_left_out(read):
    row = {"context": "Ada built it.", "notes": "It is old.", "question": "Who?", "answer": "Ada"}
    assert read([row], columns={"context": "notes"})[0].question == "It is old.\n\nWho?"
    assert read([row], columns={"context": ""})[0].question == "Who?"
    assert read([row | {"context": [["Mill", ["Ada built it."]]]}])[0].question == "Who?"


@pytest.mark.parametrize(
    ("names", "answer"),
    [
        ("option1,option2,option3", "B"),
        ("Choice 1,Choice 2,Choice 3", "2"),
        ("Option A,Option B,Option C", "Option B"),
        ("answer_a,answer_b,answer_c", "Korby"),
    ],
)
def test_option_columns(read, names, answer):
    (task,) = read(f"question,{names},answer\nWhich?,Vesk,Korby,Orlan,{answer}\n")
    assert (task.question, task.answers) == ("Which?\n(A) Vesk\n(B) Korby\n(C) Orlan", ("B",))


def test_an_option_number_that_is_another_options_text_is_refused(read):
    with pytest.raises(UserError, match="both the number of an option and the text of another"):
        read("question,option1,option2,answer\nHow many?,2,1,1\n")


@pytest.mark.parametrize(("key", "letter"), [("1", "A"), ("3", "C")])
def test_an_arc_key_is_a_label(read, key, letter):
    texts, labels = ["2", "4", "6", "1"], list("1234")
    listed = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    rows = [
        {"question": "Legs?", "choices": {"text": texts, "label": labels}, "answerKey": key},
        {"question": {"stem": "Legs?", "choices": listed}, "answerKey": key},
    ]
    assert [task.answers for task in read(rows)] == [(letter,)] * 2


def test_squad_and_triviaqa_as_they_are_published(read):
    qas = [{"id": n, "question": "Which river?", "answers": [{"text": "Aune"}]} for n in "ab"]
    paragraph = {"context": "The Aune flows.", "qas": qas}
    squad = read({"version": "1.1", "data": [{"title": "Korby", "paragraphs": [paragraph]}]})
    assert [(task.id, task.question, task.answers) for task in squad] == [
        (name, "The Aune flows.\n\nWhich river?", ("Aune",)) for name in "ab"
    ]
    row = {"QuestionId": "t", "Question": "Who?", "Answer": {"Value": "Ivo", "Aliases": ["I. M."]}}
    (task,) = read({"Data": [row], "Version": 1.0})
    assert (task.id, task.kind, task.answers) == ("t", "text", ("Ivo", "I. M."))


CALLS = {"fn_name": "twice", "inputs": [[2], [5]], "outputs": [[4], [10]]}


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Double n.", "reward_model": {"ground_truth": json.dumps(CALLS)}},
        {"question": "Double n.", "input_output": json.dumps(CALLS)},
        {"question": "Double n.", "entry_point": "twice", "inputs": [[2]], "outputs": [4]},
    ],
)
def test_tests_given_as_a_function_and_its_arguments(read, row):
    (task,) = read([row])
    assert task.kind == "code" and "`twice`" in task.question
    exec(f"def twice(n): return 2 * n\n{task.tests.checks}", {})
    with pytest.raises(AssertionError):
        exec(f"def twice(n): return 3 * n\n{task.tests.checks}", {})


def test_the_reading_is_explained(read, capsys, caplog):
    read("ID,Body,Question,Answer,Type\n1,Ola has 4.,How many?,4,sum\n")
    assert capsys.readouterr().err.splitlines()[1:] == [
        "  used: 'ID', 'Body' (context), 'Question', 'Answer'",
        "  ignored: 'Type'",
        "  math: 1, since most answers are numbers or formulas",
    ]
    assert not caplog.text


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("question,answer,premise\nTrue?,yes,It rains.\n", "'premise' is ignored, but looks like"),
        ("question,answer,x\nWho?,Ada,The mill was built by Ada Venn.\n", "'x' is ignored, but"),
        ("question,answer\nOne?,1\nTwo?,2\nTotal,3\n", "line 4 is a row of totals"),
    ],
)
def test_what_may_be_misread_is_warned_of(read, caplog, content, warning):
    read(content)
    assert warning in caplog.text


def test_the_decimal_mark_reaches_the_stored_split(read, tmp_path):
    tasks = read("question;answer\nOne?;3,5\nTwo?;1.250\n", decimal_mark=",")
    write_tasks(tasks, tmp_path / "test.parquet")
    stored = load_tasks(tmp_path / "test.parquet")
    assert [(*task.answers, task.decimal_mark) for task in stored] == [("3.5", ","), ("1250", ",")]


@pytest.mark.parametrize(
    ("value", "number_format", "answers"),
    [
        (10 / 3, "0.00", ("3.33", "3.33333333333333")),
        (2 / 3, "0%", ("67%", "66.66666666667%")),
        (1234.5, '#,##0 "kg"', ("1235", "1234.5")),
        (2.5, "0.00", ("2.5",)),
        (datetime.time(16, 20), "h:mm AM/PM", ("4:20 PM", "16:20:00")),
        (datetime.datetime(1901, 5, 4), "d mmmm yyyy", ("1901-05-04", "4 May 1901")),
    ],
)
def test_a_cell_counts_as_shown_and_as_stored(tmp_path, value, number_format, answers):
    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    book.active.append(["What?", value])
    book.active["B2"].number_format = number_format
    book.save(tmp_path / "t.xlsx")
    assert read_tasks(FileSource(path=tmp_path / "t.xlsx", use="test"))[0].answers == answers


@pytest.mark.parametrize("depth", [900, 100_000])
def test_a_deeply_nested_answer_gets_a_message(read, depth):
    with pytest.raises(UserError, match="nested too deeply"):
        read(f'{{"question": "q", "answer": {"[" * depth}"a"{"]" * depth}}}')


@pytest.mark.parametrize("shape", ["[{}]", '{{"version": 1, "data": [{}]}}'])
def test_json_larger_than_a_row_may_be_is_streamed(read, monkeypatch, shape):
    monkeypatch.setattr(limits, "ROW_CHARS", 150_000)
    rows = ",".join(f'{{"question": "{"é " * 500}{n}", "answer": 1.10}}' for n in range(400))
    tasks = read(shape.format(rows))
    assert [(t.question.split()[-1], *t.answers) for t in tasks] == [
        (str(n), "1.10") for n in range(400)
    ]
    with pytest.raises(UserError, match="row 401: invalid JSON"):
        read(shape.format(rows + ", {oops}"))
