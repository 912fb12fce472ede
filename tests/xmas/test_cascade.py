import json
import sqlite3
from functools import partial

import numpy as np
import pytest

from coa_core.graders.examples import examples_in
from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings
from coa_core.sql.catalogue import Catalogue, SqlSettings, setup_for
from coa_core.system.errors import UserError
from coa_core.tools.sql import Databases
from coa_core.types import Problem, Reply, Task
from coa_core.xmas.cascade import Evidence, Move, cascade, with_second_try
from coa_core.xmas.checker import Check, Checker
from coa_core.xmas.fitting import Recording, options, within
from coa_core.xmas.recording import cascades
from coa_core.xmas.saved_team import SavedTeam, program_of
from coa_core.xmas.team import Checked, TeamSolver
from tests.tiny import ScriptedChat

PROBLEM = Problem("1", "Q?", "text", "")
ROUTES = {"bias": [0.1, 0], "words": {"tax": [-1, 1]}}


def saved_by_0_3(folder, program, options):
    team = {"format": 1, "program": program, "options": options, "roles": {"all": {}}}
    team |= {"members": ["a", "b"], "xmas": {"pool": {"a": "x", "b": "y"}}}
    (path := folder / "team.json").write_text(json.dumps(team))
    return SavedTeam.read(path)


@pytest.mark.parametrize(
    ("program", "options", "a", "b", "answer", "calls"),
    [
        ("cascade", {"cheap": ["a", "a"], "dear": "b"}, "xx", "y", "x", 2),
        ("cascade", {"cheap": ["a", "a"], "dear": "b"}, "xz", "y", "y", 3),
        ("most_consistent", {"members": ["a", "b"]}, "xxx", "yyy", "x", 3),
        ("most_consistent", {"members": ["a", "b"]}, "xxz", "yyy", "y", 6),
        ("most_consistent", {"members": ["a", "b"]}, "xzx", "yyz", "x", 6),
        ("early_vote", {"member": "a"}, "xx", "", "x", 2),
        ("early_vote", {"member": "a"}, "xzz", "", "z", 3),
        ("early_vote", {"member": "a"}, "uvwxx", "", "x", 5),
        ("router", {"members": ["a", "b"], "weights": ROUTES}, "x", "y", "y", 1),
    ],
)
async def test_a_selector_of_format_1_decides_as_it_did(
    tmp_path, program, options, a, b, answer, calls
):
    team = saved_by_0_3(tmp_path, program, options)
    pool = {
        name: ScriptedChat(*(f"<answer>{n}1</answer>" for n in said))
        for name, said in (("a", a), ("b", b))
    }
    domain, kind = team.route("Which tax?", "all", None)
    run, problem = program_of(team.program, team.options), Problem("1", "Q?", kind, domain)
    attempt = await TeamSolver(9, 0.5, 0).together(run, {}, problem, pool)
    assert (attempt.response, attempt.usage.calls) == (f"<answer>{answer}1</answer>", calls)


def test_a_saved_selector_without_its_options_is_refused(tmp_path):
    with pytest.raises(UserError, match="options do not fit"):
        saved_by_0_3(tmp_path, "router", {})


