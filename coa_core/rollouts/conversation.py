"""A conversation in OpenAI's chat protocol, whose tools someone else runs.

Training on a log, scoring a decision in one, and serving a caller's tools all spell it here, so the
model meets the same tokens in each.
"""

import json
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from coa_core.rollouts.agent import Agent, Rollout, format_of
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.formats import BAD_CALL, Format, replay
from coa_core.rollouts.native_format import NativeFormat, assistant_turn, labelled_steps
from coa_core.rollouts.prompting import choose
from coa_core.rollouts.tags import ROLE_TAGS, SUPPLIED, TAG_NAME, USER, Block, read_blocks
from coa_core.rollouts.toolbox import ToolSpec, as_json, json_object
from coa_core.types import AssistantTurn, Problem, Sampling, Tokens, ToolCall, derive_seed

if TYPE_CHECKING:
    from coa_core.rollouts.settings import AgentPrompt

ChatMessage = dict[str, Any]


@dataclass(frozen=True)
class Conversation:
    messages: list[ChatMessage]
    tools: list[dict[str, Any]]
    declared: bool = True  # If not, the tools were told from the calls in the log.

    @classmethod
    def of(cls, stored: str) -> Self:
        found = json.loads(stored)
        return cls(found["messages"], found["tools"], found["declared"])

    @property
    def system(self) -> str:
        return self.messages[0]["content"] if self.messages[0]["role"] == "system" else ""

    def fitted(self, ours: Sequence[ToolSpec]) -> tuple[Self, list[ToolSpec]]:
        """The conversation as this workspace's agent would have it, and the tools to show it.

        Declared tools stay. Otherwise, unless the log calls only other tools, it gets the
        workspace's, and a call of a text tool takes that tool's name for its argument.
        """
        theirs = [ToolSpec.of_function(tool) for tool in self.tools]
        by_name = {spec.name: spec for spec in ours}
        if self.declared or (theirs and not any(spec.name in by_name for spec in theirs)):
            return self, [next((o for o in ours if o.function == s.function), s) for s in theirs]
        messages = deepcopy(self.messages)
        for function in (c["function"] for each in messages for c in each.get("tool_calls", ())):
            spec, given = by_name.get(function["name"]), json_object(function["arguments"]) or {}
            if spec and spec.parameters is None and len(given) == 1:
                (value,) = given.values()
                is_list = isinstance(value, list) and all(isinstance(v, str) for v in value)
                text = as_ours(spec.name, "|".join(value) if is_list else spec.text(given))
                function["arguments"] = as_json(spec.arguments(text))
        specs = [*ours, *(spec for spec in theirs if spec.name not in by_name)]
        return replace(self, messages=messages, tools=[s.function for s in specs]), specs

    def as_blocks(self, specs: Sequence[ToolSpec]) -> tuple[str, list[Block], set[int]]:
        """Returns the question, the later tagged blocks, and the places of those not learnt.

        There each call is followed by its result, and words beside a call are a thought.
        """
        by_name, first = {spec.name: spec for spec in specs}, _first_reply(self.messages)
        blocks, unlearnt = list[Block](), set[int]()
        for at, turn, results, said in _turns(self.messages):
            tagged = read_blocks(turn.text)
            own = list(labelled_steps(turn.reasoning))
            if any(block.tag in ROLE_TAGS[1:] for block in tagged):
                rest = re.sub(rf"(?s)<({TAG_NAME})>.*?</\1>", "", turn.text).strip()
                own += [Block("think", rest)] * bool(rest) + tagged
            elif turn.text:
                own.append(Block("think" if turn.calls else "answer", turn.text))
            for number, (name, arguments) in enumerate(filter(None, turn.calls)):
                text = by_name[name].text(arguments) if name in by_name else as_json(arguments)
                own.append(Block(tag_of(name), text))
                own += (Block("observation", each) for each in results[number : number + 1])
            if not is_learnt(self.messages, at):
                unlearnt.update(range(len(blocks), len(blocks) + len(own)))
            blocks += own + [Block(USER, said)] * bool(said)
        asked = (each["content"] for each in self.messages[:first] if each["role"] == "user")
        return "\n\n".join(asked).strip(), blocks, unlearnt

    def episode(
        self,
        codec: Tokens,
        specs: Sequence[ToolSpec],
        settings: "AgentPrompt",
        distilled: bool = True,
    ) -> tuple[Episode, Format]:
        """The agent's turns are marked as written. A system message replaces `agent.system`."""
        settings = settings.model_copy(update={"system": self.system or settings.system})
        if settings.format == "tags":
            fmt = format_of(
                codec, [replace(s, name=tag_of(s.name)) for s in specs], settings, distilled
            )
            return replay(fmt, *self.as_blocks(specs)), fmt
        fmt = format_of(codec, specs, settings, distilled)
        assert isinstance(fmt, NativeFormat)
        opening = self.messages[bool(self.system) : _first_reply(self.messages)]
        messages = [{"role": "system", "content": settings.system}] * bool(settings.system)
        messages += ({"role": each["role"], "content": each["content"] or ""} for each in opening)
        prompt = fmt.template.prompt(messages, [spec.function for spec in specs])
        episode = Episode(prompt, len(prompt))
        for at, turn, results, said in _turns(self.messages):
            if is_learnt(self.messages, at):
                episode.teach_tokens(fmt.template.spell(turn))
            else:
                episode.tokens += fmt.template.spell(turn)
            if results or said or at + 1 < len(self.messages):
                episode.tokens += fmt.template.continuation(results, said)
        return episode, fmt


