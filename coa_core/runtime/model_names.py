"""What `--model` names."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from coa_core.models.settings import INT8
from coa_core.rollouts.settings import AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import OWN, Checkpoint, checkpoint_named, read_checkpoints
from coa_core.system.errors import UserError

AGENT_FILE = "coa_agent.json"  # in an exported folder


def _exported(model: str) -> Any:
    return json.loads(Path(model.removesuffix(INT8), AGENT_FILE).read_bytes())


def as_trained(checkpoint: Checkpoint, settings: AgentSettings) -> AgentSettings:
    """An export keeps its format, and its instructions where the workspace has none."""
    with suppress(OSError, ValueError):
        if checkpoint.distilled:
            facts = _exported(checkpoint.source)
            system = settings.system or facts.get("system", "")
            own = {"format": facts.get("agent_format", "tags"), "system": system}
            return settings.model_copy(update=own)
    return settings


def last_trained() -> str:
    if not (made := _trained()):
        raise UserError("Nothing is trained here yet. Run `dvc repro`, or name a model.")
    return made[-1]


def _trained() -> list[str]:
    return [stage for stage in OWN if (paths.ARTIFACTS / stage / "models.json").is_file()]


def trained_agent(model: object) -> Checkpoint | None:
    """Of this workspace, or exported from any. None for a chat model or an endpoint."""
    if not isinstance(model, str):
        return None
    found = find_checkpoint(model, student=model)
    return found if found.distilled or model in OWN else None


def find_checkpoint(model: str | None, student: str) -> Checkpoint:
    """By default the last one that this workspace has trained."""
    if (model := model or last_trained()) in OWN:
        return checkpoint_named(model)
    for checkpoint in (each for stage in _trained() for each in read_checkpoints(stage)):
        if Path(checkpoint.source).resolve() == Path(model).resolve():
            return checkpoint
    with suppress(OSError, ValueError, LookupError, TypeError):
        return Checkpoint(model, bool(_exported(model)["distilled"]))
    return Checkpoint(student if model == "base" else model, distilled=False)
