"""What `--model` names."""

import json
from contextlib import suppress
from pathlib import Path

from coa_core.rollouts.settings import AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import OWN, Checkpoint, checkpoint_named, read_checkpoints
from coa_core.system.errors import UserError

AGENT_FILE = "coa_agent.json"  # in an exported folder


def as_trained(checkpoint: Checkpoint, settings: AgentSettings) -> AgentSettings:
    """An export keeps its format, and its instructions where the workspace has none."""
    with suppress(OSError, ValueError):
        if checkpoint.distilled:
            facts = json.loads(Path(checkpoint.source, AGENT_FILE).read_bytes())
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


def find_checkpoint(model: str | None, student: str) -> Checkpoint:
    """By default the last one that this workspace has trained."""
    if (model := model or last_trained()) in OWN:
        return checkpoint_named(model)
    for checkpoint in (each for stage in _trained() for each in read_checkpoints(stage)):
        if Path(checkpoint.source).resolve() == Path(model).resolve():
            return checkpoint
    with suppress(OSError, ValueError, LookupError, TypeError):
        return Checkpoint(model, bool(json.loads(Path(model, AGENT_FILE).read_text())["distilled"]))
    return Checkpoint(student if model == "base" else model, distilled=False)