def without_times(system: str) -> str:
    """A system prompt may say the date and the time, which make it no other prompt."""
    return re.sub(r"\d+(?:[-:/.T]\d+)+", "", system)


def calls_of(message: ChatMessage) -> list[ToolCall]:
    functions = (call["function"] for call in message.get("tool_calls", ()))
    return [ToolCall(each["name"], json_object(each["arguments"]) or {}) for each in functions]


def is_learnt(messages: Sequence[ChatMessage], at: int) -> bool:
    """A greeting before the user has spoken is context, and so is a turn of weight 0."""
    own = messages[at]
    is_turn = own["role"] == "assistant" and (own["content"] or own.get("tool_calls"))
    return bool(is_turn and own.get("weight", 1)) and at >= _first_reply(messages)


def tag_of(name: str) -> str:
    """A function's name, unless the tagged format cannot spell it or uses it for a role."""
    if re.fullmatch(TAG_NAME, name) and name not in (*ROLE_TAGS, *SUPPLIED, BAD_CALL):
        return name
    return "tool_" + re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)


def as_ours(tag: str, text: str) -> str:
    return f"```py\n{text}\n```" if tag == "code" and "```" not in text else text


def spelt_calls(calls: Sequence[ToolCall]) -> str:
    """A decision as JSON. It has no angle bracket, so it cannot be taken for a block."""
    return as_json([call._asdict() for call in calls]).replace("<", "\\u003c")


def _first_reply(messages: Sequence[ChatMessage]) -> int:
    roles = [each["role"] for each in messages] + ["user", "assistant"]
    return roles.index("assistant", roles.index("user"))


def _turns(messages: Sequence[ChatMessage]) -> Iterator[tuple[int, AssistantTurn, list[str], str]]:
    """Each turn's place, the turn, its results in the order of its calls, and the next words."""
    places = [n for n, each in enumerate(messages) if each["role"] == "assistant"]
    for at, end in zip(places, [*places[1:], len(messages)], strict=False):
        if at < _first_reply(messages):
            continue
        own, after = messages[at], messages[at + 1 : end]
        thought, text = "", own["content"] or ""
        if text.lstrip().startswith("<think>") and "</think>" in text:
            thought, _, text = text.partition("</think>")
        reasoning = own.get("reasoning_content") or thought.replace("<think>", "")
        ids = [call["id"] for call in own.get("tool_calls", ())]
        results = sorted(
            (each for each in after if each["role"] == "tool"),
            key=lambda each: ids.index(each["tool_call_id"]),
        )
        said = "\n\n".join(each["content"] for each in after if each["role"] != "tool")
        turn = AssistantTurn(reasoning.strip(), text.strip(), calls_of(own))
        yield at, turn, [each["content"] for each in results], said


