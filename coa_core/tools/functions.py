"""A Python function as a tool. Its signature and its docstring make its schema."""

import asyncio
import dataclasses
import inspect
import re
import sqlite3
import threading
import traceback
from collections.abc import (
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
    Set,
    ValuesView,
)
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from numbers import Number
from queue import SimpleQueue
from typing import Annotated, Any, Self

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from coa_core.rollouts.toolbox import ToolSpec, as_json, json_object
from coa_core.system.errors import Outage, UserError
from coa_core.system.plugins import find_plugin, refuse_unless_callable_with
from coa_core.system.secrets import resolved
from coa_core.tools.settings import CustomToolSettings

# What the database interface of PEP 249 calls the faults of a statement.
_BAD_STATEMENT = {"ProgrammingError", "IntegrityError", "DataError"}
_NETWORK = re.compile(
    r"(requests|urllib3|urllib\.(request|error)|http|httpx|httpcore|h11|aiohttp|socket|ssl|grpc"
    r"|websockets|botocore|openai|anthropic)(\.|$)"
)
_MOST_ITEMS = 100_000  # of an iterator, which is far more than an observation can show
_Parameter = inspect.Parameter
_AT_ONCE = 32  # a call's time starts when it has its place


class Worker(Executor):
    """Runs its calls in turn, in one daemon thread."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *given: Any, **named: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._calls.put((future, partial(function, *given, **named)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        for future, call in iter(self._calls.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)


class CalledExit(Exception):
    """The user's code called `sys.exit`."""


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@dataclass(frozen=True)
class Signature:
    """`arguments` is None for a function of one text, as is one that leaves out an annotation."""

    spec: ToolSpec
    arguments: type[BaseModel] | None

    @classmethod
    def of(
        cls,
        name: str,
        function: Callable[..., Any],
        key: str,
        description: str | None = None,
        hidden: Collection[str] = (),
        stateful: bool = False,
    ) -> Self:
        """`key` is where params names the function, and `hidden` what the model does not give."""
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        own = _parameters(function, hidden)
        kinds = [each.annotation for each in own]
        has_field = any(isinstance(each.default, FieldInfo) for each in own)
        takes_text = not (stateful or has_field) and (kinds == [str] or _Parameter.empty in kinds)
        told = doc.short_description if takes_text else " ".join((doc.description or "").split())
        if not (description := description or told):
            raise UserError(f"{key}: give {name} a docstring, or set `description`.")
        first = own[0].name if own else "input"
        if takes_text:
            return cls(ToolSpec(name, description, None, first), None)
        notes = {param.arg_name: param.description for param in doc.params}
        try:
            model = _model(own, notes)
            schema = model.model_json_schema(schema_generator=_WithoutTitles)
        except PydanticUserError as error:
            cause = error.message.partition(". ")[0]
            raise UserError(f"{key}: {name} takes what JSON cannot give ({cause}).") from None
        schema = {"type": "object"} | {
            part: schema[part] for part in ("properties", "required", "$defs") if part in schema
        }
        return cls(ToolSpec(name, description, schema, first, stateful), model)

    def bound(self, function: Callable[..., Any], text: str) -> Callable[[], Any]:
        """Raises a ValueError that tells the model what is wrong with its arguments."""
        if self.arguments is None:
            return partial(function, text)
        fields, given = self.arguments.model_fields.values(), json_object(text)
        if given is None:
            needed = [field.annotation for field in fields if field.is_required()]
            if text.strip() and needed != [str]:
                raise ValueError("the input must be one JSON object, with the arguments by name.")
            given = {self.spec.text_argument: text} if needed == [str] else {}
        try:
            checked = self.arguments.model_validate(given)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors())
            raise ValueError("; ".join(faults)) from None
        values = {str(f.alias): value for f, (_, value) in zip(fields, checked, strict=True)}
        return partial(function, **values)


def _parameters(function: Callable[..., Any], hidden: Collection[str]) -> list[_Parameter]:
    with suppress(ValueError):  # a built-in function may have no signature
        found = inspect.signature(function).parameters.values()
        with suppress(NameError):  # an annotation that only a type checker imports
            found = inspect.signature(function, eval_str=True).parameters.values()
        return [p for p in found if p.name not in hidden and p.kind != _Parameter.VAR_KEYWORD]
    return [_Parameter("input", _Parameter.POSITIONAL_ONLY)]


def _model(own: list[_Parameter], notes: dict[str, str | None]) -> type[BaseModel]:
    """Fields go by aliases, since an argument may be named like a method of pydantic's."""
    arguments: dict[str, Any] = {}
    for number, each in enumerate(own):
        kind = Any if each.annotation is _Parameter.empty else each.annotation
        noted: dict[str, Any] = {"description": notes[each.name]} if each.name in notes else {}
        default = ... if each.default is _Parameter.empty else each.default
        arguments[f"argument{number}"] = (Annotated[kind, Field(alias=each.name, **noted)], default)
    return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **arguments)


