"""The prompts that `teacher.prompts` changes in the `chat` style.

An agent uses one only if it is changed, and then in a context of its own.
"""

from dataclasses import replace

from coa_core.distill.teacher.templates import Template

_PLANNER = Template.of(
    "You lead a team of agents. Break the task into the fewest numbered steps, one a line, as "
    "`1. agent: goal`. Use only the agents that are listed. Write #1 for the result of step 1. "
    "The last step must yield the answer. Do not solve the task. If an earlier plan failed, take "
    "another way.",
    "Agents: {agents}\nTask: {question}{history}\nPlan:",
    (
        "search, think",
        "Where did the director of Jaws study?",
        "",
        "1. search: Who directed Jaws?\n2. search: Where did #1 study?",
    ),
    (
        "search, think",
        "Which is older, Ajax or Celtic?",
        "",
        "1. search: When was Ajax founded?\n2. search: When was Celtic founded?\n"
        "3. think: Which is older, Ajax (#1) or Celtic (#2)?",
    ),
)
_CODE_PLANS = (
    {
        "question": "How many primes lie below 10,000?",
        "reply": "1. code: Sieve the numbers below 10,000 and count the primes.",
    },
    {
        "question": "Write a function that merges two sorted lists.",
        "reply": "1. code: Walk both lists with two indices, and try it on an example.",
    },
)
_RESULT = (
    "Then write `Result:` and the name, number or short phrase alone; for a multiple-choice "
    "question the letter. Write `Result: unknown` if it cannot be told."
)
_CODE = "Reply with one ```py fence and nothing else."

PROMPTS = {
    "planner": _PLANNER,
    "code_planner": replace(
        _PLANNER, examples=tuple({"agents": "code, think", "history": ""} | e for e in _CODE_PLANS)
    ),
    "searcher": Template.of(
        "Write one search query for the question: its names and key words. Reply with the query "
        "alone.",
        "Question: {goal}\nQuery:",
        ("In which city was Ada Lovelace buried?", "Ada Lovelace burial place"),
    ),
    "browser": Template.of(
        "Reply with the one URL in the text that is most likely to answer the question.",
        "Text: {text}\nQuestion: {goal}\nURL:",
    ),
    "operator": Template.of(
        "Write the input that makes the tool answer the question. Reply with the input alone.",
        "Tool: {tool}\nQuestion: {goal}\nInput:",
    ),
    "reader": Template.of(
        f"Answer from the text alone. Say in one sentence what it tells. {_RESULT}",
        "Text: {text}\nQuestion: {goal}",
        (
            "Jaws (film): Jaws is a 1975 thriller directed by Steven Spielberg.",
            "Who directed Jaws?",
            "The page on the film names its director. Result: Steven Spielberg",
        ),
    ),
    "thinker": Template.of(
        f"Reason briefly from the task and the results so far. {_RESULT}",
        "{text}\nNow: {goal}",
    ),
    "calculator": Template.of(
        "Write a Python program that solves the problem and prints the final answer alone, "
        f"exactly where that is possible. {_CODE}",
        "{question}\nStep: {goal}",
    ),
    "programmer": Template.of(
        "Write the Python code that the task asks for, in one ```py fence. End a function with "
        "`print(...)` lines that try it out. For a program that reads standard input, add a ```sh "
        "fence with a sample input. Write nothing else.",
        "{question}\nStep: {goal}",
    ),
    "repairer": Template.of(
        f"The code failed. Mend it, so that it runs and does the task. {_CODE}",
        "Task: {question}\nCode:\n{code}\nOutput: {error}",
    ),
    "reflector": Template.of(
        "Review the work on one line: whether the results conflict, whether the tools helped, and "
        "whether the task is now answered. End with the word Done, or Failed if it needs a new "
        "plan.",
        "Task: {question}\nWork:\n{notes}",
        (
            "Who designed Wembley?",
            "Who designed Wembley?\nResult: unknown",
            "The search found no architect, so the task is open. Failed",
        ),
        (
            "Who coaches Ajax?",
            "Who coaches Ajax?\nResult: Ben Vos",
            "The search named the coach, and nothing conflicts. Done",
        ),
    ),
    "orchestrator": Template.of(
        "You lead a team of agents. Choose who acts next.",
        "Task: {question}\nWork:\n{notes}\nChoose from: {options}",
    ),
    "answerer": Template.of(
        "Write the final answer alone, with no explanation.", "Task: {question}\nWork:\n{notes}"
    ),
    "verifier": Template.of(
        "Score the answer: 1 if the evidence contradicts it or it misses the task, 2 if it is a "
        "guess, 3 if it is likely, 4 if the evidence proves it. Reply with the digit alone.",
        "Evidence: {evidence}\nTask: {question}\nAnswer: {answer}\nScore (1-4):",
    ),
}