@pytest.mark.parametrize(
    ("first", "second", "answer", "told"),
    [
        ("SELECT name FROM pet", None, "SELECT name FROM pet", None),
        ("SELECT nmae FROM pet", "SELECT name FROM pet", "SELECT name FROM pet", "no such column"),
        ("SELECT 1 FROM pet WHERE 0", "SELECT x", "SELECT 1 FROM pet WHERE 0", "No rows."),
    ],
)
async def test_a_second_try_sees_the_schema_the_failed_query_and_its_error(
    tmp_path, first, second, answer, told
):
    with sqlite3.connect(file := tmp_path / "pets.sqlite") as database:
        database.executescript("CREATE TABLE pet(name); INSERT INTO pet VALUES ('Rex')")
    settings = SqlSettings(databases=file)
    checker = Checker(Databases(Catalogue(settings), settings, [], 1000))
    model = ScriptedChat(*(f"```sql\n{query}\n```\nHowever." for query in (first, second) if query))
    program = partial(cascade, plans={"all": with_second_try("m")})
    problem = Problem("1", "Who?", "sql", "sql", setup_for(""))
    solver = TeamSolver(9, 0.5, 0, checker=checker)
    attempt = await solver.together(program, {}, problem, {"m": model})
    assert answer in attempt.response and attempt.member == "m"
    assert len(model.requests) == (2 if second else 1) and "pet(name)" in model.requests[-1]
    assert not told or (told in model.requests[1] and first in model.requests[1])
    assert "However" not in model.requests[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "question",
    [
        "Double it.\nassert double(2) == 4\nUse that name.",
        'def double(n):\n    """\n    >>> double(2)\n    4\n    """',
        'def double(n):\n    """For example, double(2) ==> 4.\n    """',
        'def double(n):\n    """\n    double(2.0) ➞ 4.0000001\n    """',
    ],
)
async def test_a_program_is_run_on_the_examples_of_its_question(question):
    check = partial(Checker(sandbox=Sandbox(SandboxSettings())), Problem("1", question, "code", ""))
    replies = (
        Reply(f"```py\ndef double(n):\n    return {n} * n\n```", 0, 0, False) for n in (2, 3)
    )
    right, wrong = [await check(reply) for reply in replies]
    assert (right.passed, wrong.passed) == (True, False)
    assert "gives 6" in wrong.feedback and "should give 4" in wrong.feedback


@pytest.mark.parametrize("question", ["def f(n):\n  'Call f(n) twice.'", "f(open('x')) == 1", ""])
def test_only_literal_examples_count(question):
    assert examples_in(question) is None


def recorded(signal, tasks=400, seed=0):
    """Each member is right on 60%, by luck of its own, and the first costs a tenth. The evidence
    named `signal` shows when the first is wrong."""
    right = np.random.default_rng(seed).random((tasks, 2)) < 0.6
    answers = [
        [
            Checked(
                "a",
                Check(bool(ok) if signal == "check" else None),
                (-0.1 if ok else -3) if signal == "logprob" else None,
            ),
            Checked("b", Check(None), None),
        ]
        for ok in right[:, 0]
    ]
    moves = [Move(member="cheap"), Move(member="dear")]
    evidence = Evidence.of(moves, answers, [[None, None]] * tasks)
    ids, cost = list(map(str, range(tasks))), np.tile([1.0, 10.0], (tasks, 1))
    return Recording(ids, moves, evidence, right, cost, 1.0)


@pytest.mark.parametrize("signal", ["check", "logprob"])
def test_any_evidence_that_tells_is_found_and_the_budget_is_kept(signal):
    found = {"all": list(options(recorded(signal), np.arange(400), 4))}
    best = max(found["all"], key=lambda option: (round(option.accuracy, 6), -option.cost))
    assert (best.accuracy, best.cost) == (pytest.approx(0.84, abs=0.04), pytest.approx(5, abs=0.7))
    members = [[s.member for s in within(most, found, {"all": 1})["all"].steps] for most in (6, 4)]
    assert members == [["cheap", "dear"], ["cheap"]]


def test_no_cascade_is_named_for_a_budget_that_it_exceeds():
    recording = recorded("check", tasks=60)
    tasks = [Task(id_, "", (), "text", "") for id_ in recording.ids]
    names = [name for name, _ in cascades({"all": recording}, tasks, 1.5, 2)]
    assert names[0] == "cascade_same_cost"


def test_a_dev_task_is_answered_by_a_cascade_that_was_fitted_without_its_group():
    recording = recorded("logprob", tasks=60)
    tasks = [Task(id_, "", (), "text", "", group=str(int(id_) // 2)) for id_ in recording.ids]

    def unseen():
        return list(cascades({"all": recording}, tasks, 12.0, 2))[-1][1].unseen

    before = unseen()
    recording.right[:2] ^= True
    after = unseen()
    assert after["0"] == after["1"] == before["0"] and after != before
