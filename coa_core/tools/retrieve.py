"""`wiki_search` over a `/retrieve` server, as Search-R1 and Agent Foundation Models run them."""

import json
from typing import Any
from urllib.parse import urlsplit

from coa_core.net.http import request
from coa_core.system.errors import Outage
from coa_core.tools.search import DESCRIPTION, TAG, observation, passage_line
from coa_core.types import Passage

_RETRIES = 3
_REPLY_BYTES = 8_000_000
_QUERY_CHARS = 2000


class RetrieveSearch:
    tag = TAG
    description = DESCRIPTION

    def __init__(self, url: str, top_k: int, timeout_s: float) -> None:
        parts = urlsplit(url)
        self._url = url if parts.path.strip("/") else parts._replace(path="/retrieve").geturl()
        self._top_k, self._timeout_s = top_k, timeout_s

    async def __call__(self, text: str) -> str:
        query = " ".join(text[:_QUERY_CHARS].encode(errors="replace").decode().split())
        if not query:
            return observation([])
        body = await request(
            "POST",
            self._url,
            # Search-R1's server fails unless scores are asked for.
            json={"queries": [query], "topk": self._top_k, "return_scores": True},
            timeout_s=self._timeout_s,
            retries=_RETRIES,
            max_bytes=_REPLY_BYTES,
        )
        try:
            (hits,) = json.loads(body)["result"]
            if not isinstance(hits, list):
                raise TypeError
            lines = [passage_line(_passage(hit)) for hit in hits[: self._top_k]]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Outage(
                'the /retrieve server did not answer with {"result": [[documents]]}'
            ) from None
        return observation(line.encode(errors="replace").decode() for line in lines)


def _passage(hit: Any) -> Passage:
    document = hit if isinstance(hit, str) else hit.get("document", hit)
    if isinstance(document, dict) and "contents" not in document:
        return Passage(document.get("title") or "", document["text"])
    contents = document if isinstance(document, str) else document["contents"]
    title, newline, text = contents.partition("\n")
    if len(title) > 1 and title[0] == title[-1] == '"':
        title = title[1:-1]
    return Passage(title, text) if newline else Passage("", contents)
