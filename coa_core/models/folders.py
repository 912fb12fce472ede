"""Reads a model's folder: its files, its base and its identity. Imports no torch."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from coa_core.models.settings import INT8
from coa_core.system.digests import digest_of
from coa_core.system.errors import UserError

AGENT_FILE = "coa_agent.json"  # in every trained or exported folder


def adapter_config(source: str | Path) -> dict[str, Any] | None:
    path = Path(source) / "adapter_config.json"
    return json.loads(path.read_text()) if path.is_file() else None


def base_of(source: str | Path) -> str:
    """Returns the full model under an adapter folder. Any other source is its own base."""
    config = adapter_config(source)
    return config["base_model_name_or_path"] if config else str(source)


def agent_facts(source: str | Path) -> dict[str, Any]:
    """Returns the content of the folder's `AGENT_FILE`, or {} if it has none."""
    path = Path(str(source).removesuffix(INT8), AGENT_FILE)
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError:
        return {}
    except (ValueError, TypeError):
        raise UserError(f"{path} is damaged. Restore it, or train or export again.") from None


def model_files(source: str) -> list[Path]:
    """Returns the files that define a local model, or [] if the source is no model folder."""
    folder = Path(source.removesuffix(INT8))
    with suppress(OSError, ValueError):  # The text need not be a possible path.
        if source and any((folder / n).is_file() for n in ("config.json", "adapter_config.json")):
            return [f for f in folder.glob("[!.]*") if f.is_file() and f.suffix != ".md"]
    return []


def identity_of(source: str) -> str:
    """Returns a folder's digest, with an adapter's base, or a Hub model's name and commit."""
    if source.endswith(INT8):
        return identity_of(source.removesuffix(INT8)) + INT8
    if not (files := model_files(source)):
        return f"{source}@{_snapshot(source).name}"
    own = digest_of(Path(source), files)
    return f"{own} on {identity_of(base_of(source))}" if adapter_config(source) else own


def identity_in_0_3(model: Any) -> Any:
    """Returns the identity under which version 0.3.0 cached what a model wrote."""
    if not isinstance(model, str):
        return model
    if model.endswith(INT8):
        return identity_in_0_3(model.removesuffix(INT8)) + INT8
    if adapter_config(model):
        return f"{digest_of(Path(model))} on {identity_in_0_3(base_of(model))}"
    return digest_of(Path(model)) if Path(model).is_dir() else identity_of(model)


def weights_digest(base: str) -> str:
    """Returns the digest of a full model's weights, or "" if they are not downloaded yet."""
    folder = Path(base) if Path(base).is_dir() else _snapshot(base)
    files = [*folder.glob("*.safetensors")] or [*folder.glob("pytorch_model*.bin")]
    return digest_of(folder, files) if files else ""


def refuse_other_base(source: str | Path) -> None:
    """Raises if the base's weights have changed since the adapter was trained on them."""
    then, base = agent_facts(source).get("base_weights"), base_of(source)
    if then and weights_digest(base) not in (then, ""):
        raise UserError(
            f"{source} was trained on other weights than those now in {base}. Put the earlier "
            "weights back, or train again: `dvc repro`, with --force if the base is on the Hub."
        )


def _snapshot(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    from coa_core.models.loading import load_config

    load_config(name)  # This raises a clear error if the name is not a model's.
    return Path(hf_hub_download(name, "config.json", local_files_only=True)).parent
