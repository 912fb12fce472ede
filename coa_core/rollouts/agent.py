"""Chain-of-Agents: one model plays every agent, and the runtime runs its tool calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from coa_core.rollouts.episode import Episode, Policy
from coa_core.rollouts.evidence import support
from coa_core.rollouts.formats import BAD_CALL, Format, first_message
from coa_core.rollouts.native_format import NativeFormat
from coa_core.rollouts.native_template import native_template
from coa_core.rollouts.tag_format import TagFormat
from coa_core.rollouts.tags import SUPPLIED, USER, Block
from coa_core.rollouts.toolbox import REPEATED, CallOutcome, Toolbox, ToolSpec
from coa_core.types import Message, Reply, Sampling, Setup, Tokens, derive_seed

if TYPE_CHECKING:
    from coa_core.rollouts.settings import AgentPrompt, AgentSettings


def format_of(
    codec: Tokens, specs: Sequence[ToolSpec], settings: "AgentPrompt", distilled: bool = True
) -> Format:
    if (
        settings.format == "native"
    ):  # Only a distilled model has learnt to keep its reasoning short.
        return NativeFormat(native_template(codec, thinking=distilled), specs, settings.system)
    return TagFormat(codec, specs, settings.system, distilled)


class CallTurn(NamedTuple):
    """Where a turn that called a tool, and the result, lie among an episode's tokens."""

    start: int
    end: int
    result_end: int
    outcome: CallOutcome  # of its last call


@dataclass(frozen=True)
class Rollout:
    episode: Episode
    pieces: list[tuple[str, bool]]  # text, and whether the model wrote it
    answer: str | None  # from the model's own last turn, so never from an observation
    truncated: bool
    blocks: list[Block] = field(default_factory=list)  # the same in every format
    tidy: bool = True  # whether the model wrote nothing but blocks that could be used
    state_reward: float | None = None
    call_turns: Sequence[CallTurn] = ()

    @property
    def transcript(self) -> str:
        return "".join(text for text, _ in self.pieces)

    @property
    def well_formed(self) -> bool:
        """Blocks and nothing else, with a plan first and an answer last."""
        tags = [block.tag for block in self.blocks if block.tag not in ("think", *SUPPLIED)]
        return self.tidy and tags[:1] == ["plan"] and self.answer is not None


@dataclass(frozen=True)
class Agent:
    policy: Policy
    tools: Toolbox
    settings: "AgentSettings"
    distilled: bool  # whether it has been through SFT
    on_result: Callable[[str], None] | None = None  # hears what the runtime supplies

    async def run(
        self, question: str, temperature: float, seed: int, setup: Setup | None = None
    ) -> Rollout:
        codec, limits = self.policy.tokens, self.settings
        fmt = format_of(codec, self.tools.specs, limits, self.distilled)
        async with self.tools.episode(question, setup, seed) as world:
            blocks = world.first_blocks
            episode = fmt.start(first_message(question, blocks)[0])
            calls, results = list[Block](), list[str]()
            tidy, turns = True, list[CallTurn]()
            for number in count():
                left = limits.max_tokens - len(episode.written)
                sampling = Sampling(left, temperature, fmt.stop, derive_seed(seed, number))
                turn = fmt.read(sample := await episode.generate(self.policy, sampling))
                tidy &= turn.tidy and all(call.tag != BAD_CALL for call in turn.calls)
                repeats = [world.is_repeat(call, calls) for call in turn.calls]
                if world.ends_at_a_repeat and repeats and all(repeats):
                    blocks += turn.blocks
                    turn = turn._replace(calls=[], answer="")
                    break
                if turn.calls and len(calls) + len(turn.calls) <= limits.max_tool_calls:
                    blocks += turn.steps
                    supplied = [await _result(world, call, calls, episode) for call in turn.calls]
                    blocks += (b for pair in zip(turn.calls, supplied, strict=True) for b in pair)
                else:
                    blocks += turn.blocks
                    if turn.answer is None or (said := await world.user_turn(turn.answer)) is None:
                        break
                    blocks += (supplied := [Block(USER, said)])
                end = len(episode.tokens)
                fmt.supply(episode, supplied)
                results.append(fmt.readable(supplied))
                if self.on_result:
                    self.on_result(results[-1])
                if turn.calls:
                    outcome = world.outcome(turn.calls[-1], supplied[-1])
                    turns.append(
                        CallTurn(end - len(sample.tokens), end, len(episode.tokens), outcome)
                    )
            answer = None if turn.calls else world.answer(turn.answer, blocks)
            reward = await world.reward()
        truncated = turn.answer is None and (bool(turn.calls) or sample.finish == "length")
        pieces = [(text if own else results.pop(0), own) for text, own in episode.pieces(codec)]
        return Rollout(episode, pieces, answer, truncated, blocks, tidy, reward, turns)

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        """The agent as a member of a team. Asked for an answer, it works with its tools; asked
        for a plan or a verdict, it replies as a chat model."""
        if not (problem := settings.problem):
            episode = Episode.start(self.policy.tokens, messages)
            sample = await episode.generate(self.policy, settings)
            text = settings.cut(self.policy.tokens.decode(sample.tokens))
            return episode.usage.as_reply(text, sample.finish == "length")
        rollout = await self.run(
            problem.question, settings.temperature, settings.seed, problem.setup
        )
        if rollout.answer is not None:
            text = str(Block("answer", rollout.answer))
        elif self.distilled or rollout.truncated:
            text = ""
        else:  # A chat model's plain last words count, as they would if it had no tools.
            text = "".join(piece for piece, own in rollout.pieces[-1:] if own)
        return replace(
            rollout.episode.usage.as_reply(text, rollout.truncated),
            logprob=sum(rollout.episode.logprobs),
            supported=support(problem, rollout.answer, rollout.blocks),
        )


async def _result(world: Toolbox, call: Block, earlier: list[Block], episode: Episode) -> Block:
    if call.tag == BAD_CALL:
        output = f"Error: {call.text}"
    elif world.is_repeat(call, earlier):
        output = REPEATED
    else:
        output = await world.call(call)
        episode.usage.tool_calls += 1
    earlier.append(call)
    return Block("observation", output)
