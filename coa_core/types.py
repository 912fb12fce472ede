"""Records and protocols that the packages exchange."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypedDict

Kind = Literal["text", "math", "choice", "code", "judged", "state", "sql", "decision"]
MADE = "model-labelled/"  # It begins the id of every task that `synthesize` made.


def derive_seed(*parts: object) -> int:
    """A 31-bit seed from (run seed, step, task, sample, ...), so arrival order never matters."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=4).digest()) >> 1


@dataclass(frozen=True)
class Setup:
    """What a task gives its environment. No model ever sees it."""

    columns: str  # the task's row, as a JSON object
    rewarded: bool  # whether the final state may be graded


@dataclass(frozen=True)
class Problem:
    """The part of a task that a program may see."""

    id: str
    question: str
    kind: Kind
    domain: str
    setup: Setup | None = None

    @property
    def shared_context(self) -> str:
        """Problems with the same one have prompts that begin alike, and are cheapest together."""
        if self.setup and self.kind == "decision":
            return self.setup.columns.partition(",")[0]  # This names its conversation.
        return self.setup.columns if self.setup and self.kind == "sql" else ""

    @property
    def row(self) -> dict[str, Any]:
        """Returns the columns that tables of results hold."""
        return {"id": self.id, "question": self.question, "kind": self.kind, "domain": self.domain}


@dataclass(frozen=True)
class CodeTests:
    """Assert-style `checks`, or `stdin` and `stdout` pairs."""

    checks: str = ""  # runs after the solution, and raises if it is wrong
    entry_point: str = ""
    stub: str = ""  # imports and signature, which a bare function body continues
    stdin: tuple[str, ...] = ()
    stdout: tuple[str, ...] = ()


@dataclass(frozen=True)
class Task:
    """A question with its gold answers. A `choice` task's answer is a letter of `options`."""

    id: str
    question: str
    answers: tuple[str, ...]
    kind: Kind
    domain: str
    difficulty: str = ""
    options: tuple[str, ...] = ()  # texts of A, B, ...; the question shows them too
    tolerance: float = 0.0  # relative, for `math`
    tests: CodeTests | None = None
    decimal_mark: str = "."  # "," where responses write 1.234,5
    setup: Setup | None = None
    group: str = ""  # Tasks that share one stay in one split, and count as one cluster.

    @property
    def labelled(self) -> bool:
        """Whether there is anything to grade it by."""
        by_state = self.kind == "state" and self.setup is not None and self.setup.rewarded
        return by_state or self.tests is not None or any(self.answers)

    @property
    def problem(self) -> Problem:
        return Problem(self.id, self.question, self.kind, self.domain, self.setup)


@dataclass(frozen=True)
class Passage:
    title: str
    text: str


@dataclass(frozen=True)
class Grade:
    correct: bool | None  # None is "ungraded", and comes with a reason
    reason: str = ""
    f1: float | None = None  # `text` tasks only


@dataclass(frozen=True)
class Solution:
    """One graded episode, as a reward function gets it."""

    question: str
    gold: tuple[str, ...]
    domain: str
    answer: str | None  # the model's last <answer> block
    transcript: str  # with the observations
    correct: bool
    f1: float  # of a text answer; for other kinds 0 or 1
    well_formed: bool
    generated_tokens: int
    tool_calls: int
    state_reward: float | None = None  # what the environment gave its final state


class Grader(Protocol):
    async def __call__(self, task: Task, response: str) -> Grade: ...


class Tool(Protocol):
    """Called with the text between its tags. Raises `Outage` when the fault is not the model's."""

    @property
    def tag(self) -> str: ...

    @property
    def description(self) -> str: ...

    async def __call__(self, text: str) -> str: ...


@dataclass(frozen=True)
class Sampling:
    """There is no top-k or top-p: the learner could not reproduce their log-probabilities."""

    max_tokens: int
    temperature: float = 1.0  # 0 is greedy
    stop: tuple[str, ...] = ()
    seed: int = 0
    choices: tuple[str, ...] = ()  # for a `Chat`: its reply is one of these, or "" if unreadable
    allowed: tuple[int, ...] = ()  # for a `Sampler`: the only tokens that it may draw
    problem: Problem | None = None  # for an agent as a `Chat`: solve this with tools, do not chat
    # Any other reply is a failure, which a later run may not meet, so an endpoint's is not cached.
    is_readable: Callable[[str], bool] = field(default=bool, compare=False)

    def stop_index(self, text: str) -> int | None:
        """Where the first stop string begins. White space that opens the text is never one."""
        start = len(text) - len(text.lstrip())
        found = (text.find(stop, start if stop.isspace() else 0) for stop in self.stop)
        return min((index for index in found if index >= 0), default=None)

    def cut(self, text: str) -> str:
        """The text up to its first stop string. The result holds no stop string."""
        kept = text[: self.stop_index(text)]
        return kept.lstrip() if any(stop in kept for stop in self.stop) else kept

    @property
    def cache_key(self) -> dict[str, object]:
        """Optional fields count only when they are set, so adding one orphans no cached reply."""
        optional = {"choices": self.choices, "allowed": self.allowed}
        return {
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            "stop": self.stop,
            "seed": self.seed,
        } | {name: value for name, value in optional.items() if value}


@dataclass(frozen=True)
class Sample:
    """Every sampled token, the one that completed a stop string or ended the turn included."""

    tokens: list[int]
    logprobs: list[float]  # at the sampling temperature; at 1 when greedy
    finish: Literal["stop", "end", "length"]
    version: int  # of the weights


class Sampler(Protocol):
    async def sample(self, tokens: Sequence[int], settings: Sampling) -> Sample: ...


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]


class AssistantTurn(NamedTuple):
    reasoning: str
    text: str
    calls: Sequence[ToolCall | None]  # None is one that cannot be read


class Tokens(Protocol):
    """A model's tokenizer and chat template."""

    name: str
    end: int  # the token that ends an assistant turn
    ends: frozenset[int]  # all tokens that may do so

    def prompt(self, messages: Sequence["Message"]) -> list[int]: ...

    def encode(self, text: str) -> list[int]:
        """Plain text: never a control token, whatever the text holds."""

    def decode(self, tokens: Sequence[int]) -> str: ...

    def decode_keeping(self, tokens: Sequence[int], markers: Sequence[str]) -> str: ...

    def veiled(self, value: Any) -> Any: ...

    def render(
        self,
        messages: list[Any],
        opened: bool,
        thinking: bool,
        tools: list[Any] | None,
        prelude: str,
    ) -> str: ...

    def tokens_of(self, text: str) -> list[int]: ...

    def __hash__(self) -> int: ...


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Reply:
    text: str  # without the stop string or a reasoning trace
    prompt_tokens: int
    generated_tokens: int
    truncated: bool
    cached_tokens: int = 0  # of the prompt: those that a prefix cache spares
    tool_calls: int = 0  # of an agent that replies for a team
    calls: int = 1
    cost: float = 0.0  # of a pool member: its tokens, or their price
    reasoning: str = ""  # the trace of a model that thinks before it answers
    logprob: float | None = None  # of all that a local model wrote
    supported: bool | None = None  # whether an agent's tool results bear its answer out


class Chat(Protocol):
    """A model that is only talked to: a teacher role, a judge, a member of the pool."""

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply: ...
