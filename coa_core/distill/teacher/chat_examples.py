"""Worked examples of the `chat` teacher's conversation. Their names and facts are invented.

There are several of each sort, since a model copies the facts of a single one into its own task. In
the first of each, the verifier finds a mistake and a new plan mends it.
"""

ExampleTurn = tuple[str, str, str]  # the tool result before the cue, the cue and the reply
Example = tuple[str, tuple[ExampleTurn, ...]]
_LOAN_RULES = (
    "(An example, with a library's tools and rules: a loan is renewed only if it is not "
    "overdue, and a fine is waived only if the branch was closed.)\n"
)
_LOAN_PLAN = "1. Look up the loan.\n2. Check the rule.\n3. Renew the loan if the rule allows it."


def _search(query: str, result: str, thought: str) -> tuple[ExampleTurn, ...]:
    return ("", "orchestrator", "search"), ("", "searcher", query), (result, "reader", thought)


def _ending(reflection: str, answer: str, check: str, score: str = "4") -> tuple[ExampleTurn, ...]:
    return (
        ("", "orchestrator", "reflect"),
        ("", "reflector", reflection),
        ("", "verdict", "done"),
        ("", "answerer", answer),
        ("", "critic", check),
        ("", "verifier", score),
    )


def _start(*steps: str) -> tuple[ExampleTurn, ...]:
    plan = "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
    return ("", "planner", plan), ("", "thinker", "Step 1 needs a search.")


def _call(tool: str, arguments: str, result: str, thought: str) -> tuple[ExampleTurn, ...]:
    return ("", "orchestrator", tool), ("", "operator", arguments), (result, "reader", thought)


def _reply(reflection: str, answer: str) -> tuple[ExampleTurn, ...]:
    return (
        ("", "orchestrator", "reflect"),
        ("", "reflector", reflection),
        ("", "verdict", "done"),
        ("", "answerer", answer),
        ("", "critic", "The reply fits the results and the rules."),
        ("", "verifier", "4"),
    )


