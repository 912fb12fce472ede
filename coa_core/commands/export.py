"""`coa export`: a checkpoint as one merged Hugging Face folder, with a model card."""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel

from coa_core import __version__
from coa_core.data.tables import read_table
from coa_core.models.loading import adapter_config, base_of, dtype_of, load_model, load_tokenizer
from coa_core.params import read_params
from coa_core.rollouts.agent_prompts import agent_messages
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import OWN, Checkpoint, checkpoint_named
from coa_core.runtime.model_names import AGENT_FILE, find_checkpoint
from coa_core.system.errors import UserError


def export(folder: Path, model: str | None) -> None:
    params: Any = read_params()["evaluate"]
    checkpoint = find_checkpoint(model, params.student)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists, and is left as it is. Name a new folder.")
    base = base_of(checkpoint.source)
    merged = load_model(base, torch.device("cpu"), torch.float32)
    if adapter_config(checkpoint.source):
        merged = PeftModel.from_pretrained(merged, checkpoint.source).merge_and_unload()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as scratch:
            draft = Path(scratch, "model")
            merged.to(dtype_of(params.hardware)).save_pretrained(draft)
            load_tokenizer(base).save_pretrained(draft)
            facts = {"format": 1, "distilled": checkpoint.distilled}
            (draft / AGENT_FILE).write_text(json.dumps(facts) + "\n")
            (draft / "README.md").write_text(_card(checkpoint, params), encoding="utf-8")
            draft.rename(folder)
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Name another folder."
        ) from error
    print(f"Exported {checkpoint.source} to {folder}.")


def _card(checkpoint: Checkpoint, params: Any) -> str:
    own = Path(checkpoint.source).parent in (paths.ARTIFACTS / "sft", paths.ARTIFACTS / "rl")
    base = base_of(checkpoint.source)
    base = params.student if own and base == checkpoint.source else base  # full weights name none
    header = {"library_name": "transformers", "pipeline_tag": "text-generation"}
    header |= {} if Path(base).exists() else {"base_model": base}
    lines = ["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---", ""]
    lines += ["# Chain-of-agents model", ""]
    lines += [f"Trained with coa-core {__version__}. The base model's licence applies to it.", ""]
    kept = paths.table("filter", "kept")
    if checkpoint.distilled and kept.is_file() and len(tools := read_table(kept, "tools")):
        tags = tools["tools"][0].to_list()
        stops = ", ".join(f"`</{tag}>`" for tag in (*tags, "answer"))
        lines += [
            "## Use",
            "",
            f"The system prompt is `{agent_messages('', tags, None)[0]['content']}`",
            "",
            f"Stop at {stops}. After a tool's closing tag, run the tool, append its output as "
            "`<observation>…</observation>`, and go on in the same turn. "
            '`coa ask --model FOLDER "question"` and `coa serve` do this.',
            "",
        ]
    return "\n".join(lines + _results(checkpoint))


def _results(checkpoint: Checkpoint) -> list[str]:
    """Only if `evaluate` ran after these very weights were made."""
    file = paths.METRICS / "evaluate.json"
    for stage, row in json.loads(file.read_text()).items() if file.is_file() else ():
        record = paths.ARTIFACTS / stage / "models.json"
        fresh = stage in OWN and record.is_file() and record.stat().st_mtime <= file.stat().st_mtime
        if fresh and checkpoint_named(stage).source == checkpoint.source:
            return [
                "## Results",
                "",
                f"{row['accuracy']:.1%} right (95% interval {row['ci_low']:.1%} to "
                f"{row['ci_high']:.1%}) on {row['n']} tasks of the workspace's "
                f"{row.get('split', 'test')} split, with its tools, before merging.",
                "",
            ]
    return []
