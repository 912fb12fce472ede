"""Word problems whose numbers are too large to do without Python."""

import random
from collections.abc import Callable

from coa_core.types import Task

# By number of operations. a and b have five digits with a > b, c has three and d two.
_PROBLEMS: dict[int, list[tuple[str, Callable[[int, int, int, int], int]]]] = {
    1: [
        (
            "A {place} packs {a} {things} a day. How many does it pack in {c} days?",
            lambda a, b, c, d: a * c,
        ),
        (
            "Each crate holds {c} {things}. How many {things} are in {b} crates?",
            lambda a, b, c, d: b * c,
        ),
        (
            "A {place} had {a} {things} and sold {b}. How many are left?",
            lambda a, b, c, d: a - b,
        ),
        (
            "{who} counted {a} {things} in May and {b} in June. How many is that in all?",
            lambda a, b, c, d: a + b,
        ),
    ],
    2: [
        (
            "{who} buys {c} {things} at {b} coins each and pays {a} coins for delivery. "
            "What is the total cost?",
            lambda a, b, c, d: c * b + a,
        ),
        (
            "A {place} makes {a} {things} a week for {d} weeks, then sells {b}. How many are left?",
            lambda a, b, c, d: a * d - b,
        ),
        (
            "There are {d} trucks. Each carries {c} boxes of {b} {things}. "
            "How many {things} are there?",
            lambda a, b, c, d: d * c * b,
        ),
        (
            "{who} has {a} {things}, gives away {b} and then finds {c} more. "
            "How many does {who} have now?",
            lambda a, b, c, d: a - b + c,
        ),
        (
            "A {place} has {a} red {things} and {b} blue ones. Each sells for {d} coins. "
            "How many coins do they bring?",
            lambda a, b, c, d: (a + b) * d,
        ),
    ],
    3: [
        (
            "{who} sells {c} {things} at {a} coins each and {d} more at {b} coins each. "
            "How much does {who} earn?",
            lambda a, b, c, d: c * a + d * b,
        ),
        (
            "A {place} earns {a} coins a day and spends {b} a day. After {d} days it pays "
            "a tax of {c} coins. How much is left?",
            lambda a, b, c, d: (a - b) * d - c,
        ),
        (
            "A {place} starts with {a} {things}, gets {d} loads of {c} each and ships {b}. "
            "How many remain?",
            lambda a, b, c, d: a + d * c - b,
        ),
    ],
}
_WORDS = {
    "place": ("factory", "shop", "farm", "depot", "workshop", "market"),
    "things": ("bolts", "tiles", "bottles", "candles", "buttons", "bricks", "cups", "ropes"),
    "who": ("Mira", "Jonas", "Clara", "Hugo", "Nina", "Oscar"),
}


def word_problem(chance: random.Random, operations: int) -> Task:
    text, solve = chance.choice(_PROBLEMS[operations])
    b, a = sorted(chance.sample(range(10_000, 100_000), 2))
    c, d = chance.randrange(101, 1000), chance.randrange(12, 100)
    words = {slot: chance.choice(options) for slot, options in _WORDS.items()}
    answer = str(solve(a, b, c, d))
    question = text.format(a=a, b=b, c=c, d=d, **words)
    return Task(f"{text} = {answer}", question, (answer,), "math", "math")
