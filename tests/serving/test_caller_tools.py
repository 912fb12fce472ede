"""`coa serve` in the official client's ordinary tool loop."""

import json
from dataclasses import replace

import openai
import pytest

from coa_core.rollouts.agent import format_of
from coa_core.rollouts.conversation import tag_of
from coa_core.rollouts.formats import replay
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import Toolbox, ToolSpec
from coa_core.serving.assistant import _AgentSolver
from tests.serving.test_serve import served
from tests.tiny import ScriptedPolicy

SPEC = ToolSpec("getOrder", "Finds.", {"type": "object", "properties": {"n": {"type": "integer"}}})
RUN = [Block("plan", "Look."), Block("getOrder", '{"n": 7}'), Block("observation", "Lost.")]
TURNS = {
    "tags": ['<plan>Look.</plan><getOrder>{"n": 7}</getOrder>', "<answer>Sorry.</answer>"],
    "native": [
        "<think>Plan: Look.</think>"
        '<tool_call>{"name": "getOrder", "arguments": {"n": 7}}</tool_call>',
        "Sorry.",
    ],
}


@pytest.mark.parametrize("fmt", TURNS)
async def test_calls_go_to_the_caller_and_its_results_come_back_as_in_training(fmt):
    policy, settings = ScriptedPolicy(*TURNS[fmt]), AgentSettings(format=fmt, system="S")
    messages, asked = (
        [{"role": "user", "content": "Q?"}],
        {"model": "any", "tools": [SPEC.function]},
    )
    async with served(solver=_AgentSolver(policy, Toolbox([]), settings, True)) as (client, _):
        (first,) = (await client.chat.completions.create(messages=messages, **asked)).choices
        (call,) = first.message.tool_calls
        assert (first.finish_reason, json.loads(call.function.arguments)) == (
            "tool_calls",
            {"n": 7},
        )
        messages += [first.message, {"role": "tool", "tool_call_id": call.id, "content": "Lost."}]
        (last,) = (await client.chat.completions.create(messages=messages, **asked)).choices
        assert (last.finish_reason, last.message.content) == ("stop", "Sorry.")
        with pytest.raises(openai.BadRequestError, match="follows no call"):
            await client.chat.completions.create(messages=messages[::2], **asked)
    assert (
        policy.contexts[1] == replay(format_of(policy.tokens, [SPEC], settings), "Q?", RUN).tokens
    )


@pytest.mark.parametrize("name", ["think", "answer", "2fa code"])
@pytest.mark.parametrize(
    ("fmt", "rest"), [("native", ' {"n": 7}}</tool_call>'), ("tags", '{"n": 7}</%s>')]
)
async def test_a_call_can_be_demanded_of_a_tool_with_any_name(fmt, rest, name):
    policy = ScriptedPolicy(rest.replace("%s", tag_of(name)))
    agent = _AgentSolver(policy, Toolbox([]), AgentSettings(format=fmt), True)
    tools = [SPEC.function, replace(SPEC, name=name).function]
    asked = {"model": "any", "messages": [{"role": "user", "content": "Q?"}], "tools": tools}
    async with served(solver=agent) as (client, _):
        choice = {"type": "function", "function": {"name": name}}
        (reply,) = (await client.chat.completions.create(**asked, tool_choice=choice)).choices
        with pytest.raises(openai.BadRequestError, match="not in `tools`"):
            await client.chat.completions.create(**asked | {"tools": tools[:1]}, tool_choice=choice)
    (call,) = reply.message.tool_calls
    assert (call.function.name, call.function.arguments) == (name, '{"n": 7}')


async def test_words_beside_a_call_reach_the_caller():
    policy = ScriptedPolicy(
        'One moment.<tool_call>{"name": "getOrder", "arguments": {}}</tool_call>'
    )
    agent = _AgentSolver(policy, Toolbox([]), AgentSettings(format="native"), True)
    asked = {"messages": [{"role": "user", "content": "Q?"}], "tools": [SPEC.function]}
    async with served(solver=agent) as (client, _):
        (reply,) = (await client.chat.completions.create(model="any", **asked)).choices
    assert (reply.message.content, len(reply.message.tool_calls)) == ("One moment.", 1)


async def test_a_stream_carries_the_call():
    agent = _AgentSolver(
        ScriptedPolicy(*TURNS["native"]), Toolbox([]), AgentSettings(format="native"), True
    )
    asked = {"messages": [{"role": "user", "content": "Q?"}], "tools": [SPEC.function]}
    async with (
        served(solver=agent) as (client, _),
        client.chat.completions.stream(model="any", **asked) as stream,
    ):
        (choice,) = (await stream.get_final_completion()).choices
    assert (choice.finish_reason, choice.message.tool_calls[0].function.name) == (
        "tool_calls",
        "getOrder",
    )
