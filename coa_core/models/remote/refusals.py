"""Tells a refusal that the user must mend from one that loses a single request.

The protocol has no codes for most of these, so they are told by the wording of common servers.
"""

import re

from coa_core.models.remote.dialect import OPTIONAL
from coa_core.models.remote.endpoint import Endpoint
from coa_core.net.http import HttpError
from coa_core.system.errors import Outage, UserError

_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|maximum model length|max_model_len"
    r"|(prompt|input) is too long|input token count|`inputs` tokens|reduce the length",
    re.I,
)
_NO_ROOM = re.compile(r"(not|unable to) (be )?finish|output limit was reached", re.I)
_BAD_KEY = re.compile(r"api[ _-]?key", re.I)
_NO_PERMISSION = re.compile(r"\bkey\b|api_?key|authenticat|credential|permission|access to", re.I)
_BAD_MODEL = re.compile(
    r"(invalid|unknown|no such|not a valid) model|model.{0,100}(not[ _]found|not exist)", re.I
)


class TooLong(Exception):
    """The prompt, or the prompt with its token limit, does not fit the model's context."""


class NoRoom(Exception):
    """The model's hidden thinking used up the token limit."""


class RefusedField(Exception):
    """The server named a field that a request can do without."""

    def __init__(self, field: str) -> None:
        self.field = field


def diagnose(
    error: HttpError, endpoint: Endpoint, body: dict[str, object], keyed: bool, answered: bool
) -> Exception:
    """Classifies an HTTP error. If the endpoint has `answered`, its URL and key are right."""
    status, said, name = error.status, error.excerpt, f"{endpoint.model} at {endpoint.url}"
    refused = status in (400, 422)
    if status == 413 or (refused and _TOO_LONG.search(said)):
        return TooLong()
    if refused and _NO_ROOM.search(said):
        return NoRoom()
    fields = body.keys() & {*OPTIONAL, *endpoint.extra_body} if refused else set()
    named = next((word for word in re.findall(r"\w+", said.lower()) if word in fields), None)
    if named and named not in endpoint.extra_body:
        return RefusedField(named)
    # What a server says with 401 or 403 is left out, because some quote a part of the key.
    if status == 403 and (answered or said.startswith("<") or not _NO_PERMISSION.search(said)):
        return Outage(
            f"{name} answered HTTP 403, as a firewall or a content filter does. "
            "If every request gets that answer, check the key."
        )
    if status in (401, 403) or (refused and _BAD_KEY.search(said)):
        if variable := endpoint.api_key_env:
            advice = f"rejected the key in {variable}. Set it to a key that may use this model."
        elif keyed:
            advice = "rejected the key in the model list."
        else:
            advice = "wants a key. Name the variable that holds it in `api_key_env`."
    elif (status == 402 and not error.transient) or "insufficient_quota" in said:
        advice = "has no credit left for this key. Add some, and rerun."
    elif status in (301, 302, 307, 308, 404, 405) or (refused and _BAD_MODEL.search(said)):
        if answered:  # a gateway says this while the server behind it restarts
            return error
        advice = f"was not found. Check `model`, and `url` (most end in /v1). {error}"
    elif named and not {"tools", "response_format"} & (body.keys() - endpoint.extra_body.keys()):
        advice = f"refused `{named}`. Take it out of `extra_body`. {error}"
    else:
        return error
    return UserError(f"{name} {advice}")
