"""Reads the X-MAS authors' model list. It holds keys, so no message quotes its values."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import (
    AliasChoices,
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)

from coa_core.models.remote.chat import RemoteChat
from coa_core.models.remote.endpoint import Endpoint
from coa_core.system.errors import UserError
from coa_core.types import Message, Reply, Sampling

_MAX_BYTES = 1_000_000
_SHORTEST_KEY = 8  # A shorter one, such as "EMPTY", only fills the field.


class _Replica(BaseModel):
    model_name: str = Field(min_length=1)
    model_url: str = Field(validation_alias=AliasChoices("model_url", "url"))
    api_key: SecretStr | None = None


class _Entry(BaseModel):
    model_list: list[_Replica] = Field(min_length=1)
    max_workers_per_model: PositiveInt = 16
    revision: str = ""  # this key and those below are not in the authors' format
    thinking_tokens: NonNegativeInt = 0
    timeout_s: PositiveFloat | None = None


class _File(BaseModel):
    model_dict: dict[str, _Entry]


@dataclass(frozen=True)
class ListedEndpoint:
    endpoint: Endpoint
    key: str = field(repr=False)


def read_model_list(path: Path) -> dict[str, list[ListedEndpoint]]:
    """Returns the replicas of each alias in the file."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise UserError(f"{path} is over {_MAX_BYTES:,} bytes, so it is no model list.")
        entries = _File.model_validate(json.loads(data)).model_dict
    except OSError as error:
        raise UserError(f"xmas.model_list: cannot read {path}: {error.strerror}.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "its top level"
        raise UserError(
            f"{path}: {where}: {fault['msg']}. See docs/xmas.md for the form."
        ) from None
    except (ValueError, RecursionError) as error:
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise UserError(f"{path}{line} is not valid JSON in UTF-8.") from None
    keys = (each.api_key for entry in entries.values() for each in entry.model_list)
    has_keys = any(key and len(key.get_secret_value()) >= _SHORTEST_KEY for key in keys)
    if has_keys and _is_committed(path):
        raise UserError(
            f"{path} holds keys, and git would commit it. Move it to plugins/model_lists/ or name "
            "it in .gitignore, and if it was added already, run `git rm --cached` on it."
        )
    return {
        alias: [_listed(path, alias, each, entry) for each in entry.model_list]
        for alias, entry in entries.items()
    }


class ReplicatedChat:
    """Routes a request by its seed, so a repeat reaches the replica that has it cached."""

    def __init__(self, listed: Sequence[ListedEndpoint], cache_dir: Path) -> None:
        self._chats = [RemoteChat(each.endpoint, cache_dir, each.key) for each in listed]

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        return await self._chats[settings.seed % len(self._chats)].reply(messages, settings)


def _is_committed(path: Path) -> bool:
    """Returns whether git would commit it. The status is 0 if ignored, 128 outside a repo."""
    command = ["git", "-C", str(path.parent), "check-ignore", "--quiet", "--", path.name]
    return subprocess.run(command, capture_output=True).returncode == 1


def _listed(path: Path, alias: str, replica: _Replica, entry: _Entry) -> ListedEndpoint:
    key = replica.api_key.get_secret_value().strip() if replica.api_key else ""
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{path}: an api_key of {alias} holds unusual characters.")
    try:
        endpoint = Endpoint(
            url=replica.model_url.strip(),
            model=replica.model_name,
            concurrency=entry.max_workers_per_model,
            revision=entry.revision,
            thinking_tokens=entry.thinking_tokens,
            timeout_s=entry.timeout_s,
        )
        return ListedEndpoint(endpoint, key)
    except UserError:
        raise UserError(
            f"{path}: a model_url of {alias} must be like http://host:port/v1, with no login in it."
        ) from None
