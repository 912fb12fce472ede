"""Prompts for small models, which follow terse examples. Each request ends in a cue."""

from coa_core.distill.teacher.templates import Template

_PLANNER = Template.of(
    "Rewrite each question with a letter for every link, down to the name.",
    "Question: {question}\nRewritten:",
    (
        "In which city was the director of Jaws born?",
        "In which city was X born? X is the director of Y. Y is Jaws.",
    ),
    ("Who is the coach of Real Madrid?", "Who is the coach of X? X is Real Madrid."),
    (
        "Which river flows through the birthplace of the founder of Ford Motors?",
        "Which river flows through X? X is the birthplace of Y. Y is the founder of Z. "
        "Z is Ford Motors.",
    ),
    ("Which road runs through North Berwick?", "Which road runs through X? X is North Berwick."),
    (
        "In which city is the publisher of The Name of the Rose based?",
        "In which city is X based? X is the publisher of Y. Y is The Name of the Rose.",
    ),
    (
        "Who owns the club that employs Tom Reed?",
        "Who owns X? X is the club that employs Y. Y is Tom Reed.",
    ),
    ("Who wrote The Lord of the Flies?", "Who wrote X? X is The Lord of the Flies."),
    (
        "Who is the mayor of the city where the maker of Aspirin is based?",
        "Who is the mayor of X? X is the city where Y is based. Y is the maker of Z. Z is Aspirin.",
    ),
    (
        "On which lake does the home town of Anna Weiss lie?",
        "On which lake does X lie? X is the home town of Y. Y is Anna Weiss.",
    ),
)

_SEARCHER = Template.of(
    "Write a search query: the name that the question is about.",
    "Question: {goal}\nQuery:",
    ("In which city was Ada Lovelace buried?", "Ada Lovelace"),
    ("the translator of The Name of the Rose", "The Name of the Rose"),
    ("Which sea borders North Jutland?", "North Jutland"),
    ("the city where Ford Motors is based", "Ford Motors"),
)

_BROWSER = Template.of(
    "Reply with the one URL in the text that is most likely to answer the question.",
    "Text: {text}\nQuestion: {goal}\nURL:",
)

_READER = Template.of(
    "Answer from the text, with the name or value alone.",
    "Text: {text}\nQuestion: {goal}\nAnswer:",
    (
        "Nokia Bell has its plant in Espoo and was set up by Rita Moss.\n"
        "Nokia Tyres was founded by Paolo Pompei and has its plant in Dayton.",
        "Who founded Nokia Bell?",
        "Rita Moss",
    ),
    (
        "The Long Road was published by Orion House and is a book by Anna Weiss.\n"
        "The Long Night was written by Ian Cole and was released by Castle Media.",
        "the author of The Long Road",
        "Anna Weiss",
    ),
    (
        "Tom Reed studied in New Haven and plays for Union Berlin.\n"
        "Tom Ward plays for Celtic and studied in Leeds.",
        "the club of Tom Reed",
        "Union Berlin",
    ),
    (
        "North Bay lies on the lake Simcoe and chose Ian Cole as mayor.\n"
        "South Bay is led by mayor Ann Lee and lies on the lake Erie.",
        "Who is the mayor of North Bay?",
        "Ian Cole",
    ),
    (
        "Ann Lee comes from East Kilbride and works at Castle Media.\n"
        "Ann Ross works at Orion House and comes from Perth.",
        "Where was Ann Lee born?",
        "East Kilbride",
    ),
)

_CALCULATOR = Template.of(
    "Write Python that prints the answer. Reply with the code alone.",
    "Problem: {question}\nPython:",
    ("A bus takes 48 people. How many people fit in 17 buses?", "print(48 * 17)"),
    (
        "Sam buys 12 pens at 35 cents each and pays 90 cents for a bag. What is the total?",
        "print(12 * 35 + 90)",
    ),
    (
        "A tank held 950 litres, lost 275 and then gained 60. How much is in it now?",
        "print(950 - 275 + 60)",
    ),
    (
        "A team has 14 men and 19 women. Each gets 6 shirts. How many shirts is that?",
        "print((14 + 19) * 6)",
    ),
    (
        "A school has 8 floors. Each has 15 rooms of 24 desks. How many desks are there?",
        "print(8 * 15 * 24)",
    ),
    (
        "Ann saves 400 dollars a month for 18 months, then spends 250. How much is left?",
        "print(400 * 18 - 250)",
    ),
)