_MENDED_CHAIN: Example = (
    "When did Anna Of Velden's father die?",
    (
        *_start("Who is the father of Anna Of Velden?", "On what date did he die?"),
        *_search(
            "Anna Of Velden",
            "Anna of Velden (1610–1671) was a daughter of Count Otto II and Sibylle of Aach.",
            "Step 1: her father is Otto II. Step 2: on what date did Otto II die?",
        ),
        *_search(
            "Otto II",
            "Otto II, Bishop of Tarn (died 5 May 1204), founded an abbey.",
            "Step 2: he died on 5 May 1204. That was the last step.",
        ),
        *_ending(
            "It asks when her father died. Otto II died on 5 May 1204.",
            "5 May 1204",
            "It asks for a date, but the last result is about a bishop, who is someone else.",
            "1",
        ),
        ("", "replanner", "1. Search for her father with a fuller name."),
        ("", "rethinker", "Step 1 needs a search."),
        *_search(
            "Count Otto II of Velden",
            "Otto II of Velden (3 March 1570, Lindau – 9 July 1632, Trier) was a German count.",
            "Step 1: he died on 9 July 1632. That was the last step.",
        ),
        *_ending(
            "It asks when her father died. Otto II of Velden died on 9 July 1632.",
            "9 July 1632",
            "It asks for a date, and the result on Otto II of Velden gives 9 July 1632.",
        ),
    ),
)
_BRIDGED_COMPARISON: Example = (
    "Which novel has the author who is older, The Salt Road or Winter Quay?",
    (
        *_start(
            "Who wrote The Salt Road?",
            "When was that author born?",
            "Who wrote Winter Quay?",
            "When was that author born?",
        ),
        *_search(
            "The Salt Road",
            "The Salt Road is a 1961 novel by Ines Varga.",
            "Step 1: it is by Ines Varga. Step 2: when was Ines Varga born?",
        ),
        *_search(
            "Ines Varga",
            "Ines Varga (4 May 1922 – 2 June 1990) was a Hungarian writer.",
            "Step 2: she was born in 1922. Step 3: who wrote Winter Quay?",
        ),
        *_search(
            "Winter Quay",
            "Winter Quay (1948) is the last novel of Paul Aubry.",
            "Step 3: it is by Paul Aubry. Step 4: when was Paul Aubry born?",
        ),
        *_search(
            "Paul Aubry",
            "Paul Aubry (1887–1950) was a French novelist.",
            "Step 4: he was born in 1887. That was the last step.",
        ),
        *_ending(
            "The Salt Road: 1922. Winter Quay: 1887. It asks who is older, so I need the earlier "
            "year. The earlier year is 1887, which is Winter Quay.",
            "Winter Quay",
            "It asks for a novel, and 1887 is before 1922.",
        ),
    ),
)
_RELATIVE: Example = (
    "Who is the paternal grandmother of Piet Van Loon?",
    (
        *_start("Who is the father of Piet Van Loon?", "Who is that man's mother?"),
        *_search(
            "Piet Van Loon",
            "Piet van Loon (born 1951) is a Dutch rower, the son of Els Kuyper and Jan van Loon.",
            "Step 1: his father is Jan van Loon. Step 2: who is the mother of Jan van Loon?",
        ),
        *_search(
            "Jan van Loon",
            "Jan van Loon was a painter. He was born in Goes to Dirk van Loon and Maria Stam.",
            "Step 2: his mother is Maria Stam. That was the last step.",
        ),
        *_ending(
            "It asks for the father's mother. The father is Jan van Loon, whose mother is Maria "
            "Stam.",
            "Maria Stam",
            "It asks for a woman, and the result on Jan van Loon gives Maria Stam.",
        ),
    ),
)
_COMPARISON: Example = (
    "Which album came out later, Low Tide or Glass Hours?",
    (
        *_start("When did Low Tide come out?", "When did Glass Hours come out?"),
        *_search(
            "Low Tide",
            "Low Tide is a 2004 album by Tom Reed.",
            "Step 1: it came out in 2004. Step 2: when did Glass Hours come out?",
        ),
        *_search(
            "Glass Hours",
            "Glass Hours is the first album of Mira Sol, released in March 1998.",
            "Step 2: it came out in 1998. That was the last step.",
        ),
        *_ending(
            "Low Tide: 2004. Glass Hours: 1998. It asks which came later, so I need the later "
            "year. The later year is 2004, which is Low Tide.",
            "Low Tide",
            "It asks for an album, and 2004 is after 1998.",
        ),
    ),
)
_CHAIN: Example = (
    "What is the place of birth of the composer of the opera Night Ferry?",
    (
        *_start("Who composed Night Ferry?", "Where was that composer born?"),
        *_search(
            "Night Ferry",
            "Night Ferry is a 1974 opera by Ralph Oakes, to a text by Ann Doyle.",
            "Step 1: it is by Ralph Oakes. Step 2: where was Ralph Oakes born?",
        ),
        *_search(
            "Ralph Oakes",
            "Ralph Oakes (born 2 May 1931) is a British composer. Born in Hexham, England, he "
            "studied in Leeds.",
            "Step 2: the place where he was born is Hexham. That was the last step.",
        ),
        *_ending(
            "It asks where the composer was born. Ralph Oakes was born in Hexham.",
            "Hexham",
            "It asks for a place, and the result on Ralph Oakes gives Hexham.",
        ),
    ),
)

