"""Params name a model by a Hugging Face name, a folder, or an OpenAI-compatible endpoint."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    field_validator,
)

from coa_core.models.settings import INT8
from coa_core.net.service import Service
from coa_core.system.settings import Settings

_BASE_TIMEOUT_S = 300.0
_SLOWEST_TOKENS_PER_S = 5  # of one reply from a large model on a fully loaded server


class Price(Settings):
    input: NonNegativeFloat
    """The price of a million prompt tokens."""
    output: NonNegativeFloat
    """The price of a million generated tokens."""

    def of(self, prompt_tokens: float, generated_tokens: float) -> float:
        return (prompt_tokens * self.input + generated_tokens * self.output) / 1e6


class Endpoint(Service):
    url: str
    """The base address of the server, such as http://127.0.0.1:8000/v1."""
    model: str = Field(min_length=1)
    """The name under which the server knows the model."""
    name: str = ""
    """A name that stands for `url` in the cache, so that replies survive a change of address."""
    revision: str = ""
    """Change this label when the server has new weights, so that no cached reply is used."""
    concurrency: PositiveInt = 16
    """The most requests that are sent to the server at once."""
    retries: NonNegativeInt = 5
    """How often a request is sent again after a passing failure, with waits that double."""
    timeout_s: PositiveFloat | None = None
    """The seconds that one try may take. The default is 300, plus 1 for every 5 tokens allowed."""
    thinking_tokens: NonNegativeInt = 0
    """The tokens that are added to every limit for a reasoning model's trace. With 0, a model that
    turns out to think gets 4,096, and 16,384 if it uses those up."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """The request field in which the token limit is sent first. If it is refused, the other is."""
    extra_body: dict[str, JsonValue] = Field(default={})
    """Fields that are laid over every request, where `null` removes one. For a key, write
    `{env: NAME}`."""
    price: Price | None = None
    """What the provider charges, from which `coa try` estimates the cost of a run."""

    execution_only = ("concurrency", "retries", "timeout_s", "max_tokens_field", "price")

    @field_validator("extra_body")
    @classmethod
    def _keeps_the_protocol(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if fixed := sorted(body.keys() & {"model", "messages", "stream", "n"}):
            raise ValueError(f"cannot set {', '.join(fixed)}")
        return body

    def idle_keys(self) -> set[str]:
        """Returns `url` if a name is set. Without one, only the address identifies the server."""
        return {"url"} if self.name else set()

    def timeout_for(self, max_tokens: int) -> float:
        return self.timeout_s or _BASE_TIMEOUT_S + max_tokens / _SLOWEST_TOKENS_PER_S

    def __hash__(self) -> int:
        return hash((self.url, self.model))


def _form(value: Any) -> str:
    return "(endpoint)" if isinstance(value, dict | Endpoint) else "(name)"


def _trainable(name: str) -> str:
    if name.endswith(INT8):
        raise ValueError(f"a model that is trained cannot be in int8; remove `{INT8}`")
    return name


ModelName = Annotated[str, Field(min_length=1), AfterValidator(_trainable)]

ChatModel = Annotated[
    Annotated[str, Field(min_length=1), Tag("(name)")] | Annotated[Endpoint, Tag("(endpoint)")],
    Discriminator(_form),
]
