import asyncio
import json
import string

import pytest

from coa_core.data.files.sources import FileSource
from coa_core.data.files.tasks import read_tasks
from coa_core.types import Task


def tasks_of(path, kind):
    tasks = [task for task in read_tasks(FileSource(path=path, use="test")) if task.kind == kind]
    assert tasks
    return tasks


async def misgraded(graders, cases):
    """Cases are (task, response, the right grade)."""
    grades = await asyncio.gather(*(graders(task, response) for task, response, _ in cases))
    return [
        (task.id, task.answers, response, grade.reason)
        for (task, response, correct), grade in zip(cases, grades, strict=True)
        if grade.correct is not correct
    ]


@pytest.mark.slow
async def test_math_grades_agree_with_the_gsm8k_labels(graders, test_data):
    cases = []
    for line in (test_data / "math/gsm8k_model_solutions_100.jsonl").read_bytes().splitlines():
        row = json.loads(line)
        question, gold = row.pop("question"), row.pop("ground_truth").rpartition("A: ")[2]
        task = Task("", question, (gold,), "math", "math")
        cases += [(task, model["solution"], model["is_correct"]) for model in row.values()]
    assert len(cases) == 400
    assert len(await misgraded(graders, cases)) <= 0.005 * len(cases)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["code/humaneval_60.jsonl", "xmas/HumanEval.json", "xmas/MBPP.json"]
)
async def test_reference_solutions_pass_and_empty_bodies_fail(graders, test_data, name):
    cases = []
    for task in tasks_of(test_data / name, "code"):
        empty = "    pass" if task.tests.stub else f"def {task.tests.entry_point}(*_): pass"
        cases += [(task, task.answers[0], True), (task, empty, False)]
    assert await misgraded(graders, cases) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "verl/math500_40.parquet",
        "xmas/AIME-2024.json",
        "xmas/GSM-Hard.json",
        "xmas/MATH-500.json",
        "xmas/SciBench.json",
    ],
)
async def test_math_golds_are_right_and_other_values_wrong(graders, test_data, name):
    cases = []
    for task in tasks_of(test_data / name, "math"):
        gold = task.answers[0]
        cases += [(task, rf"After 2 steps, $\boxed{{{gold}}}$.", True)]
        cases += [
            (task, f"The answer is ${gold}$.", True),
            (task, f"<answer>{gold}</answer>", True),
        ]
        cases += [(task, rf"\boxed{{{other}}}", False) for other in ("-98765.4", f"{gold}, 98765")]
    assert await misgraded(graders, cases) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["AQUA-RAT", "MMLU", "MMLU-Pro", "MedMCQA", "MedQA", "SciEval"])
async def test_only_the_gold_option_is_right(graders, test_data, name):
    cases = []
    for task in tasks_of(test_data / f"xmas/{name}.json", "choice"):
        options = dict(zip(string.ascii_uppercase, task.options, strict=False))
        for letter, text in options.items():
            correct = text == options[task.answers[0]]
            forms = [letter, f"({letter}) {text}", f"The answer is ({letter}) {text}"]
            forms += [text] if text.strip("().").upper() not in options else []
            cases += [(task, form, correct) for form in forms]
        cases.append((task, "\n".join(f"({x}) {text}" for x, text in options.items()), False))
    assert await misgraded(graders, cases) == []
