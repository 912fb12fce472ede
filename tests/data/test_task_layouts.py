"""Invented rows in the layouts of public benchmarks, and real samples of them."""

import json
from collections import Counter

import polars as pl
import pytest

from coa_core.data.files.sources import FileSource
from coa_core.data.files.tasks import read_tasks
from coa_core.data.options import shuffle_options
from coa_core.system.errors import UserError

ABC = "Pick. Choose from the following options:\n(A) red\n(B) green\n(C) blue"
STUB = 'import math\n\n\ndef twice(x):\n    """Double x."""\n'
CHECK = "def check(candidate):\n    assert candidate(2) == 4\n"
TWICE = "def twice(x):\n    return 2 * x"


@pytest.fixture
def read(tmp_path):
    def read(*rows, **options):
        path = tmp_path / "tasks.json"
        path.write_text(json.dumps(rows))
        return read_tasks(FileSource(path=path, use="test", **options))

    return read


def xmas(source, gt, query="q", tag=(), **more):
    return {"query": query, "gt": gt, "tag": tag, "source": source, **more}


def verl(text, truth, source="mine"):
    prompt = [{"role": "system", "content": "Be good."}, {"role": "user", "content": text}]
    return {"data_source": source, "prompt": prompt, "reward_model": {"ground_truth": truth}}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"question": "q", "answer": "1901", "supporting_facts": []}, "text lookup 1901"),
        ({"question": "q", "answer": "a", "answer_aliases": ["b"]}, "text lookup a b"),
        ({"question": "q", "golden_answers": ["a", "b"]}, "text lookup a b"),
        ({"question": "q", "answers": "['a' 'b']"}, "text lookup a b"),
        ({"question": "q", "answer": {"value": "a", "aliases": ["b"]}}, "text lookup a b"),
        ({"Question": "q", "Final answer": "a", "Level": 2, "test": "mock"}, "text lookup a"),
        ({"question": "q", "answer": "7", "kind": "text"}, "text lookup 7"),
        ({"question": "q", "answer": "2 * 600\n#### 1,200"}, "math math 1200"),
        ({"problem": "q", "solution": r"\boxed{1}? $\boxed{\{x^{2}\}}$"}, r"math math \{x^{2}\}"),
        ({"problem": "q", "solution": r"So $\boxed 9$."}, "math math 9"),
        ({"question": "q", "options": ["A)x", "B)y"], "correct": "B"}, "choice general B"),
        ({"question": "q", "A": "x", "B": "y", "answer": "y"}, "choice general B"),
        (
            {"question": "q", "choices": [1, 2], "answer": 1, "subject": "anatomy"},
            "choice medicine B",
        ),
        (xmas("GSM-Hard", "2e-06"), "math math 0.000002"),
        (xmas("SciBench", " +5.4"), "math science 5.4"),
        (xmas("GPQA-Diamond", "(A) red", ABC), "choice science A"),
        (xmas("MedQA", "The correct answer is: (B) green", ABC), "choice medicine B"),
        (xmas("MMLU", "(C)", ABC, ["mmlu", "econometrics"]), "choice finance C"),
        (xmas("MMLU-Pro", "The answer is (C) blue", ABC, ["x", "law"]), "choice general C"),
        (xmas("AQUA-RAT", "A = 2 * B\nOption B is correct", ABC), "choice math B"),
        (xmas("AQUA-RAT", "The answer is A + B", ABC), "judged math The answer is A + B"),
        (xmas("SciKnowEval", "B", "q\nA. x\nB. y"), "choice science B"),
        (xmas("SciKnowEval", "Yes"), "text science Yes"),
        (
            xmas("SciKnowEval", "It binds to the ribosome"),
            "judged science It binds to the ribosome",
        ),
        (xmas("PubMedQA", "It does."), "judged medicine It does."),
        (xmas("FPB", "neutral"), "text finance neutral"),
        (xmas("FinQA", "14.5%"), "math finance 14.5%"),
        (xmas("FinanceBench", "$1,577.00"), "math finance 1577.00"),
        (xmas("FinanceBench", "No, it fell."), "judged finance No, it fell."),
        (verl("q", {"target": ["a", "b"]}), "text lookup a b"),
        (verl("q", '{"target": ["1901"]}', "nq"), "text lookup 1901"),
        (verl("q", '["a", "b"]'), "text lookup a b"),
        (verl("q", "[0, 1]", "MATH500"), "math math [0, 1]"),
    ],
)
def test_kind_domain_and_answers(read, row, expected):
    (task,) = read(row)
    assert " ".join((task.kind, task.domain, *task.answers)) == expected