_ROLLS = (
    "A baker makes 6 trays of 18 rolls. She keeps a quarter of them, and sells the rest at $2 for "
    "3 rolls. How much does she earn?"
)
_ROLLS_BY_HAND = (
    "She makes 6 * 18 = 108 rolls.\nShe keeps a quarter, 108 / 4 = 27, so she sells 108 - 27 = 81."
    "\nThat is 81 / 3 = 27 lots at $2, so she earns 27 * 2 = 54.\nBy hand: 54"
)
_ROLLS_PROGRAM = (
    "```py\n# 6 trays of 18 rolls\nrolls = 6 * 18\n# she keeps a quarter of them\n"
    "kept = rolls / 4\n# she sells the rest\nsold = rolls - kept\n"
    "# $2 for 3 rolls\nearned = sold / 3 * 2\nprint(earned)\n```"
)
_GOATS = "Omar has 8 goats. Each goat has 2 kids, and he sells 5 animals. How many has he now?"
_GOATS_BY_HAND = (
    "The goats have 8 * 2 = 16 kids.\nWith the goats themselves he has 8 + 16 = 24 animals.\n"
    "He sells 5, so he has 24 - 5 = 19.\nBy hand: 19"
)
_GOATS_PROGRAM = (
    "```py\n# 8 goats, each with 2 kids\nanimals = 8 + 8 * 2\n# he sells 5\n"
    "left = animals - 5\nprint(left)\n```"
)
_SUM: Example = (
    _ROLLS,
    (
        ("", "planner", "1. Count the rolls.\n2. Take away those kept.\n3. Price the rest."),
        ("", "thinker", "A program can compute it."),
        ("", "orchestrator", "code"),
        ("", "calculator", _ROLLS_PROGRAM),
        ("54.0", "reader", "The program printed 54."),
        ("", "orchestrator", "reflect"),
        ("", "reflector", "It asks what she earns, and that is 54."),
        ("", "verdict", "done"),
        ("", "answerer", "54"),
        ("", "recalculator", _ROLLS_BY_HAND),
        ("", "comparer", "4"),
    ),
)
_MENDED_SUM: Example = (
    _GOATS,
    (
        ("", "planner", "1. Count the animals.\n2. Take away those sold."),
        ("", "thinker", "A program can compute it."),
        ("", "orchestrator", "code"),
        (
            "",
            "calculator",
            "```py\n# each of 8 goats has 2 kids\nkids = 8 * 2\nprint(kids - 5)\n```",
        ),
        ("11", "reader", "The program printed 11."),
        ("", "orchestrator", "reflect"),
        ("", "reflector", "It asks how many he has now, and that is 11."),
        ("", "verdict", "done"),
        ("", "answerer", "11"),
        ("", "recalculator", _GOATS_BY_HAND),
        ("", "comparer", "1"),
        (
            "",
            "replanner",
            "By hand he has 8 + 16 = 24 animals, and the program lacks that step.\n1. Add the "
            "goats and their kids.\n2. Take away those sold.",
        ),
        ("", "rethinker", "A new program must follow these steps."),
        ("", "orchestrator", "code"),
        ("", "calculator", _GOATS_PROGRAM),
        ("19", "reader", "The program printed 19."),
        ("", "orchestrator", "reflect"),
        ("", "reflector", "It asks how many he has now, and that is 19."),
        ("", "verdict", "done"),
        ("", "answerer", "19"),
        ("", "recalculator", "By hand: 19"),
        ("", "comparer", "4"),
    ),
)

_REFUSED: Example = (
    f"{_LOAN_RULES}Please renew loan 17.",
    (
        ("", "planner", _LOAN_PLAN),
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
    f"{_LOAN_RULES}Can I keep my book for two more weeks?",
    (
        ("", "planner", "1. Ask for the number of the loan."),
        ("", "thinker", "The user gave no number, so no tool can help yet."),
        *_reply("Nothing was changed.", "What is the number of your loan?"),
        ("It is 52.", "planner", _LOAN_PLAN),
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
    f"{_LOAN_RULES}I should not have to pay the fine on loan 31.",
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

LOOKUPS = (_MENDED_CHAIN, _BRIDGED_COMPARISON, _RELATIVE, _COMPARISON, _CHAIN)
SUMS = (_MENDED_SUM, _SUM)
BY_HAND = ((_GOATS, _GOATS_BY_HAND, _GOATS_PROGRAM), (_ROLLS, _ROLLS_BY_HAND, _ROLLS_PROGRAM))
ACTIONS = (_REFUSED, _ASKED_BACK, _TWO_LOOKUPS)
