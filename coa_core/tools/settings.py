"""`tools` in params.yaml."""

import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from coa_core.net.service import Service, check_url
from coa_core.rollouts.tags import SQL, TAG_NAME, TAGS
from coa_core.sql.catalogue import SqlSettings
from coa_core.system.plugins import ImportPath
from coa_core.system.secrets import FromEnvironment
from coa_core.system.settings import Settings
from coa_core.tools.web.settings import WebSettings


class CustomToolSettings(Settings):
    path: ImportPath
    """The tool's function, of one text or of typed arguments, is named as `module:function`."""
    description: str | None = None
    """What models are told about the tool. The default comes from its docstring."""
    options: dict[str, JsonValue] = {}
    """The function gets these keyword arguments. For a key, write `{env: NAME}`."""
    timeout_s: PositiveFloat = 60.0
    """A call of the tool that takes more seconds than this is an outage."""
    stateful: bool = False
    """Set this if the same call may give another result, so that a repeated call runs again."""

    execution_only = ("timeout_s",)


class McpServerSettings(Service):
    command: tuple[str | FromEnvironment, ...] = ()
    """The server is started with this program and its arguments. Give this or `url`.
    An argument that is a key is written `{env: NAME}`."""
    url: str | FromEnvironment | None = None
    """The address of a running server, which speaks streamable HTTP. One with a key in it is
    written `{env: NAME}`."""
    allow: Annotated[
        tuple[Annotated[str, Field(pattern=f"^{TAG_NAME}$")], ...], Field(min_length=1)
    ]
    """Models get these of the server's tools, and no others."""
    env: tuple[Annotated[str, Field(pattern="^[A-Za-z_][A-Za-z0-9_]*$")], ...] = ()
    """The names of the environment variables that a started server gets, such as its key's."""
    timeout_s: PositiveFloat = 60.0
    """The seconds that the server's start, or one call, may take."""

    execution_only = ("timeout_s", "env")

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        path = urlsplit(self.url).path if isinstance(self.url, str) else ""
        if re.search(r"/(?=[^/]*\d)(?=[^/]*[a-zA-Z])(?=[^/]*\w{12})[\w=-]{20,}(/|$)", path):
            raise ValueError("the path of `url` seems to hold a key; write `url: {env: NAME}`")
        return self


class EnvironmentSettings(Settings):
    path: ImportPath
    """The environment's class is named as `module:Class`."""
    options: dict[str, JsonValue] = {}
    """The class gets these keyword arguments. For a key, write `{env: NAME}`."""
    max_user_turns: NonNegativeInt = 4
    """The user speaks at most this many times after the question."""
    timeout_s: PositiveFloat = 60.0
    """A call of a method that takes more seconds than this is an outage."""

    execution_only = ("timeout_s",)


class ToolSettings(Settings):
    wiki: bool = True
    """Whether models get `wiki_search`, which needs a corpus or a `retrieve_url`."""
    top_k: PositiveInt = 3
    """The number of passages that `wiki_search` returns."""
    retrieve_url: str | None = None
    """The address of a /retrieve server, which is searched in place of the local index."""
    retrieve_timeout_s: PositiveFloat = 30.0
    """The seconds that one query to the /retrieve server may take."""
    python: bool = True
    """Whether models get `code`, which runs Python in the sandbox."""
    max_observation_chars: PositiveInt = 8000
    """Tool output is cut to this many characters."""
    web: WebSettings | None = None
    """When this is set, models get `web_search` and `crawl_page`."""
    sql: SqlSettings | None = None
    """When this is set, models get `sql`, and each question the schema of its database."""
    custom: dict[str, CustomToolSettings] = {}
    """Models also get these tools of your own, each under its tag."""
    mcp: dict[str, McpServerSettings] = {}
    """Models also get tools of these MCP servers."""
    environment: EnvironmentSettings | None = None
    """Each episode gets an instance of this class, whose methods are tools that share its state."""
    files: tuple[str, ...] = ()
    """Results also depend on these files, folders or patterns, which your tools read but their code
    does not name. One that starts with `!` is never watched."""

    execution_only = ("retrieve_timeout_s", "files")
    only_whether_set = ("retrieve_url",)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [*TAGS, *self.custom, *(n for server in self.mcp.values() for n in server.allow)]
        names += [SQL] if self.sql else []
        if self.sql and self.environment:
            raise ValueError("`sql` is an environment of its own; leave out it or `environment`")
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two tools are named {twice}; leave one out")
        return self

    @field_validator("custom")
    @classmethod
    def _has_new_tags(cls, tools: dict[str, CustomToolSettings]) -> dict[str, CustomToolSettings]:
        taken = (*TAGS, "search", "web", "open")
        for tag in tools:
            if tag in taken or not re.fullmatch("[a-z][a-z0-9_]*", tag):
                raise ValueError(
                    f"{tag!r} cannot be a tag; use a-z, digits and _, and no built-in agent's name"
                )
        return tools

    @field_validator("retrieve_url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        if url is not None:
            check_url(url)
        return url