@pytest.mark.parametrize(
    ("answers", "kind"),
    [(["12", "1,200", r"\frac{1}{2}"], "math"), (["12", "Vesk"], "text"), (["12", "007"], "text")],
)
def test_a_plain_table_is_math_only_if_most_answers_are(read, answers, kind):
    assert {task.kind for task in read(*({"question": "q", "answer": a} for a in answers))} == {
        kind
    }


def test_overrides_and_unique_ids(read):
    tasks = read(*[{"id": 7, "question": "q", "answer": "1"}] * 2, kind="judged", domain="law")
    assert [(t.id, t.kind, t.domain) for t in tasks] == [
        ("7", "judged", "law"),
        ("7#1", "judged", "law"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Reply as <answer> Vesk </answer>. Question: Who? Task: this\n",
        "Question: demo <answer>x</answer>\n\nTask:\nWho? Task: this",
        'Who? Task: this Let\'s think step by step and output the final answer after "####".',
    ],
)
def test_verl_instructions_are_removed(read, text):
    assert read(verl(text, "a"))[0].question == "Who? Task: this"


@pytest.mark.parametrize(
    ("question", "options"),
    [
        ("q\n\nA. x\nB. y\n\nAnswer:", ("x", "y")),
        ("Order:\nA. one\nB. two\nChoose from the options:\n(A) B,A\n(B) A,B", ("B,A", "A,B")),
        (
            "The options:\n(A) x\nmore\n\n(B) A. y\nB. z\nA. u\nB. v",
            ("x\nmore", "A. y\nB. z\nA. u\nB. v"),
        ),
    ],
)
def test_options_are_found_in_the_question(read, question, options):
    assert read(xmas("GPQA", "(A)", question))[0].options == options


@pytest.mark.parametrize(
    "row",
    [
        {
            "prompt": STUB,
            "canonical_solution": "    return 2 * x",
            "test": CHECK,
            "entry_point": "twice",
        },
        xmas(
            "HumanEval-Plus",
            "    return 2 * x",
            f"Write it.\n\n{STUB}",
            test=CHECK,
            entry_point="twice",
        ),
        {
            "text": "Double.",
            "code": TWICE,
            "test_list": ["assert twice(n) == 4"],
            "test_setup_code": "n = 2",
        },
        xmas("MBPP", TWICE, test_cases=["assert twice(2) == 4"]),
        xmas(
            "MBPP-Plus",
            TWICE,
            "assert abs(twice(1)) == 2",
            function_signature="abs",
            test_code="def assertion(out, exp, atol):\n    assert out == exp\n"
            "inputs = [[2]]\nresults = [4]\n",
        ),
    ],
)
def test_checks_pass_the_reference_and_fail_a_wrong_solution(read, row):
    (task,) = read(row)
    assert task.tests.stub == (STUB if "entry_point" in row else "")
    program = f"{task.tests.stub}{task.answers[0]}\n{task.tests.checks}"
    exec(program, {})
    with pytest.raises(AssertionError):
        exec(program.replace("2 * x", "3 * x"), {})


