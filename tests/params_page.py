"""Writes docs/params.md from the settings' types and docstrings."""

import ast
import dataclasses
import inspect
import json
import textwrap
import types
import typing
from functools import cache
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import PydanticUndefined, to_jsonable_python

from coa_core.data.files.sources import _Source
from coa_core.models.remote.endpoint import Endpoint
from coa_core.params import stage_module
from coa_core.runtime.run import RunSettings
from coa_core.stages import STAGES
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.settings import PolicySettings
from tests.graph import ROOT

_HEAD = """# Params

Every key of `params.yaml`. An unknown key is an error. A default applies where the key is left out;
presets set their own values. `NAME` is a name of your choice. This page is made from the settings
by `python -m tests.params_page`.
"""
_SHARED = {LearnerSettings: "learner", Endpoint: "endpoint"}
# Classes whose keys several sections inherit, and the heading under which they are listed.
_INHERITED = {_Source: "source", PolicySettings: "policy"}
_WORDS = {
    int: "integer",
    float: "number",
    str: "text",
    bool: "true, false",
    Path: "path",
    type(None): "null",
}


def _is_settings(kind):
    return inspect.isclass(kind) and (issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind))


@cache
def _docstrings(model):
    found = {}
    for owner in reversed(model.__mro__):
        if owner.__module__.startswith("coa_core"):
            body = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0].body
            for field, after in pairwise(body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    found[field.target.id] = " ".join(after.value.value.split())
    return found


def _fields(model):
    """Name, type and default."""
    if issubclass(model, BaseModel):
        return [(name, each.annotation, each.default) for name, each in model.model_fields.items()]
    return [
        (f.name, f.type, f.default_factory() if callable(f.default_factory) else f.default)
        for f in dataclasses.fields(model)
    ]


def _described(kind, key):
    """The type in words, and the settings inside it with their keys."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        return _described(parts[0], key)
    if kind in _SHARED:
        return f"[{_SHARED[kind]}](#{_SHARED[kind]})", []
    if _is_settings(kind):
        return "section", [(key, kind)]
    if origin is typing.Literal:
        return ", ".join(map(str, parts)), []
    if origin in (typing.Union, types.UnionType):
        options = [_described(part, key) for part in parts]
        return ", ".join(words for words, _ in options), [
            each for _, inner in options for each in inner
        ]
    if origin is dict:
        return "mapping", _described(parts[1], f"{key}.NAME")[1]
    if origin is tuple:
        return "list", _described(parts[0], f"{key}[]")[1]
    return _WORDS.get(kind, "any"), []


def _rows(model, prefix):
    shared = [base for base in _INHERITED if prefix and issubclass(model, base)]
    for base in shared:
        group = _INHERITED[base]
        yield f"{prefix}…", f"| `{prefix}…` | | | It also has the keys of [{group}](#{group}). |"
    for name, kind, default in _fields(model):
        if any(name in base.model_fields for base in shared):
            continue
        words, inner = _described(kind, key := prefix + name)
        if words != "section":
            required = default is PydanticUndefined or default is dataclasses.MISSING
            shown = "required" if required else f"`{json.dumps(to_jsonable_python(default))}`"
            yield key, f"| `{key}` | {words} | {shown} | {_docstrings(model).get(name, '')} |"
        for path, settings in inner:
            yield from _rows(settings, f"{path}.")


@cache
def params_page():
    found = [each for stage in STAGES for each in _rows(stage_module(stage).Params, "")]
    rows = dict(found) | {key: row for key, row in found if not row.endswith("|  |")}
    rows |= dict(_rows(RunSettings, "run."))
    sections = {}
    for key, row in rows.items():
        sections.setdefault(key.split(".")[0] if "." in key else "Top level", []).append(row)
    sections |= {
        name: [row for _, row in _rows(model, "")] for model, name in (_SHARED | _INHERITED).items()
    }
    header = "| Key | Values | Default | Meaning |\n|---|---|---|---|\n"
    return _HEAD + "".join(
        f"\n## {name}\n\n{header}" + "\n".join(rows) + "\n" for name, rows in sections.items()
    )


if __name__ == "__main__":
    (ROOT / "docs" / "params.md").write_text(params_page())
