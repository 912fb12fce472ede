"""The student, the teacher and the `plain` baseline on a database."""

import json

import pytest

from coa_core.distill.teacher.run import PROMPTS, TeacherSettings
from coa_core.distill.teacher.solver import Teacher
from coa_core.evaluation.plain import PlainSolver
from coa_core.rollouts.agent import Agent, format_of
from coa_core.rollouts.formats import replay
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.toolbox import Toolbox
from coa_core.sql.catalogue import setup_for
from coa_core.types import Problem
from tests.sql.conftest import toolbox
from tests.tiny import ScriptedChat, ScriptedPolicy, renderer

PROBLEM = Problem("1", "How many items?", "sql", "sql", setup_for("shop"))
GOOD, BAD = "SELECT count(*) FROM item", "SELECT count(*) FROM items"
NATIVE = AgentSettings(format="native", max_tool_calls=3)


def call(query, as_text=False):
    arguments = json.dumps({"query": query}) if as_text else {"query": query}
    return f"<tool_call>\n{json.dumps({'name': 'sql', 'arguments': arguments})}\n</tool_call>"


async def episode(shop, *turns, setup=PROBLEM.setup):
    policy = ScriptedPolicy(*([*renderer().encode(turn), renderer().end] for turn in turns))
    agent = Agent(policy, toolbox({"databases": shop}), NATIVE, True)
    return await agent.run(PROBLEM.question, 0.0, 0, setup)


@pytest.mark.parametrize(
    ("turns", "answer"),
    [
        ([call(GOOD), "There are 4."], GOOD),
        ([call(GOOD, as_text=True), ""], GOOD),
        ([call(BAD), call(GOOD), "Done."], GOOD),
        ([call(GOOD), call(BAD), call("DESCRIBE item"), "Done."], GOOD),
        ([call(GOOD), call(BAD), call(BAD)], GOOD),
        ([call(BAD), "Sorry."], BAD),
        ([call(BAD), f"Use this:\n```sql\n{GOOD}\n```"], GOOD),
        ([call(GOOD)] * 2, GOOD),
        ([call(f"{GOOD} LIMIT {n}") for n in range(1, 5)], None),
        (["<tool_call>{", "<tool_call>{", call(GOOD), ""], GOOD),
        (["<tool_call>{", "I cannot."], None),
    ],
)
async def test_the_answer_is_the_last_query_that_ran(shop, turns, answer):
    assert (await episode(shop, *turns)).answer == answer


async def test_a_task_of_another_kind_is_answered_in_words(shop):
    assert (await episode(shop, call(GOOD), "4", setup=None)).answer == "4"


async def test_the_schema_comes_first_and_a_run_is_replayed_as_it_was_played(shop):
    played = await episode(shop, call(BAD), call(GOOD), "Done.")
    text = renderer().decode(played.episode.tokens)
    assert text.index("item(id, title") < text.index(PROBLEM.question)
    fmt = format_of(renderer(), toolbox({"databases": shop}).specs, NATIVE)
    taught = replay(fmt, PROBLEM.question, played.blocks)
    assert taught.tokens == played.episode.tokens
    assert renderer().decode([taught.tokens[at] for at in taught.written]) == f"{call(GOOD)}Done."


def teacher(shop, chat, **settings):
    models = {role: chat for role, _ in PROMPTS.values()}
    return Teacher(models, toolbox({"databases": shop}, **settings), TeacherSettings(), 0)


async def test_the_teacher_mends_a_query_that_fails(shop):
    chat = ScriptedChat(f"**Needed:** item\n**Query:** {BAD}", f"```sql\n{GOOD}\n-- all\n;\n```")
    run = await teacher(shop, chat)(PROBLEM)
    assert [(tag, text) for tag, text in run.blocks if tag in ("plan", "sql", "answer")] == [
        *[("plan", "item"), ("sql", BAD), ("sql", GOOD), ("answer", "Done.")]
    ]
    assert "Did you mean item?" in chat.requests[1] and run.response == f"<answer>{GOOD}</answer>"


async def test_the_teacher_looks_up_a_large_schema(shop):
    chat = ScriptedChat("item", GOOD)
    run = await teacher(shop, chat, max_schema_chars=40)(PROBLEM)
    assert [text for tag, text in run.blocks if tag == "sql"] == ["DESCRIBE item", GOOD]
    assert ["price" in request for request in chat.requests] == [False, True]


async def test_plain_gets_the_schema_and_no_tool(shop):
    chat = ScriptedChat(GOOD)
    plain = PlainSolver(chat, Toolbox([]), 99, 0.0, 0, "", toolbox({"databases": shop}))
    attempt = await plain(PROBLEM)
    assert chat.requests[0].startswith("Tables of the SQLite database:\nmaker(")
    assert (attempt.response, attempt.usage.tool_calls) == (GOOD, 0)