_PROGRAMMER = Template.of(
    "Write the Python code, then try it once with print. Reply with the code alone.",
    "Task: {question}\nPython:",
    (
        "Write a Python function half(n) that returns n divided by 2, minus 1.",
        "def half(n):\n    return n / 2 - 1\nprint(half(8))",
    ),
    (
        "Write a Python function odd(xs) that returns the doubles of the odd numbers in xs.",
        "def odd(xs):\n    return [2 * x for x in xs if x % 2]\nprint(odd([3, 40]))",
    ),
    (
        "Write a Python function low(xs) that returns the least number in xs, times 5.",
        "def low(xs):\n    return min(xs) * 5\nprint(low([7, 20]))",
    ),
)

_REFLECTOR = Template.of(
    "Review each piece of work. It is Done, or Failed if a result is missing, an error, or at odds "
    "with another.",
    "{notes}\nStatus:",
    ("Who is the coach of Ajax?\nResult: Ben Vos", "Done"),
    ("print(9150 * 275)\nResult: 2516250", "Done"),
    ("print(48 * n)\nResult: NameError: name 'n' is not defined", "Failed"),
    (
        "the maker of Aspirin\nResult: Bayer Works\n"
        "Where is Bayer Works based?\nResult: North Elberfeld",
        "Done",
    ),
    ("Who designed Wembley?\nResult: Perth (not in the text)", "Failed"),
    ("def half(n):\n    return n / 2\nprint(half(8))\nResult: 4.0", "Done"),
    ("Which lake is near Orillia?\nResult: Simcoe", "Done"),
)

_VERIFIER = Template.of(
    "Score how well the evidence supports the answer, from 1 (not at all) to 4 (fully). "
    "Reply with the digit alone.",
    "Evidence: {evidence}\nTask: {question}\nAnswer: {answer}\nScore (1-4):",
    ("Ajax is coached by Ben Vos.", "Who coaches Ajax?", "Ben Vos", "4"),
    ("Wembley is in London.", "Who designed Wembley?", "unknown", "1"),
    ("print(950 - 275)\nResult: 675", "What is 950 less 275?", "675", "4"),
    ("Tom Reed studied in Leeds.", "Where did the captain of Celtic study?", "Leeds", "4"),
    (
        "def half(n):\n    return n / 2\nprint(half(8))\nResult: 4.0",
        "Write half(n).",
        "this code",
        "4",
    ),
)

_CODE_PLANNER = Template.of(
    "Break the task into the fewest numbered steps, one a line. Do not solve it. A step starts "
    "with its agent. #1 is step 1's result.",
    "Task: {question}\nPlan:",
    ("A bus takes 48 people. How many fit in 17 buses?", "1. code: Compute it."),
    ("Write a Python function flip(s) that reverses s.", "1. code: Write it."),
    (
        "Pens cost 3 dollars. Sam buys 12 and a 9 dollar bag. What is the bill?",
        "1. code: Compute it.",
    ),
)

_REPAIRER = Template.of(
    "Mend the code, so that it runs and does the task. Reply with the code alone.",
    "Task: {question}\nPython: {code}\nError: {error}\nMended:",
    (
        "A bus takes 48 people. How many people fit in 17 buses?",
        "print(48 * n)",
        "NameError: name 'n' is not defined",
        "print(48 * 17)",
    ),
    (
        "Write a Python function top(xs) that returns the largest number in xs.",
        "def top(xs):\n    return max(xs)\nprint(top(4))",
        "TypeError: 'int' object is not iterable",
        "def top(xs):\n    return max(xs)\nprint(top([4, 9]))",
    ),
    (
        "Ann has 1,400 dollars and spends 250. How much is left?",
        "print(1400 dollars - 250)",
        "SyntaxError: invalid syntax",
        "print(1400 - 250)",
    ),
)

_OPERATOR = Template.of(
    "Write the input for the tool, and nothing else.", "Tool: {tool}\nQuestion: {goal}\nInput:"
)

PROMPTS = {
    "planner": _PLANNER,
    "code_planner": _CODE_PLANNER,
    "searcher": _SEARCHER,
    "browser": _BROWSER,
    "operator": _OPERATOR,
    "reader": _READER,
    "thinker": _READER,
    "calculator": _CALCULATOR,
    "programmer": _PROGRAMMER,
    "repairer": _REPAIRER,
    "reflector": _REFLECTOR,
    "verifier": _VERIFIER,
}
