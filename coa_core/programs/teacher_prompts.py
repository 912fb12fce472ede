"""What each of the teacher's agents is told. The examples are terse, for small models' sake."""

from coa_core.programs.prompting import Prompt

_PLAN = (
    "Break the task into the fewest numbered steps, one a line. Do not solve it. "
    "A step starts with its agent: {agents}. #1 stands for the result of step 1."
)
AGENTS = {
    "search": "search (looks up one fact)",
    "open": "open (reads a web page that a search has found)",
    "code": "code (runs Python)",
    "think": "think (concludes from earlier results)",
}

_FACT_PLANS = (
    (
        "Where did the director of Jaws study?",
        "1. search: Who is the director of Jaws?\n2. search: Where did #1 study?",
    ),
    ("Who is the coach of Ajax?", "1. search: Who is the coach of Ajax?"),
    (
        "Which sea borders the homeland of the inventor of Lego?",
        "1. search: Who is the inventor of Lego?\n2. search: What is the homeland of #1?\n"
        "3. search: Which sea borders #2?",
    ),
    (
        "Who designed the stadium where Arsenal plays?",
        "1. search: What is the stadium where Arsenal plays?\n2. search: Who designed #1?",
    ),
    ("In which city was Ada Lovelace buried?", "1. search: In which city was Ada Lovelace buried?"),
    (
        "Who is the owner of the label of the singer of Hello?",
        "1. search: Who is the singer of Hello?\n2. search: What is the label of #1?\n"
        "3. search: Who is the owner of #2?",
    ),
    (
        "Who is the president of the university of Alan Turing?",
        "1. search: What is the university of Alan Turing?\n2. search: Who is the president of #1?",
    ),
)
_CODE_PLANS = (
    ("A bus takes 48 people. How many people fit in 17 buses?", "1. code: Compute the number."),
    ("Write a Python function flip(s) that reverses s.", "1. code: Write the function."),
    ("Pens cost 3 dollars. Sam buys 12 and a 9 dollar bag. What does Sam pay?", "1. code: Compute the amount."),
)


def planner(agents: list[str], factual: bool) -> Prompt:
    instruction = _PLAN.format(agents=", ".join(AGENTS[agent] for agent in agents))
    if "search" in agents and factual:
        return Prompt(instruction, _FACT_PLANS)
    return Prompt(instruction, _CODE_PLANS)


SEARCHER = Prompt(
    "Write a search query: the name that the question is about.",
    (
        ("Who is the director of Jaws?", "Jaws"),
        ("In which city was Ada Lovelace buried?", "Ada Lovelace"),
        ("Who translated The Name of the Rose?", "The Name of the Rose"),
        ("Which sea borders North Jutland?", "North Jutland"),
    ),
)

BROWSER = Prompt("Reply with the one URL in the notes that is most likely to answer the question.")

READER = Prompt(
    "Answer the question from the text, with the name or value alone.",
    (
        (
            "Nokia Bell is led by Rita Moss and has a plant in Espoo.\n"
            "Nokia Tyres has a plant in Dayton and is led by Paolo Pompei.\n"
            "Question: Where is the plant of Nokia Bell?",
            "Espoo",
        ),
        (
            "Tom Reed studied in New Haven and plays for Union Berlin.\n"
            "Tom Ward plays for Celtic and studied in Leeds.\n"
            "Question: Which club does Tom Reed play for?",
            "Union Berlin",
        ),
        (
            "The Long Road was filmed by Anna Weiss and was released by Orion Films.\n"
            "The Long Night was released by Castle Media and is a film by Ian Cole.\n"
            "Question: Who is the director of The Long Road?",
            "Anna Weiss",
        ),
    ),
)

CALCULATOR = Prompt(
    "Write Python that prints the answer. Reply with the code alone.",
    (
        ("A bus takes 48 people. How many people fit in 17 buses?", "print(48 * 17)"),
        (
            "Sam buys 12 pens at 35 cents each and a bag for 90 cents. What does Sam pay?",
            "print(12 * 35 + 90)",
        ),
        ("A tank held 950 litres and lost 275. How much is in it now?", "print(950 - 275)"),
        (
            "A team has 14 men and 19 women. Each gets 6 shirts. How many shirts is that?",
            "print((14 + 19) * 6)",
        ),
    ),
)

PROGRAMMER = Prompt(
    "Write the Python code, then try it once with print. Reply with the code alone.",
    (
        (
            "Write a Python function half(n) that returns n divided by 2, minus 1.",
            "def half(n):\n    return n / 2 - 1\nprint(half(8))",
        ),
        (
            "Write a Python function odd(xs) that returns the doubles of the odd numbers in xs.",
            "def odd(xs):\n    return [2 * x for x in xs if x % 2]\nprint(odd([3, 40]))",
        ),
    ),
)

REFLECTOR = Prompt(
    "Review the work. Say Good if the steps gave usable results that agree, else Poor and why.",
    (
        ("Task: Who is the coach of Ajax?\nWho is the coach of Ajax? Ben Vos", "Good progress."),
        (
            "Task: What is 48 times 17?\nprint(48 * n) gave NameError: name 'n' is not defined",
            "Poor, the code failed.",
        ),
        (
            "Task: Where did the director of Jaws study?\n"
            "Who is the director of Jaws? Steven Spielberg\n"
            "Where did Steven Spielberg study? Long Beach",
            "Good progress.",
        ),
        (
            "Task: Who designed Wembley?\nWho designed Wembley? not mentioned",
            "Poor, nothing was found.",
        ),
        ("Task: What is 950 less 275?\nprint(950 - 275) gave 675", "Good progress."),
    ),
)

VERIFIER = Prompt(
    "Score how well the evidence supports the answer, from 1 (not at all) to 4 (fully). "
    "Reply with the digit alone.",
    (
        ("Evidence: Ajax is coached by Ben Vos.\nTask: Who coaches Ajax?\nAnswer: Ben Vos", "4"),
        ("Evidence: Wembley is in London.\nTask: Who designed Wembley?\nAnswer: unknown", "1"),
        ("Evidence: print(950 - 275) gave 675\nTask: What is 950 less 275?\nAnswer: 675", "4"),
        (
            "Evidence: Steven Spielberg studied in Long Beach.\n"
            "Task: Where did the director of Jaws study?\nAnswer: Long Beach",
            "4",
        ),
    ),
)
