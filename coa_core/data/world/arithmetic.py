"""Word problems whose numbers are too large to do without Python."""

import random
from collections.abc import Callable

from coa_core.types import Task

# By number of operations: the usual wording, another, and the solution.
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


def word_problem(chance: random.Random, operations: int, reworded: bool = False) -> Task:
    text, other, solve = chance.choice(_PROBLEMS[operations])
    b, a = sorted(chance.sample(range(10_000, 100_000), 2))
    c, d = chance.randrange(101, 1000), chance.randrange(12, 100)
    words = {slot: chance.choice(options) for slot, options in _WORDS.items()}
    answer = str(solve(a, b, c, d))
    question = (other if reworded else text).format(a=a, b=b, c=c, d=d, **words)
    return Task(f"{text} = {answer}", question, (answer,), "math", "math")