@dataclass(frozen=True)
class FunctionTool:
    """The model's mistake is an observation, and any other failure an outage."""

    signature: Signature
    function: Callable[..., Any]
    threads: Executor | None
    timeout_s: float

    @property
    def spec(self) -> ToolSpec:
        return self.signature.spec

    @property
    def tag(self) -> str:
        return self.spec.name

    @property
    def description(self) -> str:
        return self.spec.description

    async def __call__(self, text: str) -> str:
        typed = self.signature.arguments is not None
        try:
            call = self.signature.bound(self.function, text)
            # A cursor can only be read in the thread that made it.
            result = await awaited(lambda: _as_data(call()), self.threads, self.timeout_s)
        except Exception as error:
            is_mistake = _is_mistake(error) or (typed and isinstance(error, LookupError))
            if is_mistake and not _is_of_the_network(error):
                return f"Error: {'not found: ' * isinstance(error, KeyError)}{error}"
            # Its message is left out, since it may quote a key.
            raise Outage(f"the tool {self.tag} raised {type(error).__name__}") from error
        data = _as_data(result)
        return as_json(data) if isinstance(data, dict | list) else str(data)


def _as_data(value: Any) -> Any:
    """Rows of a database, data frames, models and iterators as lists and mappings."""
    if isinstance(value, str | bytes | Number | None) or inspect.isawaitable(value):
        return value
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):  # a named tuple, or a row of SQLAlchemy
        value = value._asdict()
    elif hasattr(value, "to_dicts"):  # polars
        value = value.to_dicts()
    elif hasattr(value, "reset_index"):  # pandas, whose index may hold the labels
        if not hasattr(value, "columns"):
            return _as_data(value.to_dict())
        value = value.reset_index(
            drop=not any(value.index.names) and value.index.dtype.kind == "i"
        ).to_dict("records")
    elif hasattr(value, "tolist"):  # NumPy
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_data(inner) for key, inner in value.items()}
    if isinstance(value, Sequence) and hasattr(value, "keys"):  # a row, whose names may repeat
        pairs = list(zip(value.keys(), map(_as_data, value), strict=True))
        return dict(pairs) if len(dict(pairs)) == len(pairs) else list(map(list, pairs))
    if isinstance(value, Set):
        return sorted(map(_as_data, value), key=str)
    if isinstance(value, Sequence | Iterator | ValuesView):
        return [_as_data(each) for each in islice(value, _MOST_ITEMS)]
    return value


async def awaited(call: Callable[[], Any], threads: Executor | None, timeout_s: float) -> Any:
    """The result of a plain or an async function."""
    async with asyncio.timeout(timeout_s):
        try:
            result = await asyncio.get_running_loop().run_in_executor(threads, call)
            return await result if inspect.isawaitable(result) else result
        except SystemExit as error:  # which would end the stage, as if it had finished
            raise CalledExit from error


def _is_of_the_network(error: BaseException | None) -> bool:
    """Some of those libraries raise a ValueError, which a tool may also wrap in its own."""
    while error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        modules = [each.__module__ for each in type(error).__mro__]
        modules += [frame.f_globals.get("__name__", "") for frame in frames]
        if isinstance(error, ConnectionError | TimeoutError) or any(map(_NETWORK.match, modules)):
            return True
        error = error.__cause__ or error.__context__
    return False


def _is_mistake(error: BaseException) -> bool:
    error = getattr(error, "orig", None) or error  # SQLAlchemy wraps the driver's error.
    if isinstance(error, sqlite3.OperationalError):  # which is also a locked or a missing file
        return getattr(error, "sqlite_errorname", "") in ("SQLITE_ERROR", "SQLITE_READONLY")
    names = {each.__name__ for each in type(error).__mro__}
    return isinstance(error, ValueError) or bool(names & _BAD_STATEMENT)


class CustomTool:
    """A plain or async function, of one text or of typed arguments."""

    def __init__(self, tag: str, settings: CustomToolSettings) -> None:
        key, options = f"tools.custom.{tag}", settings.options
        found = find_plugin(settings.path, f"{key}.path")
        signature = Signature.of(tag, found, key, settings.description, hidden=options)
        given = (signature.spec.parameters or {}).get("properties", {})
        texts = [] if signature.arguments else [None]
        refuse_unless_callable_with(found, settings.path, key, *texts, **given, **options)
        self.tag, self.description = tag, signature.spec.description
        self.spec = replace(signature.spec, stateful=settings.stateful)
        function = partial(found, **resolved(options, key))
        self._tool = partial(FunctionTool, signature, function, timeout_s=settings.timeout_s)
        self._places = asyncio.Semaphore(_AT_ONCE)

    async def __call__(self, text: str) -> str:
        async with self._places:
            with Worker() as thread:  # of its own, so that a hung call holds up no other
                return await self._tool(thread)(text)
