"""`tools.web` in params.yaml."""

import re
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from coa_core.net.service import Service

_HOST = re.compile(r"([a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])(:[1-9]\d{0,4})?")


class WebSettings(Service):
    """For Serper, `url` and `api_key_env` default to its public service and SERPER_API_KEY."""

    provider: Literal["serper", "searxng"] = "serper"
    """The service that `web_search` asks."""
    url: str | None = None
    """The address of the search service, which SearXNG needs."""
    results: int = Field(default=5, ge=1, le=100)
    """The number of results that a query returns."""
    max_urls: PositiveInt = 5
    """The most URLs that one `crawl_page` call may give."""
    page_chars: PositiveInt = 8000
    """The most characters of a page that the model or the summariser is shown."""
    summary_tokens: PositiveInt = 400
    """The most tokens in the summary of a page."""
    timeout_s: PositiveFloat = 20.0
    """The seconds that one try may take, from DNS look-up to last byte, with its redirects."""
    max_bytes: PositiveInt = 3_000_000
    """A reply that has more bytes than this after decompression is refused."""
    retries: NonNegativeInt = 3
    """How often a request is sent again after a lost connection, a time-out or a busy server."""
    concurrency: PositiveInt = 8
    """The most requests that each of the two web tools makes at once."""
    allow_hosts: tuple[str, ...] = ()
    """These hosts, each written as `host` or `host:port`, are exempt from the address guard."""

    execution_only = ("url", "concurrency", "retries", "timeout_s")

    @field_validator("allow_hosts")
    @classmethod
    def _plain_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        hosts = tuple(host.lower() for host in hosts)
        if not all(_HOST.fullmatch(host) for host in hosts):
            raise ValueError(
                "write each as wiki.example, 10.0.0.5:8080 or [fd00::5], "
                "with no scheme, path or wildcard"
            )
        return hosts

    @model_validator(mode="after")
    def _searxng_has_a_url(self) -> Self:
        if self.provider == "searxng" and self.url is None:
            raise ValueError("provider searxng needs `url`, the address of your instance")
        return self
