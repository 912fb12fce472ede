"""What all typed settings share. The settings themselves live beside their components.

A class lists in `execution_only` the keys that only say how work is carried out, such as time-outs
and batch shapes. All others define a result.
"""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    execution_only: ClassVar[tuple[str, ...]] = ()
    only_whether_set: ClassVar[tuple[str, ...]] = ()  # such as the address of an optional server

    def idle_keys(self) -> set[str]:
        """Returns the keys that have no effect on the result, given the others' values."""
        return set()

    def keys_but(self, *keys: str) -> set[str]:
        return set(type(self).model_fields) - set(keys)


def result_settings(params: Settings) -> dict[str, Any]:
    """Returns the settings that define a result, as JSON."""
    return _defining(params, params.model_dump(mode="json"))


def sections(value: object) -> Iterator[tuple[object, str, object]]:
    """Yields (section, key, value) for each key, at any depth, that defines a result. A list or a
    mapping is yielded item by item."""
    for key in _defining_keys(value):
        for item in _items(getattr(value, key)):
            yield value, key, item
            yield from sections(item)


def _items(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _items(each)
    else:
        yield value


def _defining_keys(section: Any) -> list[str]:
    ignored = {k for each in type(section).__mro__ for k in getattr(each, "execution_only", ())}
    if isinstance(section, Settings):
        return [
            key for key in type(section).model_fields if key not in ignored | section.idle_keys()
        ]
    return [key for key in vars(section) if key not in ignored] if is_dataclass(section) else []


def _defining(value: Any, dumped: Any) -> Any:
    if isinstance(value, Settings) or is_dataclass(value):
        kept = {key: _defining(getattr(value, key), dumped[key]) for key in _defining_keys(value)}
        return kept | {key: bool(kept[key]) for key in getattr(value, "only_whether_set", ())}
    if isinstance(value, Mapping):
        pairs = zip(dumped.items(), value.values(), strict=True)
        return {key: _defining(own, inner) for (key, inner), own in pairs}
    if isinstance(value, list | tuple):
        return [_defining(*pair) for pair in zip(value, dumped, strict=True)]
    return dumped
