"""What `coa serve` reads of a request. A field that it could not honour is refused."""

import random
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, PositiveInt, model_validator

from coa_core.data.logs.messages import Unreadable, standard_messages
from coa_core.rollouts.conversation import Conversation
from coa_core.system.errors import BadQuestion
from coa_core.types import Kind, Sampling


class _Text(BaseModel):
    type: Literal["text"]
    text: str


class _Function(BaseModel):
    name: str = Field(min_length=1, max_length=256)
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(BaseModel):
    type: Literal["function"]
    function: _Function


class _Message(BaseModel, extra="allow"):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Text] | None = None

    @property
    def text(self) -> str:
        return (
            self.content
            if isinstance(self.content, str)
            else "\n".join(p.text for p in self.content or ())
        )


class _StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel, extra="allow"):
    messages: list[_Message] = Field(min_length=1)
    stream: bool | None = False
    stream_options: _StreamOptions | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    seed: int | None = None
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    stop: str | list[str] | None = None
    n: Literal[1] | None = 1
    tools: list[_Tool] | None = None
    tool_choice: Literal["auto", "none", "required"] | _Tool | None = None
    parallel_tool_calls: bool | None = None
    domain: str | None = None  # these two are ours, for teams
    kind: Kind | None = None

    @model_validator(mode="after")
    def _can_be_served(self) -> Self:
        if self.messages[-1].role not in ("user", "tool"):
            raise ValueError("the last message must be the user's, or a tool's")
        if not self.tools and any(
            each.role == "tool" or each.content is None for each in self.messages
        ):
            raise ValueError("a conversation with tool calls needs `tools`")
        if self.tool_choice not in (None, "auto", "none") and not self.must_call:
            raise ValueError("`tool_choice` asks for a tool that is not in `tools`")
        extra = self.model_extra or {}
        for name in ("functions", "logprobs", "logit_bias"):
            if extra.get(name):
                raise ValueError(f"`{name}` is not supported")
        if extra.get("response_format") not in (None, {"type": "text"}):
            raise ValueError("`response_format` is not supported")
        return self

    @property
    def must_call(self) -> list[str]:
        """The tools of which the reply must call one, if it must."""
        names, choice = [tool.function.name for tool in self.tools or ()], self.tool_choice
        if isinstance(choice, _Tool):
            return [name for name in names if name == choice.function.name]
        return names if choice == "required" else []

    @property
    def conversation(self) -> Conversation:
        given = self.model_dump(include={"messages", "tools"})
        try:
            messages = standard_messages(given["messages"])
        except Unreadable as error:
            raise BadQuestion(str(error)) from None
        if not any(each["role"] == "user" for each in messages):
            raise BadQuestion("There is no message of the user's.")
        return Conversation(messages, [] if self.tool_choice == "none" else given["tools"] or [])

    @property
    def question(self) -> str:
        """The agent works in one turn, so earlier messages come before the question as text."""
        *earlier, last = self.messages
        return "".join(f"{each.role.capitalize()}: {each.text}\n\n" for each in earlier) + last.text

    @property
    def options(self) -> dict[str, Any]:
        given = self.model_dump(
            include={"temperature", "seed", "domain", "kind"}, exclude_none=True
        )
        most = self.max_completion_tokens or self.max_tokens
        return {"seed": random.getrandbits(31), "max_tokens": most} | given

    def cut(self, answer: str) -> str:
        """`stop` applies to the answer alone. In the work before it, it would end a tool call."""
        stops = [self.stop] if isinstance(self.stop, str) else self.stop or []
        return Sampling(0, stop=tuple(filter(None, stops))).cut(answer)