def test_verl_code(read):
    piped, called = read(
        verl("q", json.dumps({"stdin": ["[1]\n"], "expected_output": ["2\n"]})),
        verl("q", json.dumps({"test_code": CHECK, "entry_point": "Solution().twice"})),
    )
    assert (piped.tests.stdin, piped.tests.stdout) == (("[1]\n",), ("2\n",))
    assert called.tests.checks.endswith("check(Solution().twice)\n")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "q", "options": ["x", "y"], "answer": 1}, "answer_index"),
        ({"question": "q", "options": ["x", "y"], "answer_index": 2}, "not in 0 to 1"),
        (xmas("MMLU", "(D)", ABC), "one of the 3 options"),
        ({"question": "q", "test": "def test_it():\n    assert f()"}, "never run"),
        ({"question": "q", "test": CHECK}, "no `entry_point`"),
        ({"question": "q", "test": "assert f(1 == 2"}, "not Python"),
        (verl("q", '{"stdin": ["1"], "expected_output": []}'), "Pair them"),
        ({"problem": "q", "solution": "and then some " * 9}, "no final value"),
        ({"question": "q", "answer": "a", "answerable": False}, "unanswerable"),
    ],
)
def test_a_row_that_would_be_graded_wrongly_is_refused(read, row, message):
    with pytest.raises(UserError, match=f"row 1.*{message}"):
        read(row)


@pytest.mark.slow
def test_every_public_sample_loads_whole(test_data):
    kinds = {}
    for path in sorted(test_data.glob("*/*")):
        if "corpus" in path.name:
            continue
        tasks = read_tasks(FileSource(path=path, use="test"))
        if path.suffix == ".parquet":
            rows = pl.read_parquet(path)
        else:
            rows = (json.loads if path.suffix == ".json" else bytes.splitlines)(path.read_bytes())
        assert len({task.id for task in tasks}) == len(rows), path
        for task in tasks:
            assert "<answer>" not in task.question
            assert task.answers or task.tests
            assert task.tolerance == (0.05 if path.stem == "SciBench" else 0)
            assert sorted(shuffle_options(task, 0).options) == sorted(task.options)
        kinds[path.stem] = Counter(task.kind for task in tasks)
    assert {name: dict(count) for name, count in kinds.items() if len(count) > 1} == {
        "AQUA-RAT": {"choice": 38, "judged": 2},
        "SciEval": {"choice": 34, "text": 6},
    }
    assert kinds["gsm8k_train_1000"] == {"math": 1000}
    assert kinds["MMLU-Pro"] == {"choice": 40}


def chat(**said):
    return [{"role": role, "content": text} for role, text in said.items()]


GOLD = {"reward_model": {"ground_truth": "Aske"}}
FACT, WHERE = "The Tern sails from Aske.", "From where does it sail?"
DROP = {"number": "", "spans": ["Aske"], "date": {"day": "", "month": "", "year": ""}}


@pytest.mark.parametrize(
    "row",
    [
        GOLD | {"prompt": chat(system=FACT, user=WHERE)},
        GOLD | {"prompt": chat(user=f"{FACT}\n\n{WHERE}"), "extra_info": {"question": WHERE}},
        {
            "prompt": chat(system="You are a helpful assistant.", user=f"{FACT}\n\n{WHERE}"),
            "answer": "Aske",
        },
        {"messages": chat(system=FACT, user=WHERE), "answer": "Aske"},
        {"passage": FACT, "qa_pairs": [{"question": WHERE, "answer": DROP}]},
    ],
)
def test_a_passage_beside_the_question_is_kept_and_directions_are_not(read, row):
    (task,) = read(row)
    assert (task.question, task.answers) == (f"{FACT}\n\n{WHERE}", ("Aske",))


def test_aliases_may_be_written_out_in_a_string(read):
    row = {"question": "Trade?", "possible_answers": '["cooper", "barrel maker"]'}
    assert read(row, columns={"answer": "possible_answers"})[0].answers == (
        "cooper",
        "barrel maker",
    )


def test_a_gold_answer_that_only_stands_in_for_one_is_named(read, caplog):
    read(
        *({"problem": f"P{n}", "solution": "s", "answer": a} for n, a in enumerate(["4", "proof"]))
    )
    assert "no response can be right: 'proof'" in caplog.text
