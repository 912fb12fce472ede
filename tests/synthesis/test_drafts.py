import sqlite3
from collections import Counter
from itertools import islice

import pytest

from coa_core.data.made import deal_made
from coa_core.rollouts.episode import Session
from coa_core.sql.sqlite import Sqlite
from coa_core.synthesis.drafts import Writer
from coa_core.synthesis.from_database import database_jobs
from coa_core.synthesis.from_documents import document_jobs
from coa_core.types import MADE, Passage, Task
from tests.tiny import ScriptedChat

SHOP = """
CREATE TABLE "order" (id INTEGER PRIMARY KEY, "client id" REFERENCES client(id), total, state);
CREATE TABLE client (id INTEGER PRIMARY KEY, name, town, age, photo);
CREATE TABLE empty (a);
INSERT INTO client VALUES (1, 'O''Neil', 'Oslo', 31, x'00'), (2, 'Bo', 'Oslo', 45, x'01'),
    (3, 'x''; DROP TABLE client; --', 'Rome', 28, NULL), (4, 'Di', 'Rome', 60, NULL);
INSERT INTO "order" VALUES (1, 1, 9.5, 'sent'), (2, 1, 120.25, 'open'), (3, 2, 14, 'sent'),
    (4, 1, 70, 'lost');
"""
FILLER = " It has been written about at length in several books and papers over the years since."
FILM = Passage("Night Tide (film)", "Night Tide is a film directed by Ada Berg." + FILLER)
PERSON = Passage("Ada Berg", "Ada Berg was born in Bergen, and made nine films." + FILLER)


@pytest.fixture
def shop(tmp_path):
    with sqlite3.connect(path := tmp_path / "shop.db") as connection:
        connection.executescript(SHOP)
    return Sqlite(path, 5)


async def written(job, *replies, examples=()):
    return await job(Writer(ScriptedChat(*replies), examples, Session(0)))


async def test_queries_run_find_rows_differ_and_cover_the_tables_evenly(shop):
    jobs = list(islice(database_jobs({"shop": shop}, 0), 80))
    tasks = [(await written(job, "Q?")).task for job in jobs]
    queries = [task.answers[0] for task in tasks]
    assert len(set(queries)) == 80 and all(shop.run(query, 1).rows for query in queries)
    assert abs(Counter(task.group for task in tasks[:20])["shop.client"] - 10) <= 2
    assert {task.difficulty for task in tasks} == {"easy", "medium", "hard"}
    assert any(" JOIN " in query for query in queries) and "photo" not in "".join(queries)
    again = [
        (await written(job, "Q?")).task for job in islice(database_jobs({"shop": shop}, 0), 80)
    ]
    assert again == tasks and all(task.id.startswith(MADE) for task in tasks)


def test_a_database_without_rows_gives_no_jobs(tmp_path):
    with sqlite3.connect(path := tmp_path / "none.db") as connection:
        connection.execute("CREATE TABLE empty (a)")
    assert list(database_jobs({"none": Sqlite(path, 5)}, 0)) == []


async def test_a_question_must_state_the_values_of_its_query(shop):
    async for job in _with_query(shop, "town = 'Oslo'"):
        replies = (
            "Who lives in oslo?",
            "Who lives there?",
            "What does this query give for Oslo?",
            "",
        )
        verdicts = [(await written(job, reply)).verdict for reply in replies]
        assert verdicts == ["kept", "does not stand alone", "does not stand alone", "unreadable"]
        return
    pytest.fail("no such query was drawn")


async def _with_query(shop, ending):
    for job in islice(database_jobs({"shop": shop}, 0), 300):
        query = (await written(job, "Q?")).task.answers[0]
        if query.endswith(ending) and query.count("'") == 2 and " AND " not in query:
            yield job


