"""One turn of an agent whose tools the caller runs. Each request has the whole conversation."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from coa_core.data.files.record import BrokenRecord, Record
from coa_core.distill.log_layouts import events_of
from coa_core.distill.logs import conversation_of
from coa_core.rollouts.agent import Agent, format_of
from coa_core.rollouts.episode import Usage
from coa_core.rollouts.formats import BAD_CALL, replay
from coa_core.rollouts.native_format import assistant_turn
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import ToolSpec
from coa_core.system.errors import BadQuestion
from coa_core.types import AssistantTurn, Sampling, derive_seed

_TRIES = 3  # A call that cannot be run is shown its error, as in training.


class ToolStep(NamedTuple):
    turn: AssistantTurn
    truncated: bool
    usage: Usage


async def next_step(
    agent: Agent,
    messages: Sequence[Mapping[str, Any]],
    tools: Sequence[Mapping[str, Any]],
    temperature: float,
    seed: int,
) -> ToolStep:
    """The caller's system message takes the place of `agent.system`."""
    specs, row = _specs(agent, tools), Record("messages", {}, {})
    try:
        events = list(events_of(row, list(messages)))
        called = {
            e.text: ToolSpec.of_function({"name": e.text}) for e in events if e.kind == "call"
        }
        question, blocks = conversation_of(row, events, called | {s.name: s for s in specs})
    except BrokenRecord as error:
        raise BadQuestion(str(error)) from None
    system = "\n\n".join(event.text for event in events if event.kind == "system")
    settings = agent.settings.model_copy(update={"system": system or agent.settings.system})
    fmt = format_of(agent.policy.tokens, specs, settings, agent.distilled)
    episode = replay(fmt, question, blocks)
    for number in range(_TRIES):
        sampling = Sampling(settings.max_tokens, temperature, fmt.stop, derive_seed(seed, number))
        turn = fmt.read(sample := await episode.generate(agent.policy, sampling))
        calls = [call for call in turn.calls if call.tag != BAD_CALL]
        if calls or not turn.calls:
            break
        fmt.supply(episode, [Block("observation", f"Error: {c.text}") for c in turn.calls])
    said = assistant_turn(turn._replace(calls=calls).blocks, specs)
    return ToolStep(said, sample.finish == "length", episode.usage)


def _specs(agent: Agent, tools: Sequence[Mapping[str, Any]]) -> list[ToolSpec]:
    """A tool that is declared as the agent knows it is spelt as it was in training."""
    declared = map(ToolSpec.of_function, tools)
    known = agent.tools.specs
    return [next((k for k in known if k.function == spec.function), spec) for spec in declared]
