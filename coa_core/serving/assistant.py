"""A checkpoint or a saved team that answers new questions, with the workspace's tools."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from coa_core.graders.agreement import Agreement
from coa_core.graders.answers import final_answer
from coa_core.graders.by_kind import Graders
from coa_core.models.host import LocalModel
from coa_core.params import read_params, with_current_index
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.attempt import Attempt, attempt_of
from coa_core.rollouts.conversation import Conversation, NextTurn, next_turn
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.toolbox import Toolbox
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import find_checkpoint
from coa_core.runtime.resources import open_runtime
from coa_core.sql.catalogue import Catalogue, setup_for
from coa_core.system.errors import BadQuestion, UserError
from coa_core.types import Chat, Kind, Message, Problem, Reply, Sample, Sampling, Setup, derive_seed
from coa_core.xmas.checker import Checker
from coa_core.xmas.members import open_members
from coa_core.xmas.role_assignment import ALL
from coa_core.xmas.saved_team import SavedTeam, program_of
from coa_core.xmas.team import TeamSolver

Listener = Callable[[str, bool], None]  # text, and whether a model wrote it rather than a tool
_CHUNK = 8  # tokens. The sampler's prefix cache makes going on nearly free.
BEST_TEAM = paths.ARTIFACTS / "xmas_design" / "team.json"
_TRIES = 3  # for a call that can be run
TOO_LONG = "The question does not fit the context. Shorten it, or raise sampler.context_tokens."


class Streaming:
    """A policy whose text is heard as it is written."""

    def __init__(self, model: LocalModel, listener: Listener) -> None:
        self._model, self._listener, self.tokens = model, listener, model.tokens

    async def sample(self, tokens: Sequence[int], settings: Sampling) -> Sample:
        whole, said = Sample([], [], "length", 0), ""
        while (left := settings.max_tokens - len(whole.tokens)) > 0 and whole.finish == "length":
            chunk = replace(
                settings, max_tokens=min(_CHUNK, left), seed=derive_seed(settings.seed, left)
            )
            part = await self._model.sample([*tokens, *whole.tokens], chunk)
            if not part.tokens:  # the context is full
                break
            whole = self._joined(whole, part, settings.stop)
            text = self.tokens.decode(whole.tokens).rstrip("\ufffd")  # half a character must wait
            self._listener(text[len(said) :], True)
            said = text
        return whole

    def _joined(self, before: Sample, part: Sample, stops: Sequence[str]) -> Sample:
        """A stop string may have begun in the chunk before."""
        tokens, logprobs = before.tokens + part.tokens, before.logprobs + part.logprobs
        for end in range(len(before.tokens) + 1, len(tokens) + 1):
            if finish := self.tokens.finish(tokens[:end], stops):
                return Sample(tokens[:end], logprobs[:end], finish, part.version)
        return Sample(tokens, logprobs, "length", part.version)


@dataclass(frozen=True)
class Answer:
    text: str | None  # None if the model gave no answer
    transcript: str
    truncated: bool
    prompt_tokens: int
    generated_tokens: int
    tool_calls: int
    member: str = field(default="", kw_only=True)  # the one whose answer a cascade chose


@dataclass(frozen=True)
class Query:
    question: str
    listener: Listener
    temperature: float | None
    seed: int
    max_tokens: int | None
    domain: str
    kind: Kind
    setup: Setup | None


_Solver = Callable[[Query], Awaitable[Attempt]]


class Assistant:
    def __init__(
        self, solver: _Solver, context_tokens: int, databases: Catalogue | None = None
    ) -> None:
        self._solver, self._most_chars, self._databases = solver, 16 * context_tokens, databases

    def setup_for(self, database: str) -> Setup | None:
        """A name that is wrong or missing is refused before the model is asked."""
        if not self._databases:
            if database:
                raise UserError("A database is named, but there are none. Set tools.sql.")
            return None
        try:
            self._databases.of(setup := setup_for(database))
        except UserError as error:
            raise UserError(f"{error} Choose one with --database.") from None
        return setup

    async def ask(
        self,
        question: str,
        *,
        on_text: Listener | None = None,
        temperature: float | None = None,
        seed: int = 0,
        max_tokens: int | None = None,
        domain: str = ALL,
        kind: Kind | None = None,
        database: str = "",
    ) -> Answer:
        """`on_text(text, by_model)` hears the work as it is done. An agent is greedy by default,
        and a team as it was tested. `domain` picks a team's plan or roles, and `kind` how it asks
        and checks. By default a team tells both from the question's words.
        `database` names one of `tools.sql.databases`, where there are several.
        """
        if not question.strip():
            raise BadQuestion("The question is empty.")
        if len(question) > self._most_chars:
            raise BadQuestion(TOO_LONG)
        heard, team = list[str](), self._team
        domain, kind = team.route(question, domain, kind) if team else (domain, kind or "text")
        setup = self.setup_for(database) if kind == "sql" or not team else None

        def listener(text: str, by_model: bool) -> None:
            heard.append(text)
            if on_text and text:
                on_text(text, by_model)

        done = await self._solver(
            Query(question, listener, temperature, seed, max_tokens, domain, kind, setup)
        )
        if done.truncated and not done.usage.generated_tokens:
            raise BadQuestion(TOO_LONG)
        text, usage = final_answer(done.response or ""), done.usage
        counts = (usage.prompt_tokens, usage.generated_tokens, usage.tool_calls)
        return Answer(text, "".join(heard), done.truncated, *counts, member=done.member)

    @property
    def _team(self) -> SavedTeam | None:
        return self._solver.team if isinstance(self._solver, _SavedTeamSolver) else None

    @property
    def _has_own_tools(self) -> bool:
        """If not, a conversation is only ever continued by one turn."""
        own = self._solver
        return not (
            isinstance(own, _AgentSolver) and own.limits.format == "native" and not own.tools.specs
        )

    async def _step(
        self, conversation: Conversation, must_call: Sequence[str], options: Mapping[str, Any]
    ) -> NextTurn:
        """For the endpoint, whose caller has tools of its own."""
        if not isinstance(self._solver, _AgentSolver):
            raise BadQuestion("A team cannot use the caller's tools. Serve a single model.")
        agent, temperature = (
            self._solver.agent(options["max_tokens"]),
            options.get("temperature", 0.0),
        )
        step = await next_turn(agent, conversation, temperature, options["seed"], _TRIES, must_call)
        if step.truncated and not step.episode.usage.generated_tokens:
            raise BadQuestion(TOO_LONG)
        return step


@dataclass(frozen=True)
class _AgentSolver:
    model: LocalModel
    tools: Toolbox
    limits: AgentSettings
    distilled: bool

    def agent(self, max_tokens: int | None) -> Agent:
        most = min(max_tokens or self.limits.max_tokens, self.limits.max_tokens)
        limits = self.limits.model_copy(update={"max_tokens": most})
        return Agent(self.model, self.tools, limits, self.distilled)

    async def __call__(self, query: Query) -> Attempt:
        agent = replace(
            self.agent(query.max_tokens),
            policy=Streaming(self.model, query.listener),
            on_result=lambda text: query.listener(text, False),
        )
        temperature = query.temperature or 0.0
        return attempt_of(await agent.run(query.question, temperature, query.seed, query.setup))


@dataclass(frozen=True)
class _StreamedChat:
    model: Chat
    label: str
    listener: Listener

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        reply = await self.model.reply(messages, settings)
        self.listener(f"[{self.label}] {reply.text.strip()}\n", True)
        return reply


@dataclass(frozen=True)
class _SavedTeamSolver:
    team: SavedTeam
    members: Mapping[str, Chat]
    keys: Agreement
    checker: Checker

    async def __call__(self, query: Query) -> Attempt:
        xmas, roles = self.team.xmas, self.team.roles.get(query.domain, self.team.roles[ALL])
        temperature = xmas.temperature if query.temperature is None else query.temperature
        caller = TeamSolver(
            min(query.max_tokens or xmas.max_tokens, xmas.max_tokens),
            temperature,
            query.seed,
            self.keys,
            self.checker,
        )
        heard = {
            f: _StreamedChat(self.members[name], f"{f}: {name}", query.listener)
            for f, name in roles.items()
        }
        problem = Problem(
            str(derive_seed(query.question)), query.question, query.kind, query.domain, query.setup
        )
        named = {
            name: _StreamedChat(self.members[name], name, query.listener)
            for name in self.team.members
        }
        program = program_of(self.team.program, self.team.options)
        return await caller.together(program, heard, problem, named)


@asynccontextmanager
async def open_assistant(model: str | Path | None = None) -> AsyncIterator[Assistant]:
    """Opens a model of the workspace in the current folder. `model` is base, sft, rl or comas; a
    folder or Hugging Face name; `team` for the one that X-MAS saved; or a team's .json file."""
    everything: dict[str, Any] = read_params()
    name = None if model is None else str(BEST_TEAM if model == "team" else model)
    team = SavedTeam.read(Path(name)) if name and name.endswith(".json") else None
    params = with_current_index(everything["xmas_design" if team else "evaluate"], everything)
    backend = (params.xmas_design if team else params.evaluate).backend
    free = replace(params.sampler, deterministic=False)  # so that the event loop stays free
    params = params.model_copy(update={"sampler": free} | ({"xmas": team.xmas} if team else {}))
    checkpoint = None if team else find_checkpoint(name, params.student)
    async with open_runtime(params, backend) as runtime, AsyncExitStack() as stack:
        solver: _Solver
        if team:
            members = await open_members(params, runtime, sorted(team.names), live=True)
            grader = stack.enter_context(Graders(runtime.sandbox))
            checker = Checker(runtime.tools, runtime.sandbox)
            solver = _SavedTeamSolver(team, members, runtime.agreement(grader), checker)
        elif checkpoint:
            opened = await runtime.host.open(checkpoint.source)
            solver = _AgentSolver(
                opened, runtime.tools, checkpoint.settings(params.agent), checkpoint.distilled
            )
        yield Assistant(solver, free.context_tokens, runtime.databases)
