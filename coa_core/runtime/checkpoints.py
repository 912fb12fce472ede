"""What a training stage hands on, and which model a name such as `rl` stands for."""

import hashlib
import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from coa_core.data.overlap import Question, marks, overlaps
from coa_core.data.tables import read_table, write_table
from coa_core.models.folders import AGENT_FILE, adapter_config, agent_facts, base_of, weights_digest
from coa_core.rollouts.settings import AgentPrompt, AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.paths import ARTIFACTS
from coa_core.runtime.run import StageRun
from coa_core.system.digests import sha256_of
from coa_core.system.errors import UserError
from coa_core.system.processes import rank
from coa_core.types import Task

_FORMAT = 1
OWN = ("sft", "rl", "comas")
SFT_PEER = "sft:"  # before the name of one of `sft.peers`
log = logging.getLogger(__name__)
_TRAINED_ON = "trained_on.parquet"


@dataclass(frozen=True)
class Checkpoint:
    source: str  # a Hugging Face name or a folder
    distilled: bool  # whether it knows the tagged format without worked examples
    digest: str = ""  # of the folder, so that DVC sees new weights through a stage that is off
    note: str = ""  # why the stage added nothing, for the report

    @classmethod
    def of(cls, source: str) -> Self:
        """Any model, as its folder describes it."""
        return cls(source, bool(agent_facts(source).get("distilled")))

    def settings(self, given: AgentSettings) -> AgentSettings:
        """A trained model keeps its format, and its instructions where `given` has none."""
        if not (self.distilled and (facts := agent_facts(self.source))):
            return given
        system = given.system or facts.get("system", "")
        return given.model_copy(
            update={"format": facts.get("agent_format", "tags"), "system": system}
        )

    def trained(self, folder: Path, agent: AgentPrompt) -> Self:
        """Writes into the folder what it holds, and returns the record of it."""
        facts: dict[str, Any] = {"format": 1, "distilled": self.distilled}
        facts |= {"agent_format": agent.format, "system": agent.system}
        if adapter_config(folder):
            facts["base_weights"] = weights_digest(base_of(folder))
        if rank() == 0:
            (folder / AGENT_FILE).write_text(json.dumps(facts) + "\n")
        digest = hashlib.sha256(b"".join(map(sha256_of, sorted(folder.glob("*.safetensors")))))
        return replace(self, source=folder.as_posix(), digest=digest.hexdigest(), note="")

    def handed_on(self, why: str) -> Self:
        return replace(self, note=why)

    @property
    def weights(self) -> Self:
        """Equal for two records of the same weights, as when a stage kept those that it got."""
        return replace(self, source="" if self.digest else self.source, note="")


def write_checkpoints(run: StageRun, checkpoints: list[Checkpoint]) -> None:
    """MLflow gets a record of each model that the stage made. The weights stay in DVC alone."""
    if rank():
        return
    for each in checkpoints:
        if (folder := Path(each.source)).is_relative_to(ARTIFACTS / run.stage):
            name = f"{run.stage}-{folder.name}".removesuffix("-model")
            run.post("model", name=name, tags={"dvc.path": each.source, "sha256": each.digest})
    record = {"format": _FORMAT, "models": [asdict(checkpoint) for checkpoint in checkpoints]}
    (ARTIFACTS / run.stage / "models.json").write_text(json.dumps(record, indent=2) + "\n")


def checkpoint_named(stage: str) -> Checkpoint:
    return chosen_agent()[1] if stage == "comas" else read_checkpoints(stage)[0]


def sft_peer(name: str) -> Checkpoint:
    folder = (ARTIFACTS / "sft" / "peers" / name).as_posix()
    if found := [each for each in read_checkpoints("sft") if each.source == folder]:
        return found[0]
    raise UserError(f"sft has trained no peer {name}. Name it in sft.peers, and run `dvc repro`.")


def chosen_agent() -> tuple[int, Checkpoint]:
    """The CoMAS agent that did best on dev, and its number. Before the audit, the first."""
    agents = read_checkpoints("comas")
    audited = (ARTIFACTS / "comas_audit" / "models.json").is_file()
    chosen = read_checkpoints("comas_audit")[0] if agents[1:] and audited else agents[0]
    if chosen not in agents:
        raise UserError("The CoMAS agents have changed. Run `dvc repro comas_audit` first.")
    return agents.index(chosen), chosen


def read_checkpoints(stage: str) -> list[Checkpoint]:
    path = ARTIFACTS / stage / "models.json"
    if not path.is_file():
        raise UserError(f"{path} is missing. Run `dvc repro {stage}` to make it.")
    record = json.loads(path.read_text())
    if record["format"] != _FORMAT:
        raise UserError(f"{path} has format {record['format']}. Upgrade the package to read it.")
    return [Checkpoint(**model) for model in record["models"]]


def last_trained() -> str:
    if not (made := _trained()):
        raise UserError("Nothing is trained here yet. Run `dvc repro`, or name a model.")
    return made[-1]


def _trained() -> list[str]:
    return [stage for stage in OWN if (paths.ARTIFACTS / stage / "models.json").is_file()]


def trained_agent(model: object) -> Checkpoint | None:
    """Returns a trained or exported agent, or None for a chat model or an endpoint."""
    if not isinstance(model, str):
        return None
    found = find_checkpoint(model, student=model)
    return found if found.distilled or model in OWN else None


def find_checkpoint(model: str | None, student: str) -> Checkpoint:
    """The default is the last one that this workspace has trained."""
    if (model := model or last_trained()) in OWN:
        return checkpoint_named(model)
    for checkpoint in (each for stage in _trained() for each in read_checkpoints(stage)):
        if Path(checkpoint.source).resolve() == Path(model).resolve():
            return checkpoint
    return Checkpoint.of(student if model == "base" else model)


def record_training(folder: Path, start: str, questions: Iterable[Question] = ()) -> None:
    """Adds the questions to those of the model that training started from."""
    if rank() == 0:
        known = pl.concat([_recorded([start]), marks(questions)]).drop("id").unique()
        write_table(known.sort(known.columns), folder / _TRAINED_ON)


def unseen_by(sources: Iterable[str], tasks: Sequence[Task]) -> list[Task]:
    """The tasks that none of these models was trained on."""
    if (known := _recorded(sources)).is_empty():
        return list(tasks)
    seen = overlaps(marks(Question.of(task.problem) for task in tasks), known)
    if tasks and len(seen) == len(tasks):
        raise UserError(f"The model was trained on all {len(tasks)} tasks. Score it on others.")
    if seen:
        log.warning(
            "The model was trained on %d of the %d tasks, such as %r. They are left out.",
            *(len(seen), len(tasks), min(seen)),
        )
    return [task for task in tasks if task.id not in seen]


def _recorded(sources: Iterable[str]) -> pl.DataFrame:
    files = [file for source in sources if (file := Path(source, _TRAINED_ON)).is_file()]
    tables = (read_table(file).select(pl.lit("").alias("id"), pl.all()) for file in files)
    return pl.concat([marks([]), *tables])
