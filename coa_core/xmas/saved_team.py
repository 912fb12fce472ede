"""A team with its roles and members, as a file that can be run on new questions."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import JsonValue, TypeAdapter, ValidationError, model_validator

from coa_core.system.errors import UserError
from coa_core.system.plugins import load_plugin
from coa_core.system.settings import Settings
from coa_core.types import Kind
from coa_core.xmas.cascade import PROGRAM, Plan, cascade
from coa_core.xmas.functions import Function
from coa_core.xmas.migration import from_format_1
from coa_core.xmas.pool import Pool
from coa_core.xmas.role_assignment import ALL
from coa_core.xmas.router import Router
from coa_core.xmas.team import Team
from coa_core.xmas.teams import TEAMS

_MAX_BYTES = 1_000_000


_PLANS = TypeAdapter(dict[str, Plan])


def plans_in(options: Mapping[str, JsonValue]) -> dict[str, Plan]:
    return _PLANS.validate_python(options.get("plans"))


def program_of(name: str, options: dict[str, JsonValue]) -> Callable[[Team], Awaitable[str]]:
    """Returns a built-in team's program by its name, or the user's by its import path."""
    if name in TEAMS:
        return partial(TEAMS[name].program, **options)
    if name == PROGRAM:
        return partial(cascade, plans=plans_in(options))
    return load_plugin(name, "xmas_design.custom", options)


class SavedTeam(Settings):
    format: Literal[2] = 2
    program: str
    options: dict[str, JsonValue] = {}
    roles: dict[str, dict[Function, str]]  # by domain; `all` serves any other
    members: tuple[str, ...] = ()  # the members that the program asks by name
    xmas: Pool
    router: Router | None = None

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("format") != 1:
            return given
        try:
            return from_format_1(given)
        except (KeyError, TypeError, IndexError):
            raise ValueError("its options do not fit its program") from None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if ALL not in self.roles:
            raise ValueError(f"roles needs an entry `{ALL}`")
        if strangers := self.names - self.xmas.members.keys():
            raise ValueError(f"roles names {sorted(strangers)}, which the pool lacks")
        if self.program == PROGRAM and ALL not in plans_in(self.options):
            raise ValueError(f"options.plans needs an entry `{ALL}`")
        needed = TEAMS[self.program].calls.keys() if self.program in TEAMS else set()
        for domain, roles in self.roles.items():
            if missing := needed - roles.keys():
                raise ValueError(f"roles.{domain} has no model for {sorted(missing)}")
        return self

    @property
    def names(self) -> set[str]:
        return {*self.members, *(name for roles in self.roles.values() for name in roles.values())}

    def route(self, question: str, domain: str, kind: Kind | None) -> tuple[str, Kind]:
        """Returns the domain and the kind. What the caller has not said, the router decides."""
        kinds = self.router.kinds if self.router else {}
        if self.router and domain not in kinds and (domain == ALL or domain not in self.roles):
            domain = self.router.domain_of(question)
        return domain, kind or kinds.get(domain, "text")

    def write(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        path.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            if path.stat().st_size > _MAX_BYTES:
                raise UserError(f"{path} is over {_MAX_BYTES:,} bytes, so it is no saved team.")
            return cls.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
        except ValidationError as error:
            fault = error.errors()[0]
            if fault["loc"] == ("format",) and isinstance(fault["input"], int):
                raise UserError(f"{path} has a newer format. Upgrade the package.") from None
            where = "".join(f"{key}: " for key in fault["loc"])
            raise UserError(f"{path} is no saved team: {where}{fault['msg']}") from None
