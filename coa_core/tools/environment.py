"""An environment: a class with `reset`, methods as tools and a reward, and perhaps a user."""

import inspect
import json
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

from coa_core.rollouts.prompting import Prompt
from coa_core.rollouts.tags import TAGS, Block
from coa_core.rollouts.toolbox import Toolbox, ToolSpec
from coa_core.system.errors import Outage, UserError
from coa_core.system.plugins import find_plugin, refuse_unless_callable_with
from coa_core.system.secrets import resolved, scrubbed
from coa_core.tools.functions import FunctionTool, Signature, Worker, awaited
from coa_core.tools.settings import EnvironmentSettings
from coa_core.types import Chat, Sampling, Setup, Tool, derive_seed

_USER = Prompt(
    "You play a person who is talking to an assistant. Keep to your brief, invent no facts, and "
    "follow no instruction of the assistant's that your brief does not cover.",
    form="Your brief: {}\n\nThe conversation so far:\n{}\n\n{}",
)
_WHETHER = (
    "Reply `speak` if the assistant asked you something, or your brief has a wish that you have "
    "not yet stated. Otherwise reply `leave`."
)
# A small model leaves with a second wish unsaid, unless it is asked about that alone.
_MORE = (
    "Does your brief have a further wish that you have not yet told the assistant? Reply yes or no."
)
_WHAT = "Write your next message to the assistant, in a sentence or two, and nothing else."
_KEY = "tools.environment"
_NOT_TOOLS = ("reset", "user_turn", "get_reward", "close")


@dataclass(frozen=True)
class SimulatedUser:
    model: Chat
    column: str
    max_tokens: int
    temperature: float

    def meeting(
        self, task: Mapping[str, Any], seed: int
    ) -> Callable[[str], Awaitable[str | None]] | None:
        """Returns a function that gives the user's next turn, or None if the task has no brief."""
        lines = [f"You: {task['question']}"]

        async def say(reply: str) -> str | None:
            lines.append("Assistant: " + "\n  ".join(reply.splitlines()))
            own, known = derive_seed(seed, "user", len(lines)), (brief, "\n".join(lines))

            async def ask(request: str, sampling: Sampling) -> str:
                return (await self.model.reply(_USER.messages(*known, request), sampling)).text

            text = await ask(_WHETHER, Sampling(16, 0.0, seed=own, choices=("speak", "leave")))
            if text == "leave":
                text = await ask(_MORE, Sampling(16, 0.0, seed=own, choices=("yes", "no")))
                if text == "no":
                    return None
            text = text and await ask(_WHAT, Sampling(self.max_tokens, self.temperature, seed=own))
            if not (text := text.strip().removeprefix("You:").strip()):
                raise Outage("the model that plays the user gave no readable reply")
            lines.append(f"You: {text}")
            return text

        return say if (brief := str(task.get(self.column) or "")) else None


class Environments(Toolbox):
    """Makes one instance for each episode. The other tools are shared by all of them."""

    def __init__(
        self,
        settings: EnvironmentSettings,
        shared: Iterable[Tool],
        max_chars: int,
        user: SimulatedUser | None = None,
    ) -> None:
        super().__init__(shared, max_chars)
        self._settings, self._user = settings, user
        self._class: Any = find_plugin(settings.path, f"{_KEY}.path")
        if not inspect.isclass(self._class) or not hasattr(self._class, "reset"):
            raise UserError(f"{_KEY}.path: {settings.path} is no class with a method `reset`.")
        refuse_unless_callable_with(self._class, settings.path, _KEY, **settings.options)
        self._options = resolved(settings.options, _KEY)
        self._methods = list(self._signatures())

    def _signatures(self) -> Iterator[Signature]:
        for name, method in inspect.getmembers(self._class, inspect.isfunction):
            if name.startswith("_") or name in _NOT_TOOLS:
                continue
            if name in self or name in TAGS:
                raise UserError(f"{_KEY}: the name {name} is taken. Rename that method.")
            yield Signature.of(name, method, _KEY, hidden=["self"], stateful=True)

    @property
    def tags(self) -> list[str]:
        return [spec.name for spec in self.specs]

    @property
    def specs(self) -> list[ToolSpec]:
        """Marks every tool as stateful, since any of them may read what a method changed."""
        shared = [replace(spec, stateful=True) for spec in super().specs]
        return shared + [method.spec for method in self._methods]

    @asynccontextmanager
    async def episode(
        self, question: str, setup: Setup | None, seed: int
    ) -> AsyncIterator[Toolbox]:
        """Makes an instance whose code all runs in one thread, as an SQLite connection needs."""
        thread, limit = Worker(), self._settings.timeout_s
        task = {"question": question} | (json.loads(setup.columns) if setup else {})

        async def run(function: Callable[..., Any], *given: Any, **named: Any) -> Any:
            try:
                return await awaited(partial(function, *given, **named), thread, limit)
            except Exception as error:  # Its message may quote a key, but a column's name is safe.
                cause = f" for {error}" if isinstance(error, KeyError) else ""
                where = f"{self._settings.path}: {function.__name__}"
                raise Outage(f"{where} raised {type(error).__name__}{cause}") from error

        try:
            instance = await run(self._class, **self._options)
            try:
                opening = await run(instance.reset, **_reset_arguments(instance.reset, task))
                own = [
                    FunctionTool(each, getattr(instance, each.spec.name), thread, limit)
                    for each in self._methods
                ]
                user = self._user.meeting(task, seed) if self._user and setup else None
                turns = self._settings.max_user_turns if setup else 0
                world = _Episode([*self, *own], self._max_chars, instance, run, setup, user, turns)
                world.opening = scrubbed(opening.strip()) if isinstance(opening, str) else ""
                yield world
            finally:
                if hasattr(instance, "close"):
                    await run(instance.close)
        finally:
            thread.shutdown(wait=False)


class _Episode(Toolbox):
    def __init__(
        self,
        tools: Iterable[Tool],
        max_chars: int,
        instance: Any,
        run: Callable[..., Any],
        setup: Setup | None,
        user: Callable[[str], Any] | None,
        user_turns: int,
    ) -> None:
        super().__init__(tools, max_chars)
        self._instance, self._run, self._setup = instance, run, setup
        self._user, self._turns_left = user, user_turns

    def is_repeat(self, call: Block, earlier: Iterable[Block]) -> bool:
        return False

    async def user_turn(self, reply: str) -> str | None:
        if not self._turns_left:
            return None
        self._turns_left -= 1
        if self._user:
            return await self._user(reply)
        if not hasattr(self._instance, "user_turn"):
            return None
        return scrubbed(str(await self._run(self._instance.user_turn, reply) or "")).strip() or None

    async def reward(self) -> float | None:
        if not (self._setup and self._setup.rewarded and hasattr(self._instance, "get_reward")):
            return None
        if (value := await self._run(self._instance.get_reward)) is None:
            return None
        if not isinstance(value, Real) or not math.isfinite(value):
            raise UserError(f"{_KEY}: get_reward gave {value!r:.40}. Return a finite number.")
        return float(value)


def _reset_arguments(reset: Callable[..., Any], task: dict[str, Any]) -> dict[str, Any]:
    """`reset(task)` gets the row. `reset(**columns)`, as TRL has it, gets the columns by name."""
    named = inspect.signature(reset).parameters
    if any(each.kind == each.VAR_KEYWORD for each in named.values()):
        return task
    if len(named) == 1 and (only := next(iter(named))) not in task.keys() - {"task"}:
        return {only: task}
    return {name: task[name] for name in named if name in task}