class NextTurn(NamedTuple):
    turn: AssistantTurn  # with only the calls that can be run
    truncated: bool
    malformed: bool
    episode: Episode


async def next_turn(
    agent: Agent,
    conversation: Conversation,
    temperature: float,
    seed: int,
    tries: int = 1,
    must_call: Sequence[str] = (),
) -> NextTurn:
    """A call that cannot be run is shown its error, as in training, while there are `tries`.

    With `must_call`, the turn is begun as a call of whichever of those tools the model prefers.
    """
    conversation, specs = conversation.fitted(agent.tools.specs)
    codec, names = agent.policy.tokens, {tag_of(spec.name): spec.name for spec in specs}
    episode, fmt = conversation.episode(codec, specs, agent.settings, agent.distilled)
    episode = Episode(episode.tokens, len(episode.tokens))
    for number in range(tries):
        own, start = derive_seed(seed, number), len(episode.tokens)
        sampling = Sampling(agent.settings.max_tokens, temperature, fmt.stop, own)
        if must_call:
            await _begin_call(agent, fmt, episode, replace(sampling, choices=tuple(must_call)))
        sample = await episode.generate(agent.policy, sampling)
        parsed = fmt.read(replace(sample, tokens=episode.tokens[start:]))
        calls = [call for call in parsed.calls if call.tag != BAD_CALL]
        if calls or not parsed.calls or number + 1 == tries:
            break
        fmt.supply(episode, [Block("observation", f"Error: {c.text}") for c in parsed.calls])
    if isinstance(fmt, NativeFormat):
        turn = fmt.template.read(episode.tokens[start:])
        usable = (c for c, b in zip(turn.calls, parsed.calls, strict=False) if b.tag != BAD_CALL)
        turn = turn._replace(calls=list(usable))
    else:
        tagged = [replace(spec, name=tag_of(spec.name)) for spec in specs]
        turn = assistant_turn(parsed._replace(calls=calls).blocks, tagged)
        turn = turn._replace(calls=[ToolCall(names[n], a) for n, a in filter(None, turn.calls)])
    return NextTurn(turn, sample.finish == "length", len(calls) < len(parsed.calls), episode)


async def _begin_call(agent: Agent, fmt: Format, episode: Episode, sampling: Sampling) -> None:
    codec, is_native = agent.policy.tokens, isinstance(fmt, NativeFormat)
    before, after = fmt.template.around_name if isinstance(fmt, NativeFormat) else ("<", ">")
    names = tuple(name if is_native else tag_of(name) for name in sampling.choices)
    prompt = episode.tokens + codec.tokens_of(before)
    name, _ = await choose(agent.policy, prompt, replace(sampling, choices=names))
    episode.tokens += codec.tokens_of(before + codec.veiled(name or names[0]) + after)


async def run_problem(agent: Agent, problem: Problem, temperature: float, seed: int) -> Rollout:
    """A whole episode, or for a decision in a log the one next turn, whose calls are not run."""
    if problem.kind != "decision" or not problem.setup:
        return await agent.run(problem.question, temperature, seed, problem.setup)
    conversation = Conversation.of(problem.setup.columns)
    turn, truncated, malformed, episode = await next_turn(agent, conversation, temperature, seed)
    calls = [call for call in turn.calls if call]
    decided = not (truncated or malformed) and (calls or turn.text)
    pieces = [(agent.policy.tokens.decode(episode.tokens[episode.prompt_length :]), True)]
    return Rollout(episode, pieces, spelt_calls(calls) if decided else None, truncated)
