"""Tells a refusal that the user must mend from one that loses a single request.

The protocol has no codes for most of these, so they are told by the wording of common servers.
"""

import re

from coa_core.models.remote.endpoint import Endpoint
from coa_core.net.http import HttpError
from coa_core.system.errors import Outage, UserError

_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|maximum model length|max_model_len"
    r"|(prompt|input) is too long|input token count|`inputs` tokens|reduce the length",
    re.I,
)
_NO_SCHEMA = re.compile(r"response[ _]format|json[ _]schema|structured|guided|grammar", re.I)
_NO_TOOLS = re.compile(r"\btools?\b|tool_choice|function[ _]call", re.I)
_BAD_KEY = re.compile(r"api[ _-]?key", re.I)
_NO_PERMISSION = re.compile(r"\bkey\b|api_?key|authenticat|credential|permission|access to", re.I)
_BAD_MODEL = re.compile(
    r"(invalid|unknown|no such|not a valid) model|model.{0,100}(not[ _]found|not exist)", re.I
)
_BAD_FIELD = re.compile(
    r"unsupported[ _](param|value)|unrecognized request|unknown (name|field|param)"
    r"|extra_forbidden|max_(completion_)?tokens",
    re.I,
)


class TooLong(Exception):
    """The prompt, or the prompt with its token limit, does not fit the model's context."""


class NoSchema(Exception):
    """The server does not take `response_format`."""


def diagnose(
    error: HttpError, endpoint: Endpoint, body: dict[str, object], keyed: bool, answered: bool
) -> Exception:
    """Once an endpoint has `answered`, its address and permissions are known to be right."""
    status, said, name = error.status, error.excerpt, f"{endpoint.model} at {endpoint.url}"
    refused = status in (400, 422)
    if status == 413 or (refused and _TOO_LONG.search(said)):
        return TooLong()
    unsupported = refused or status in (500, 501)
    ours = body.keys() - endpoint.extra_body.keys()
    if unsupported and "response_format" in ours and _NO_SCHEMA.search(said):
        return NoSchema()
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
    elif status == 402 or "insufficient_quota" in said:
        advice = "has no credit left for this key. Add some, and rerun."
    elif unsupported and "tools" in ours and _NO_TOOLS.search(said):
        advice = (
            "takes neither a JSON schema nor a tool call, and verdicts need one of them. "
            f"Turn on the server's structured outputs or tool calling. {error}"
        )
    elif status in (301, 302, 307, 308, 404, 405) or (refused and _BAD_MODEL.search(said)):
        if answered:  # a gateway says this while the server behind it restarts
            return error
        advice = f"was not found. Check `model`, and `url` (most end in /v1). {error}"
    elif refused and _BAD_FIELD.search(said):
        advice = f"refused a field. Set `max_tokens_field` or `extra_body` to suit. {error}"
    else:
        return error
    return UserError(f"{name} {advice}")
