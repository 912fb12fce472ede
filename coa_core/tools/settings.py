"""`tools` in params.yaml."""

import re

from pydantic import JsonValue, PositiveFloat, PositiveInt, field_validator

from coa_core.net.service import check_url
from coa_core.rollouts.tags import ROLE_TAGS, TOOL_TAGS
from coa_core.system.plugins import ImportPath
from coa_core.system.settings import Settings
from coa_core.tools.web.settings import WebSettings


class CustomToolSettings(Settings):
    path: ImportPath
    """The tool's function, from text to text, is named as `module:function`."""
    description: str | None = None
    """What models are told about the tool. The default is the first line of its docstring."""
    options: dict[str, JsonValue] = {}
    """The function gets these keyword arguments. They are logged, so put no key here."""
    timeout_s: PositiveFloat = 60.0
    """A call of the tool that takes more seconds than this is an outage."""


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
    custom: dict[str, CustomToolSettings] = {}
    """Models also get these tools of your own, each under its tag."""

    @field_validator("custom")
    @classmethod
    def _has_new_tags(cls, tools: dict[str, CustomToolSettings]) -> dict[str, CustomToolSettings]:
        taken = (*ROLE_TAGS, *TOOL_TAGS, "observation", "search", "web", "open")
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
