"""Small Python functions to write, with hidden tests."""

import random

from coa_core.types import CodeTests, Task

# (argument, what it returns, the expression that does so)
_SIMPLE = [
    ("n", "n times {k}, plus {j}", "n * {k} + {j}"),
    ("n", "the remainder of n + {j} divided by {k}", "(n + {j}) % {k}"),
    ("n", "the square of n, minus {big}", "n * n - {big}"),
    ("n", "the larger of n and {big}", "max(n, {big})"),
    ("xs", "the sum of the list xs, plus {big}", "sum(xs) + {big}"),
    ("xs", "the length of the list xs, times {big}", "len(xs) * {big}"),
    ("xs", "a list with {big} added to each number in xs", "[x + {big} for x in xs]"),
]
_SELECTIONS = [
    ("greater than {big}", "x > {big}"),
    ("less than {big}", "x < {big}"),
    ("divisible by {k}", "x % {k} == 0"),
]
_SUMMARIES = [
    ("a list of the numbers in xs that are {which}", "[x for x in xs if {test}]"),
    ("the sum of the numbers in xs that are {which}", "sum(x for x in xs if {test})"),
    ("how many numbers in xs are {which}", "sum(1 for x in xs if {test})"),
    ("the squares of the numbers in xs that are {which}", "[x * x for x in xs if {test}]"),
]
_NAMES = ("solve", "compute", "process", "convert", "measure", "apply", "pick", "score")


def function_task(chance: random.Random, level: int, reworded: bool = False) -> Task:
    if level == 1:
        argument, goal, body = chance.choice(_SIMPLE)
    else:
        (which, test), (goal, body) = chance.choice(_SELECTIONS), chance.choice(_SUMMARIES)
        argument, goal, body = "xs", goal.format(which=which), body.format(test=test)
    k, j, big = chance.randrange(3, 100), chance.randrange(2, 100), chance.randrange(20, 1000)
    goal, body = (text.format(k=k, j=j, big=big) for text in (goal, body))

    numbers = [0, 1, k, 3 * k, big - 1, big, big + 1, 2000, *chance.sample(range(1000), 4)]
    lists = [numbers, [], *(chance.choices(numbers, k=size) for size in (1, 4, 7))]
    name = chance.choice(_NAMES)
    checks = "\n".join(  # `body` comes from the tables above, never from a model or a user
        f"assert {name}({value}) == {eval(body, {argument: value})}"
        for value in (numbers if argument == "n" else lists)
    )
    question = f"Write a Python function {name}({argument}) that returns {goal}."
    if reworded:
        question = f"I need {goal}. Implement that in Python, as {name}({argument})."
    solution = f"def {name}({argument}):\n    return {body}"
    return Task(body, question, (solution,), "code", "code", tests=CodeTests(checks, name))
