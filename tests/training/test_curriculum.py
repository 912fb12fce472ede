import json
from collections import Counter

from coa_core.sql.catalogue import setup_for
from coa_core.training.curriculum import Curriculum
from coa_core.types import Task

TASKS = [
    Task(f"{level}{number}", "?", ("x",), "text", "lookup", difficulty=level)
    for level in ("easy", "hard")
    for number in range(20)
]


def step(curriculum, count=10):
    visits = curriculum.draw(count)
    return visits, curriculum.learn([(task, task.difficulty == "easy") for task, _ in visits])


def test_without_focus_an_epoch_visits_every_task_once():
    curriculum = Curriculum(TASKS, 0, False)
    drawn = [task.id for _ in range(4) for task, _ in step(curriculum)[0]]
    assert sorted(drawn) == sorted(task.id for task in TASKS)


def test_focus_moves_to_what_fails_and_still_practises_the_rest():
    curriculum = Curriculum(TASKS, 0, True)
    steps = [Counter(task.difficulty for task, _ in step(curriculum, 40)[0]) for _ in range(8)]
    assert steps[0] == {"easy": 20, "hard": 20}
    assert all(counts.total() == 40 for counts in steps)
    assert 1 <= steps[-1]["easy"] <= 2


def test_a_resumed_curriculum_draws_what_the_first_would_have():
    first, second = Curriculum(TASKS, 3, True), Curriculum(TASKS, 3, True)
    for _ in range(5):
        step(first)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert step(second) == step(first)


def test_tasks_on_one_database_come_a_few_together_and_each_once_an_epoch():
    tasks = [Task(str(n), "?", (), "sql", "", setup=setup_for(str(n % 5))) for n in range(40)]
    drawn = [task for task, _ in Curriculum(tasks, 0, False).draw(40)]
    assert sorted(drawn, key=lambda task: int(task.id)) == tasks
    assert [len({t.setup for t in drawn[at : at + 4]}) for at in range(0, 40, 4)] == [1] * 10
    assert len({task.setup for task in drawn[:16]}) > 1
