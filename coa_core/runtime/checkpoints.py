"""What a training stage hands on: a record that names a model, its own or the one it was given."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from coa_core.runtime.paths import ARTIFACTS
from coa_core.runtime.run import Run
from coa_core.system.errors import UserError
from coa_core.system.processes import rank

_FORMAT = 1
OWN = ("sft", "rl", "comas")
SFT_PEER = "sft:"  # before the name of one of `sft.peers`


@dataclass(frozen=True)
class Checkpoint:
    source: str  # a Hugging Face name or a folder
    distilled: bool  # whether it knows the tagged format without worked examples
    digest: str = ""  # of the folder, so that DVC sees new weights through a stage that is off
    note: str = ""  # why the stage did not train, for the report

    def trained(self, folder: Path) -> Self:
        digest = hashlib.sha256()
        for path in sorted(folder.glob("*.safetensors")):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return replace(self, source=folder.as_posix(), digest=digest.hexdigest(), note="")

    def handed_on(self, why: str) -> Self:
        return replace(self, note=why)

    @property
    def weights(self) -> Self:
        """Equal for two records of the same weights, as when a stage kept those that it got."""
        return replace(self, source="" if self.digest else self.source, note="")


def write_checkpoints(run: Run, checkpoints: list[Checkpoint]) -> None:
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
