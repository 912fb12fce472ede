"""`web_search`, over Serper or SearXNG."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

from coa_core.net import http
from coa_core.net.cache import Cache
from coa_core.net.service import read_key, route
from coa_core.system.errors import Outage, UserError
from coa_core.tools.web.settings import WebSettings

_SERPER_URL = "https://google.serper.dev"
_QUERY_CHARS = 500
_FIELD_CHARS = 1000
# These are each provider's names for the title, address, date and snippet.
_FIELDS = {
    "serper": ("title", "link", "date", "snippet"),
    "searxng": ("title", "url", "publishedDate", "content"),
}


class WebSearch:
    tag = "web_search"
    description = "Searches the web for one query. Gives the title, URL and snippet of each result."

    def __init__(self, settings: WebSettings, cache_dir: Path) -> None:
        self._settings = settings
        self._serper = settings.provider == "serper"
        self._url = route(settings.url or _SERPER_URL, "/search")
        self._variable = settings.api_key_env or ("SERPER_API_KEY" if self._serper else None)
        headers = {}
        if self._variable:
            key = read_key(self._variable, "tools.web")
            headers = {"X-API-KEY": key} if self._serper else {"Authorization": f"Bearer {key}"}
        self._request = partial(
            http.request,
            url=self._url,
            headers=headers,
            timeout_s=settings.timeout_s,
            retries=0,  # `_search` retries, since SearXNG reports some failures with HTTP 200
            max_bytes=settings.max_bytes,
        )
        self._cache = Cache(cache_dir / self.tag, str, settings.concurrency)

    async def __call__(self, text: str) -> str:
        query = " ".join(text.split())
        if not self._serper:
            query = _without_commands(query)
        if not query:
            return "The query is empty. Write what to search for."
        if len(query) > _QUERY_CHARS:
            return f"The query is too long. Use at most {_QUERY_CHARS} characters."
        key = [self._settings.provider, self._url, self._settings.results, query]
        return await self._cache.get(key, partial(self._search, query))

    async def _search(self, query: str) -> str:
        ask = self._ask_serper if self._serper else self._ask_searxng
        try:
            hits = await http.with_back_off(partial(ask, query), self._settings.retries)
            shown = [self._show(hit) for hit in hits[: self._settings.results]]
        except http.HttpError as error:
            if advice := self._advice(error):
                raise UserError(f"tools.web: {self._url} {advice}") from None
            raise
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Outage(f"{self._url} did not answer as {self._settings.provider} does") from None
        return "\n\n".join(f"{n}. {hit}" for n, hit in enumerate(shown, 1)) or "No results."

    async def _ask_serper(self, query: str) -> list[dict[str, Any]]:
        body = await self._request("POST", json={"q": query, "num": self._settings.results})
        reply = json.loads(body)
        return reply.get("organic", []) if "searchParameters" in reply else reply["organic"]

    async def _ask_searxng(self, query: str) -> list[dict[str, Any]]:
        reply = json.loads(await self._request("GET", params={"q": query, "format": "json"}))
        if not reply["results"] and (failed := reply.get("unresponsive_engines")):
            message = f"{self._url} found nothing while engines were failing"
            raise http.HttpError(message, excerpt=_line(failed), transient=True)
        return reply["results"]

    def _show(self, hit: dict[str, Any]) -> str:
        title, url, date, snippet = (_line(hit.get(f)) for f in _FIELDS[self._settings.provider])
        return "\n".join(filter(None, [f"{title} ({date})" if date else title, url, snippet]))

    def _advice(self, error: http.HttpError) -> str | None:
        if error.status == 403 and not self._serper:
            return "refused the search. Add `json` to `search.formats` in its settings.yml."
        if error.status in (401, 403) and self._variable:
            return f"rejected the key in {self._variable}. Set that variable to a valid key."
        if error.status == 401:
            return "wants a key. Name the environment variable that holds it in `api_key_env`."
        if self._serper and error.status in (400, 402) and "credits" in error.excerpt:
            return f"has no credits left for the key in {self._variable}. Add some, and rerun."
        return None


def _without_commands(query: str) -> str:
    """Strips SearXNG's `!x` (engine or redirect), `:x` (language) and `<1` (time limit) marks."""
    return " ".join(re.sub(r"(?<!\S)[!:<]+", "", query).split())


def _line(value: object) -> str:
    """Makes one short line of valid text, since providers may cut a surrogate pair in half."""
    return " ".join(str(value or "").split())[:_FIELD_CHARS].encode(errors="ignore").decode()
