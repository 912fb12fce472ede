"""A preset is a YAML file here, with what it changes in the settings' defaults.

With `extends: NAME` it starts from another preset instead. The quickstart is the checkout's
params.yaml, which also gives every other preset its layout and comments.
"""

import io
import re
from collections.abc import Mapping, MutableMapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.scalarstring import LiteralScalarString

from coa_core.models.settings import INT8
from coa_core.params import parse_params
from coa_core.stages import STAGES
from coa_core.system.errors import UserError

PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def params_text(preset: str, quickstart: str) -> str:
    """The params.yaml of a new workspace, given the text of the quickstart's."""
    if preset not in PRESETS:
        raise UserError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    body, dumped = quickstart.partition("\n\n")[2], io.StringIO()
    round_trip_yaml().dump(_params(preset, body), dumped)
    # The library puts a new key after the blank line that ends its section, and pads comments.
    paragraphs = tuple(re.findall(r"\n\n(\w+:)", body))
    lines = [re.sub(r"(?<=\S) +# ", "  # ", line) for line in dumped.getvalue().split("\n") if line]
    lines = [f"\n{line}" if line.startswith(paragraphs) else line for line in lines]
    heading = takewhile(lambda line: line.startswith("#"), PRESETS[preset].read_text().split("\n"))
    return "\n".join([*heading, "", *lines, ""])


def round_trip_yaml() -> YAML:
    yaml = YAML()
    yaml.width = 200
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def _params(preset: str, quickstart: str) -> MutableMapping[str, Any]:
    if preset == "quickstart":
        return round_trip_yaml().load(quickstart)
    changes = round_trip_yaml().load(PRESETS[preset])
    base = changes.pop("extends", None)
    params = _params(base or "quickstart", quickstart)
    if not base:
        _overlay(params, _within(params, _defaults(params)))
    _overlay(params, changes)
    return params


def _defaults(quickstart: Mapping[str, Any]) -> dict[str, Any]:
    """Models have no default, so the quickstart's serve until a preset names its own."""
    pool = quickstart["xmas"]["pool"]
    params = parse_params(
        {
            "seed": 0,
            "student": quickstart["student"],
            "teacher": {"model": quickstart["teacher"]["model"].removesuffix(INT8)},
            "xmas": {"pool": {name: model.removesuffix(INT8) for name, model in pool.items()}},
            "xmas_bench": {"items_per_cell": 60},
            "xmas_design": {"questions": 200},
        }
    )
    dumps = {stage: params[stage].model_dump(mode="json") for stage in STAGES}
    own = {stage: dump[stage] for stage, dump in dumps.items() if stage in dump}
    return {key: value for dump in dumps.values() for key, value in dump.items()} | own


def _within(shown: Any, values: Any) -> Any:
    """Returns only the keys that `shown` has."""
    if isinstance(shown, Mapping) and isinstance(values, Mapping):
        return {key: _within(inner, values[key]) for key, inner in shown.items()}
    if isinstance(shown, list) and isinstance(values, list) and len(shown) == len(values):
        return list(map(_within, shown, values))
    return values


def _overlay(params: MutableMapping[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        old = params.get(key)
        if key != "pool" and isinstance(value, Mapping) and isinstance(old, Mapping) and old:
            _overlay(params[key], value)
        elif isinstance(value, list) and isinstance(old, list):
            old[:] = value  # in place, so that it stays on one line
        elif key not in params or old != value:
            params[key] = value
        if isinstance(value, LiteralScalarString) and isinstance(params, CommentedMap):
            params.fa.set_block_style()  # On one line, its line breaks would be escaped.
