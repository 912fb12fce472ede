"""Reads params.yaml and checks it for every stage at once, before any model loads."""

import difflib
import importlib
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from coa_core.runtime.params import RuntimeParams
from coa_core.runtime.run import RunSettings
from coa_core.stages import STAGES
from coa_core.system.errors import UserError
from coa_core.system.secrets import refuse_secrets
from coa_core.system.settings import Settings

MAX_DEPTH = 32
RuntimeT = TypeVar("RuntimeT", bound=RuntimeParams)


class _RunParams(Settings):
    run: RunSettings = RunSettings()


def stage_module(stage: str) -> Any:
    return importlib.import_module(f"coa_core.stages.{stage}")


def read_params(path: Path = Path("params.yaml")) -> dict[str, Settings]:
    """Each stage's params, and under `run` those that belong to none."""
    too_deep = UserError(f"{path} is nested more than {MAX_DEPTH} levels deep. Flatten that value.")
    try:
        _refuse_odd_spaces(path)
        given = YAML(typ="safe", pure=True).load(path.read_bytes())
    except FileNotFoundError:
        raise UserError(
            f"There is no {path} here. Go to a workspace, or make one: coa init DIR"
        ) from None
    except RecursionError:
        raise too_deep from None
    except YAMLError as error:  # its own message quotes the line, which may hold a key
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "not text")
        line = f", line {mark.line + 1}" if mark else ""
        raise UserError(
            f"{path}{line} is not valid YAML: {problem.split(' with value')[0]}"
        ) from None
    if not isinstance(given, dict):
        raise UserError(f"{path} must hold keys and values. `coa init DIR` writes a whole one.")
    if _is_too_deep(given):
        raise too_deep
    return parse_params(given, str(path))


def parse_params(given: Mapping[str, Any], where: str = "params") -> dict[str, Settings]:
    refuse_secrets(given, where)
    models = {stage: stage_module(stage).Params for stage in STAGES}
    models["run"] = _RunParams
    known = sorted({key for model in models.values() for key in model.model_fields})
    faults = [f"{key}: {_unknown(str(key), known)}" for key in given if key not in known]
    params = {}
    for stage, model in models.items():
        try:
            params[stage] = model(**_part_for(model, given))
        except ValidationError as error:
            faults += _explain(error, model)
    if faults:
        raise UserError(f"{where}:" + "".join(f"\n  {fault}" for fault in dict.fromkeys(faults)))
    return _taking_every_adapter(params) | {"run": params["run"].run}


def _refuse_odd_spaces(path: Path) -> None:
    """They come with text that is pasted from a page. YAML takes them for letters, and then blames
    another line, and DVC could not read the file either."""
    for number, line in enumerate(path.read_text("utf-8", errors="replace").splitlines(), 1):
        if odd := re.match(r"[ -]*(?:[\w.]+: ?)?([^\S \t]|\u200b)", line):
            name = unicodedata.name(odd[1], "control character").lower()
            raise UserError(f"{path}, line {number} has a {name}. Type an ordinary space there.")


def _taking_every_adapter(params: dict[str, Any]) -> dict[str, Any]:
    """A vLLM server must know at its start the largest rank that it will be given."""
    trained = (getattr(params[stage], stage) for stage in ("sft", "rl", "comas"))
    rank = max((own.learner.lora_rank or 1 for own in trained if own.enabled), default=1)
    sampler = params["rl"].sampler
    vllm = replace(sampler.vllm, max_lora_rank=max(rank, sampler.vllm.max_lora_rank))
    change = {"sampler": replace(sampler, vllm=vllm)}
    return {
        stage: own.model_copy(update=change) if hasattr(own, "sampler") else own
        for stage, own in params.items()
    }


def _is_too_deep(given: Mapping[str, Any]) -> bool:
    """Looks at one level at a time, since an alias can make a value contain itself."""
    level: list[Any] = [given]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        found = {id(v): v for values in inner for v in values if isinstance(v, dict | list)}
        level = list(found.values())
    return bool(level)


def _part_for(model: type[Settings], given: Mapping[str, Any]) -> dict[str, Any]:
    """A section that is left out, or has no keys under it, has its defaults."""
    part = {key: given[key] for key in model.model_fields if key in given}
    for key, field in model.model_fields.items():
        kind = field.annotation
        is_section = is_dataclass(kind) or (isinstance(kind, type) and issubclass(kind, Settings))
        if is_section and part.get(key) is None:
            part[key] = {}
    return part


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


def with_current_index(params: RuntimeT, everything: Mapping[str, Any]) -> RuntimeT:
    """For a command that runs an agent outside the graph, where nothing has made `prepare` run."""
    if not params.tools.wiki or params.tools.retrieve_url:
        return params
    return params.searching(stage_module("prepare").current_index(everything["prepare"]))
