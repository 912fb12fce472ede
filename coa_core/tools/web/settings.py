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
    """The search service."""
    url: str | None = None
    """Its address. SearXNG needs one."""
    results: int = Field(default=5, ge=1, le=100)
    """For each query."""
    max_urls: PositiveInt = 5
    """In one `crawl_page` call."""
    page_chars: PositiveInt = 8000
    """Of a page's text, for the model or the summariser."""
    summary_tokens: PositiveInt = 400
    """The length of a page's summary."""
    timeout_s: PositiveFloat = 20.0
    """For one try, from DNS look-up to last byte, redirects included."""
    max_bytes: PositiveInt = 3_000_000
    """Of one reply, after decompression. A larger one is refused."""
    retries: NonNegativeInt = 3
    """After a lost connection, a time-out, or HTTP 408, 425, 429 or 5xx but 501."""
    concurrency: PositiveInt = 8
    """Requests at once, for each of the two tools."""
    allow_hosts: tuple[str, ...] = ()
    """`host` or `host:port`, exempt from the address guard."""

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
