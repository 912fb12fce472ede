"""Word problems whose numbers are too large to do without Python, and small functions to write."""

import random
from collections.abc import Callable

from coa_core.types import CodeTests, Task

# Each problem is (usual wording, other wording, solution), keyed by its number of operations.
# a and b have five digits with a > b, c has three and d two.
_PROBLEMS: dict[int, list[tuple[str, str, Callable[[int, int, int, int], int]]]] = {
    1: [
        (
            "A {place} packs {a} {things} a day. How many does it pack in {c} days?",
            "For {c} days, {a} {things} leave a {place} each day. Give the total.",
            lambda a, b, c, d: a * c,
        ),
        (
            "Each crate holds {c} {things}. How many {things} are in {b} crates?",
            "We fill {b} crates, and {c} {things} go into every one. Count the {things}.",
            lambda a, b, c, d: b * c,
        ),
        (
            "A {place} had {a} {things} and sold {b}. How many are left?",
            "Of its {a} {things}, a {place} has sold {b}. Work out the stock that remains.",
            lambda a, b, c, d: a - b,
        ),
        (
            "{who} counted {a} {things} in May and {b} in June. How many is that in all?",
            "May brought {who} {a} {things}, and June {b}. Add them up.",
            lambda a, b, c, d: a + b,
        ),
    ],
    2: [
        (
            "{who} buys {c} {things} at {b} coins each and pays {a} coins for delivery. "
            "What is the total cost?",
            "Delivery is {a} coins, on top of {c} {things} priced at {b} coins. What is the bill?",
            lambda a, b, c, d: c * b + a,
        ),
        (
            "A {place} makes {a} {things} a week for {d} weeks, then sells {b}. How many are left?",
            "After {d} weeks of making {a} {things} weekly, a {place} sells {b}. Give its stock.",
            lambda a, b, c, d: a * d - b,
        ),
        (
            "There are {d} trucks. Each carries {c} boxes of {b} {things}. "
            "How many {things} are there?",
            "A box takes {b} {things}, and a truck {c} boxes. Count the {things} on {d} trucks.",
            lambda a, b, c, d: d * c * b,
        ),
        (
            "{who} has {a} {things}, gives away {b} and then finds {c} more. "
            "How many does {who} have now?",
            "Out of {a} {things}, {who} loses {b}. Later {c} more turn up. Give the new count.",
            lambda a, b, c, d: a - b + c,
        ),
        (
            "A {place} has {a} red {things} and {b} blue ones. Each sells for {d} coins. "
            "How many coins do they bring?",
            "At {d} coins apiece, what are {a} red and {b} blue {things} worth together?",
            lambda a, b, c, d: (a + b) * d,
        ),
    ],
    3: [
        (
            "{who} sells {c} {things} at {a} coins each and {d} more at {b} coins each. "
            "How much does {who} earn?",
            "{c} {things} go for {a} coins apiece, and {d} others for {b} each. Give the takings.",
            lambda a, b, c, d: c * a + d * b,
        ),
        (
            "A {place} earns {a} coins a day and spends {b} a day. After {d} days it pays "
            "a tax of {c} coins. How much is left?",
            "A day brings {a} coins and costs {b}. What do {d} days leave, less {c} in tax?",
            lambda a, b, c, d: (a - b) * d - c,
        ),
        (
            "A {place} starts with {a} {things}, gets {d} loads of {c} each and ships {b}. "
            "How many remain?",
            "To a stock of {a} {things} come {d} loads of {c}, and {b} go out. Give the new stock.",
            lambda a, b, c, d: a + d * c - b,
        ),
    ],
}
_WORDS = {
    "place": ("factory", "shop", "farm", "depot", "workshop", "market"),
    "things": ("bolts", "tiles", "bottles", "candles", "buttons", "bricks", "cups", "ropes"),
    "who": ("Mira", "Jonas", "Clara", "Hugo", "Nina", "Oscar"),
}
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


def word_problem(rng: random.Random, operations: int, reworded: bool = False) -> Task:
    text, other, solve = rng.choice(_PROBLEMS[operations])
    b, a = sorted(rng.sample(range(10_000, 100_000), 2))
    c, d = rng.randrange(101, 1000), rng.randrange(12, 100)
    words = {slot: rng.choice(options) for slot, options in _WORDS.items()}
    answer = str(solve(a, b, c, d))
    question = (other if reworded else text).format(a=a, b=b, c=c, d=d, **words)
    return Task(f"{text} = {answer}", question, (answer,), "math", "math")


def function_task(rng: random.Random, level: int, reworded: bool = False) -> Task:
    if level == 1:
        argument, goal, body = rng.choice(_SIMPLE)
    else:
        (which, test), (goal, body) = rng.choice(_SELECTIONS), rng.choice(_SUMMARIES)
        argument, goal, body = "xs", goal.format(which=which), body.format(test=test)
    k, j, big = rng.randrange(3, 100), rng.randrange(2, 100), rng.randrange(20, 1000)
    goal, body = (text.format(k=k, j=j, big=big) for text in (goal, body))

    numbers = [0, 1, k, 3 * k, big - 1, big, big + 1, 2000, *rng.sample(range(1000), 4)]
    lists = [numbers, [], *(rng.choices(numbers, k=size) for size in (1, 4, 7))]
    name = rng.choice(_NAMES)
    checks = "\n".join(  # `body` comes from the tables above, never from a model or a user
        f"assert {name}({value}) == {eval(body, {argument: value})}"
        for value in (numbers if argument == "n" else lists)
    )
    question = f"Write a Python function {name}({argument}) that returns {goal}."
    if reworded:
        question = f"I need {goal}. Implement that in Python, as {name}({argument})."
    solution = f"def {name}({argument}):\n    return {body}"
    return Task(body, question, (solution,), "code", "code", tests=CodeTests(checks, name))
