"""Keeps keys in the environment, since params are committed and observations are trained on."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from coa_core.system.errors import UserError

FromEnvironment = dict[Literal["env"], str]
_NAMED = re.compile(
    r"api_?key|(access|private|secret)_?key|secret|passw(or)?d|authorization|credentials?"
)
_MAY_BE = re.compile(r"key|token|auth|pat|pwd|pass")
_SHAPED = re.compile(
    r"\b(?:sk-|[sr]k_(?:live|test)_|gsk_|xai-|hf_|gh[opsu]_|github_pat_|xox[abp]-|AIza|tvly-)"
    r"(?=[\w-]*[\dA-Z])[\w-]{12,}|\bAKIA[A-Z\d]{16}\b|\beyJ[\w-]{10,}\.[\w.-]{10,}"
    r"|(?<=\bBearer )(?=[\w.~+/-]*[\d_-])[\w.~+/=-]{8,}|(?<=://)[^\s/@:]*+:[^\s/@]++(?=@)"
)
# This matches `--api-key X`, `API_KEY=X`, `?token=X` and `Authorization: X`.
_SETTING = re.compile(r"(?<![\w-])(?=(?:--([\w-]++)[ =]|([\w-]++)(?:=|\"?: ?))\"?([^\s&\"]++))")
_FREE_FORM = ("extra_body", "options", "command", "args")
_MIN_CHARS = 8  # A shorter value could be any word of an observation.
_in_use: set[str] = set()


def refuse_secrets(params: Mapping[str, Any], where: str) -> None:
    """Raises if params seem to hold a key. The message names the place, never the value."""
    if place := next(_secret_places(params, ()), None):
        raise UserError(
            f"{where}: {'.'.join(place)} seems to hold a key, which would be committed and logged. "
            "Put it in an environment variable. Then write {env: NAME} in its place, or for a "
            "server's bearer key `api_key_env: NAME`."
        )


def from_environment(variable: str, needed_by: str) -> str:
    """Reads a key from the environment, and from then on keeps it out of observations."""
    if not (value := os.environ.get(variable, "").strip()):
        raise UserError(f"{needed_by} needs a key: set the environment variable {variable}.")
    _in_use.add(value)
    return value


def resolved(value: Any, needed_by: str) -> Any:
    """Replaces each {env: NAME} inside the value by that environment variable's value."""
    if variable := _variable(value):
        return from_environment(variable, needed_by)
    if isinstance(value, Mapping):
        return {name: resolved(each, needed_by) for name, each in value.items()}
    return (
        [resolved(each, needed_by) for each in value] if isinstance(value, list | tuple) else value
    )


def scrubbed(text: str) -> str:
    """Masks the keys that are in the environment, and anything else that is shaped like one."""
    named = (os.environ[name] for name in os.environ if _is_secret(name, os.environ[name]))
    secrets = {part for value in (*_in_use, *named) for part in (value, *value.split()[1:])}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) >= _MIN_CHARS else text
    return _SHAPED.sub("***", text)


def _variable(value: object) -> str:
    name = value.get("env") if isinstance(value, Mapping) and len(value) == 1 else ""
    return name if isinstance(name, str) and re.fullmatch(r"[A-Z_][A-Z\d_]*", name) else ""


def _is_secret(name: str, value: str) -> bool:
    """Guesses whether a setting is a key. `sort_key: price` and `api_key_file` are not."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
    words = name.split("_")
    if _NAMED.fullmatch(words[-1]) or _NAMED.fullmatch("_".join(words[-2:])):
        return bool(value) and value.lower() not in ("empty", "none", "true", "false")
    looks_random = re.fullmatch(r"(?=.*[\d-])(?=.*[a-zA-Z])[\w.+=-][\w.+/=-]{9,}", value)
    return bool(_MAY_BE.fullmatch(words[-1]) and looks_random)


def _secret_places(value: object, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    is_free = any(name in _FREE_FORM for name in path)
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from _secret_places(each, (*path, str(name)))
    elif isinstance(value, list):
        line = " ".join(each if isinstance(each, str) else '""' for each in value)
        for each in (*value, *[line] * is_free):
            yield from _secret_places(each, path)
    elif isinstance(value, str):
        settings = ((flag or name, given) for flag, name, given in _SETTING.findall(value))
        pairs = [(path[-1], value), *settings] if is_free else []
        if _SHAPED.search(value) or any(_is_secret(*pair) for pair in pairs):
            yield path
