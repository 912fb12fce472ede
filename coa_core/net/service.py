"""Settings of an outside service. Params are committed and logged, so they never hold a key."""

import re
from collections.abc import Mapping
from typing import ClassVar
from urllib.parse import parse_qsl, urlsplit

from pydantic import model_validator

from coa_core.system.errors import UserError
from coa_core.system.secrets import from_environment
from coa_core.system.settings import Settings

_ADVICE = "Put the key in an environment variable, and that variable's name in `api_key_env`."


class Service(Settings):
    api_key_env: str | None = None
    """The name of the environment variable that holds the API key."""

    execution_only: ClassVar[tuple[str, ...]] = ("api_key_env",)

    @model_validator(mode="before")
    @classmethod
    def _refuse_secrets(cls, given: object) -> object:
        # These raise UserError, because pydantic would quote the input of a ValueError.
        if not isinstance(given, Mapping):
            return given
        for name in given:
            if re.search(r"(key|token|secret|password|authorization|headers)$", str(name), re.I):
                raise UserError(f"params.yaml: `{name}` is not a setting. {_ADVICE}")
        if given.get("api_key_env") is not None and not _is_name(str(given["api_key_env"])):
            raise UserError(
                "params.yaml: `api_key_env` is not an upper-case name like MY_API_KEY, "
                f"and may be a key. {_ADVICE}"
            )
        if isinstance(given.get("url"), str):
            check_url(given["url"])
        return given


def check_url(url: str) -> None:
    """Refuses a malformed URL or one that may hold a secret, without quoting it."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url):
        raise UserError("params.yaml: `url` must look like https://host/path or http://host:port.")
    query = {name for name, _ in parse_qsl(parts.query, keep_blank_values=True)}
    if "@" in url or parts.fragment or query - {"api-version"}:
        raise UserError(f"params.yaml: `url` must hold no login, query or fragment. {_ADVICE}")


def route(url: str, path: str) -> str:
    """Returns `url` with `path` at its end, whether or not the user wrote it there."""
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rstrip("/").removesuffix(path) + path).geturl()


def read_key(variable: str, needed_by: str) -> str:
    key = from_environment(variable, needed_by)
    if not re.fullmatch("[!-~]+", key):
        raise UserError(f"{variable} holds spaces or unusual characters. Set it to the key alone.")
    return key


def _is_name(text: str) -> bool:
    random_looking = any(len(word) >= 16 and not word.isalpha() for word in text.split("_"))
    return bool(re.fullmatch("[A-Z_][A-Z0-9_]*", text)) and not random_looking
