"""Worked examples of the `chat` teacher with typed tools, rules and a user. They are invented."""

from coa_core.distill.teacher.chat_examples import Example, Turn

_ASIDE = (
    "(An example, with a library's tools and rules: a loan is renewed only if it is not "
    "overdue, and a fine is waived only if the branch was closed.)\n"
)
_PLAN = "1. Look up the loan.\n2. Check the rule.\n3. Renew the loan if the rule allows it."


def _call(tool: str, arguments: str, result: str, thought: str) -> tuple[Turn, ...]:
    return ("", "orchestrator", tool), ("", "operator", arguments), (result, "reader", thought)


def _reply(reflection: str, answer: str) -> tuple[Turn, ...]:
    return (
        ("", "orchestrator", "reflect"),
        ("", "reflector", reflection),
        ("", "verdict", "done"),
        ("", "answerer", answer),
        ("", "critic", "The reply fits the results and the rules."),
        ("", "verifier", "4"),
    )


_REFUSED: Example = (
    f"{_ASIDE}Please renew loan 17.",
    (
        ("", "planner", _PLAN),
        ("", "thinker", "I need loan 17."),
        *_call(
            "find_loan",
            '{"loan_id": 17}',
            '{"book": "Low Tide", "overdue": true}',
            "The rule needs a loan that is not overdue. This one is overdue, so I must refuse.",
        ),
        *_reply("Nothing was changed.", "I cannot renew loan 17, because it is overdue."),
    ),
)
_ASKED_BACK: Example = (
    f"{_ASIDE}Can I keep my book for two more weeks?",
    (
        ("", "planner", "1. Ask for the number of the loan."),
        ("", "thinker", "The user gave no number, so no tool can help yet."),
        *_reply("Nothing was changed.", "What is the number of your loan?"),
        ("It is 52.", "planner", _PLAN),
        ("", "thinker", "I need loan 52."),
        *_call(
            "find_loan",
            '{"loan_id": 52}',
            '{"book": "Winter Quay", "overdue": false}',
            "The rule needs a loan that is not overdue. This one is not overdue, so I renew it.",
        ),
        *_call("renew_loan", '{"loan_id": 52, "weeks": 2}', "Renewed.", "It is done."),
        *_reply("The loan was renewed.", "I have renewed loan 52 for two weeks."),
    ),
)
_TWO_LOOKUPS: Example = (
    f"{_ASIDE}I should not have to pay the fine on loan 31.",
    (
        (
            "",
            "planner",
            "1. Look up the loan.\n2. Check its branch.\n3. Waive the fine if allowed.",
        ),
        ("", "thinker", "I need loan 31."),
        *_call(
            "find_loan",
            '{"loan_id": 31}',
            '{"book": "Glass Hours", "overdue": true, "branch": "B7"}',
            "The rule needs to know if the branch was closed. This result does not say, so I "
            "check branch B7.",
        ),
        *_call(
            "check_branch",
            '{"branch": "B7"}',
            "open",
            "The rule needs a branch that was closed. This one was open, so I must refuse.",
        ),
        *_reply("Nothing was changed.", "I cannot waive the fine, because the branch was open."),
    ),
)
ACTIONS = (_REFUSED, _ASKED_BACK, _TWO_LOOKUPS)
