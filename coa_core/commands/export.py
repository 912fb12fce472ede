"""`coa export`: a checkpoint as one merged Hugging Face folder, with a model card."""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import GenerationConfig

from coa_core.commands.model_card import TOOLS_FILE, model_card, use_in_tags, use_natively
from coa_core.data.tables import read_parts
from coa_core.models.loading import adapter_config, base_of, dtype_of, load_model, load_tokenizer
from coa_core.models.rendering import Renderer
from coa_core.models.template_preludes import defaults
from coa_core.params import read_params
from coa_core.rollouts.tool_specs import ToolSpec, specs_of
from coa_core.runtime import paths
from coa_core.runtime.model_names import AGENT_FILE, as_trained, find_checkpoint
from coa_core.runtime.trained_on import record_training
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
            tokenizer, agent, use = load_tokenizer(base), as_trained(checkpoint, params.agent), ""
            if agent.format == "native":
                use = _save_natively(tokenizer, draft, agent.system)
            elif checkpoint.distilled and (specs := _trained_tools()):
                use = use_in_tags(specs, agent.system)
            tokenizer.save_pretrained(draft)
            facts: dict[str, Any] = {"format": 1, "distilled": checkpoint.distilled}
            facts |= {"agent_format": agent.format, "system": agent.system}
            (draft / AGENT_FILE).write_text(json.dumps(facts) + "\n")
            (draft / "README.md").write_text(
                model_card(checkpoint, params.student, use), encoding="utf-8"
            )
            record_training(draft, checkpoint.source)
            draft.rename(folder)
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Name another folder."
        ) from error
    print(f"Exported {checkpoint.source} to {folder}.")


def _trained_tools() -> list[ToolSpec]:
    kept = paths.table("filter", "kept")
    first = next(read_parts(kept)).head(1).to_dicts() if kept.is_file() else []
    return specs_of(first[0]) if first else []


def _save_natively(tokenizer: Any, folder: Path, system: str) -> str:
    """With all that training added to the chat template. Returns how to serve it."""
    codec = Renderer(tokenizer)
    template = codec.with_tools(thinking=True)
    tokenizer.chat_template = defaults(system) + template.prelude + tokenizer.get_chat_template()
    generation = GenerationConfig.from_pretrained(folder)
    generation.eos_token_id = sorted(codec.ends)
    generation.save_pretrained(folder)
    functions = [spec.function for spec in _trained_tools()]
    (folder / TOOLS_FILE).write_text(json.dumps(functions, indent=2) + "\n")
    return use_natively(template.parser)
