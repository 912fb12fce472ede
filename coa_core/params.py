"""Reads params.yaml and checks it for every stage at once, before any model loads."""

import difflib
import importlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from coa_core.runtime.run import RunSettings
from coa_core.stages import STAGES
from coa_core.system.errors import UserError
from coa_core.system.settings import Settings


class _RunParams(Settings):
    run: RunSettings = RunSettings()


def stage_module(stage: str) -> Any:
    return importlib.import_module(f"coa_core.stages.{stage}")


def read_params(path: Path = Path("params.yaml")) -> dict[str, Settings]:
    """Each stage's params, and under `run` those that belong to none."""
    try:
        given = YAML(typ="safe", pure=True).load(path.read_bytes())
    except FileNotFoundError:
        raise UserError(
            f"There is no {path} here. Go to a workspace, or make one: coa init DIR"
        ) from None
    except YAMLError as error:  # its own message quotes the line, which may hold a key
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "not text")
        line = f", line {mark.line + 1}" if mark else ""
        raise UserError(
            f"{path}{line} is not valid YAML: {problem.split(' with value')[0]}"
        ) from None
    if not isinstance(given, dict):
        raise UserError(f"{path} must hold keys and values. `coa init DIR` writes a whole one.")

    models = {stage: stage_module(stage).Params for stage in STAGES}
    models["run"] = _RunParams
    known = sorted({key for model in models.values() for key in model.model_fields})
    faults = [f"{key}: {_unknown(str(key), known)}" for key in given if key not in known]
    params = {}
    for stage, model in models.items():
        try:
            params[stage] = model(**{key: given[key] for key in model.model_fields if key in given})
        except ValidationError as error:
            faults += _explain(error, model)
    if faults:
        raise UserError(f"{path}:" + "".join(f"\n  {fault}" for fault in dict.fromkeys(faults)))
    return params | {"run": params["run"].run}


def _explain(error: ValidationError, model: type[Settings]) -> Iterator[str]:
    for fault in error.errors():
        keys = [str(key) for key in fault["loc"] if not str(key).startswith(("(", "["))]
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            advice = _unknown(keys[-1], _keys_at(model.model_json_schema(), keys[:-1]))
        elif fault["type"] == "missing":
            advice = "this key is missing; add it"
        else:
            advice = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            if isinstance(fault["input"], int | float | None):  # text could be a secret
                advice += f", not {fault['input']}"
        yield f"{'.'.join(keys)}: {advice}".removeprefix(": ")


def _unknown(key: str, known: Sequence[str]) -> str:
    if close := difflib.get_close_matches(key, known, n=1):
        return f"unknown key; did you mean {close[0]}?"
    return f"unknown key; remove it, or use one of {', '.join(known)}"


def _keys_at(schema: Mapping[str, Any], path: Sequence[str]) -> list[str]:
    def resolve(node: Mapping[str, Any]) -> Mapping[str, Any]:
        for option in (node, *node.get("anyOf", ()), *node.get("oneOf", ())):
            if "$ref" in option:
                return schema["$defs"][option["$ref"].rpartition("/")[2]]
        lists = (option for option in node.get("oneOf", ()) if "items" in option)
        return resolve(node["anyOf"][0]) if "anyOf" in node else next(lists, node)

    node = schema
    for key in path:
        inner = node.get("additionalProperties") or node.get("items")
        node = resolve(node.get("properties", {}).get(key) or inner or {})
    return list(node.get("properties", ()))
