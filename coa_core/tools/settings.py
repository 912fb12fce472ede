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
    """`module:function`, from text to text."""
    description: str | None = None
    """What models are told. By default the first line of its docstring."""
    options: dict[str, JsonValue] = {}
    """Keyword arguments for it. They are logged, so put no key here."""
    timeout_s: PositiveFloat = 60.0
    """A slower call is an outage."""


class ToolSettings(Settings):
    wiki: bool = True
    """Offers `wiki_search`, if there is a corpus or a `retrieve_url`."""
    top_k: PositiveInt = 3
    """Passages that a search returns."""
    retrieve_url: str | None = None
    """A /retrieve server, in place of the local index."""
    retrieve_timeout_s: PositiveFloat = 30.0
    """For one query to it."""
    python: bool = True
    """Offers `code`."""
    max_observation_chars: PositiveInt = 8000
    """Longer tool output is cut."""
    web: WebSettings | None = None
    """Offers `web_search` and `crawl_page`."""
    custom: dict[str, CustomToolSettings] = {}
    """Your own tools, by tag."""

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