@pytest.mark.parametrize(
    ("question", "answer", "verdict"),
    [
        ("Where was Ada Berg born?", "Bergen.", "kept"),
        ("Where was Ada Berg born?", "Oslo", "answer not in the text"),
        ("Where was the person in the text born?", "Bergen", "does not stand alone"),
        ("Was Ada Berg born in Bergen?", "Bergen", "gives its answer away"),
        ("Is it [Bergen](a.md)?", "Bergen", "gives its answer away"),
        ("Who is Ada Berg?", "born in Bergen, and made nine films", "unreadable"),
    ],
)
async def test_the_answer_is_short_stands_in_the_text_and_is_not_given_away(
    question, answer, verdict
):
    job = next(document_jobs(lambda: [PERSON], 9, 0))
    assert (await written(job, f"**Question:** {question}\nAnswer: {answer}")).verdict == verdict


@pytest.mark.parametrize(
    ("phrase", "verdict"),
    [("The director of Night Tide.", "kept"), ("the director", "does not stand alone")],
)
async def test_a_shared_name_is_replaced_by_its_description(phrase, verdict):
    jobs = islice(document_jobs(lambda: [FILM, PERSON], 9, 0), 2)
    said = ("Question: Where was Ada Berg born?\nAnswer: Bergen", phrase)
    (draft,) = [d for job in jobs if (d := await written(job, *said)).task.difficulty == "hard"]
    assert (draft.verdict, draft.task.group) == (verdict, FILM.title)
    assert verdict != "kept" or draft.task.question == "Where was the director of Night Tide born?"


async def test_in_a_manual_the_answer_is_a_term_that_a_sentence_explains():
    text = (
        "Run it. ```sh `no` ``` The [`--dry-run`](a.md) option lists old files, and deletes none."
    )
    job = next(document_jobs(lambda: [Passage("Cleaning", text + FILLER)], 9, 0))
    draft = await written(job, "Which option only lists old files?")
    assert (draft.task.answers, draft.verdict) == (("--dry-run",), "kept")


async def test_a_long_document_waits_its_turn_and_examples_set_the_style():
    long = [Passage("Long", f"part {n}." + FILLER * 2) for n in range(50)]
    jobs = list(islice(document_jobs(lambda: [*long, PERSON], 9, 0), 2))
    assert {(await written(job, "")).task.group for job in jobs} == {"Long", "Ada Berg"}

    class Listening(ScriptedChat):
        async def reply(self, messages, settings):
            self.system = messages[0]["content"]
            return await super().reply(messages, settings)

    await jobs[0](Writer(model := Listening(""), ["wheres my parcel"], Session(0)))
    assert model.system.endswith("- wheres my parcel")


def made(count, sources):
    return [
        Task(f"{MADE}x{n}", f"What is thing {n}?", ("a",), "text", "d", group=f"doc{n % sources}")
        for n in range(count)
    ]


SIZES = {"test": 50, "dev": 50, "sft": 60, "rl": 60, "comas": 0}


def test_with_no_test_set_whole_documents_are_held_out():
    tasks, splits = made(100, 20), {name: [] for name in SIZES}
    assert deal_made(tasks, splits, SIZES, [], 0) == []
    source = {task.id: task.group for task in tasks}
    of = {name: {source[task.id] for task in own} for name, own in splits.items()}
    assert not of["test"] & (of["dev"] | of["sft"] | of["rl"]) and not of["dev"] & of["sft"]
    assert (len(splits["test"]), len(splits["dev"]), sum(map(len, splits.values()))) == (
        15,
        10,
        100,
    )


def test_made_tasks_never_enter_the_users_test_set_or_repeat_its_questions():
    own = [Task("mine/1", "what is thing 7", ("a",), "text", "d")]
    splits = {name: [] for name in SIZES} | {"test": list(own)}
    (repeat,) = deal_made(made(100, 2), splits, SIZES, own, 0)
    assert (splits["test"], repeat.id, len(splits["dev"])) == (own, f"{MADE}x7", 9)
