"""Worked examples of the `chat` teacher's conversation. Their names and facts are invented.

There are two of each sort, since a model copies the facts of a single one into its own task. In
the second of each, the verifier finds a mistake and a new plan mends it.
"""

# Its task, then turns of (tool result before the cue, cue, reply).
Example = tuple[str, tuple[tuple[str, str, str], ...]]

_COMPARISON: Example = (
    "Which novel has the author who is older, The Salt Road or Winter Quay?",
    (
        (
            "",
            "planner",
            "1. Find the author of The Salt Road, and the author's birth date.\n"
            "2. Do the same for Winter Quay.\n3. Compare the dates.",
        ),
        ("", "thinker", "I need the author of The Salt Road."),
        ("", "orchestrator", "search"),
        ("", "searcher", "The Salt Road"),
        (
            "The Salt Road is a 1961 novel by Ines Varga.\nSalt Roads is an album by Tom Reed.",
            "reader",
            "The Salt Road is by Ines Varga. I need the birth date of Ines Varga.",
        ),
        ("", "orchestrator", "search"),
        ("", "searcher", "Ines Varga"),
        (
            "Ines Varga (4 May 1922 – 2 June 1990) was a Hungarian writer.",
            "reader",
            "Ines Varga was born in 1922. I need the author of Winter Quay.",
        ),
        ("", "orchestrator", "search"),
        ("", "searcher", "Winter Quay"),
        (
            "Winter Quay (1948) is the last novel of Paul Aubry.",
            "reader",
            "Winter Quay is by Paul Aubry. I need the birth date of Paul Aubry.",
        ),
        ("", "orchestrator", "search"),
        ("", "searcher", "Paul Aubry"),
        (
            "Paul Aubry (1887–1950) was a French novelist.",
            "reader",
            "Paul Aubry was born in 1887. I have both dates, so nothing more is needed.",
        ),
        ("", "orchestrator", "reflect"),
        (
            "",
            "reflector",
            "The Salt Road: Ines Varga, born 1922. Winter Quay: Paul Aubry, born 1887. Older means "
            "the smaller year. The smaller year is 1887, which belongs to Winter Quay.",
        ),
        ("", "verdict", "done"),
        ("", "answerer", "Winter Quay"),
        ("", "critic", "It asks for a novel. 1887 is before 1922, so Winter Quay fits."),
        ("", "verifier", "4"),
    ),
)
_CHAIN: Example = (
    "Where did Anna Of Velden's father die?",
    (
        ("", "planner", "1. Find the father of Anna Of Velden.\n2. Find where he died."),
        ("", "thinker", "I need the father of Anna Of Velden."),
        ("", "orchestrator", "search"),
        ("", "searcher", "Anna Of Velden"),
        (
            "Anna of Velden (1610, Ostrau – 1671, Marburg) was a daughter of Count Otto II of "
            "Velden and Sibylle of Aach.",
            "reader",
            "Anna of Velden was a daughter of Otto II of Velden. I need where Otto II died.",
        ),
        ("", "orchestrator", "search"),
        ("", "searcher", "Otto II of Velden"),
        (
            "Otto II of Velden (3 March 1570, Lindau – 9 July 1632, Trier) was a German count.",
            "reader",
            "Otto II of Velden died in Lindau. Nothing more is needed.",
        ),
        ("", "orchestrator", "answer"),
        ("", "answerer", "Lindau"),
        (
            "",
            "critic",
            'It asks where the father died. The result says "1570, Lindau – 9 July 1632, Trier", '
            "so Lindau is where he was born, and does not fit.",
        ),
        ("", "verifier", "1"),
        ("", "replanner", "1. Take the place beside the date of his death."),
        ("", "rethinker", "The results have it: he died in Trier. Nothing more is needed."),
        ("", "orchestrator", "reflect"),
        ("", "reflector", "Anna of Velden's father is Otto II of Velden, who died in Trier."),
        ("", "verdict", "done"),
        ("", "answerer", "Trier"),
        (
            "",
            "critic",
            'It asks where the father died. The result says "9 July 1632, Trier", so Trier fits.',
        ),
        ("", "verifier", "4"),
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
_GOATS = "Omar has 8 goats. Each goat has 2 kids, and he sells 5 animals. How many has he now?"
_GOATS_BY_HAND = (
    "The goats have 8 * 2 = 16 kids.\nWith the goats themselves he has 8 + 16 = 24 animals.\n"
    "He sells 5, so he has 24 - 5 = 19.\nBy hand: 19"
)
_SUM: Example = (
    _ROLLS,
    (
        ("", "planner", "1. Count the rolls.\n2. Take away those kept.\n3. Price the rest."),
        ("", "thinker", "The task gives the numbers, so a program can compute it."),
        ("", "orchestrator", "code"),
        (
            "",
            "calculator",
            "```py\n# 6 trays of 18 rolls\nrolls = 6 * 18\n# she keeps a quarter of them\n"
            "kept = rolls / 4\n# she sells the rest\nsold = rolls - kept\n"
            "# $2 for 3 rolls\nearned = sold / 3 * 2\nprint(earned)\n```",
        ),
        ("54.0", "reader", "The program printed 54. Nothing more is needed."),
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
        ("", "thinker", "The task gives the numbers, so a program can compute it."),
        ("", "orchestrator", "code"),
        (
            "",
            "calculator",
            "```py\n# each of 8 goats has 2 kids\nkids = 8 * 2\nprint(kids - 5)\n```",
        ),
        ("11", "reader", "The program printed 11. Nothing more is needed."),
        ("", "orchestrator", "reflect"),
        ("", "reflector", "It asks how many he has now, and that is 11."),
        ("", "verdict", "done"),
        ("", "answerer", "11"),
        ("", "recalculator", _GOATS_BY_HAND),
        ("", "comparer", "1"),
        (
            "",
            "replanner",
            "The program left out the 8 goats, which he still has.\n1. Add the goats and their "
            "kids.\n2. Take away those sold.",
        ),
        ("", "rethinker", "A new program must count the goats too."),
        ("", "orchestrator", "code"),
        (
            "",
            "calculator",
            "```py\n# 8 goats, each with 2 kids\nanimals = 8 + 8 * 2\n# he sells 5\n"
            "left = animals - 5\nprint(left)\n```",
        ),
        ("19", "reader", "The program printed 19. Nothing more is needed."),
        ("", "orchestrator", "reflect"),
        ("", "reflector", "It asks how many he has now, and that is 19."),
        ("", "verdict", "done"),
        ("", "answerer", "19"),
        ("", "recalculator", _GOATS_BY_HAND),
        ("", "comparer", "4"),
    ),
)

LOOKUPS, SUMS = (_CHAIN, _COMPARISON), (_MENDED_SUM, _SUM)
BY_HAND = ((_GOATS, _GOATS_BY_HAND), (_ROLLS, _ROLLS_BY_HAND))
