"""What a local model is, whatever it is called."""

from pathlib import Path

from huggingface_hub import hf_hub_download

from coa_core.models.loading import adapter_config, base_of, load_config
from coa_core.models.settings import INT8
from coa_core.system.sealed import digest_of


def identity_of(source: str) -> str:
    """A folder's content, with its base if it is an adapter; a Hub model's name and commit."""
    if source.endswith(INT8):
        return identity_of(source.removesuffix(INT8)) + INT8
    if adapter_config(source):
        return f"{digest_of(Path(source))} on {identity_of(base_of(source))}"
    load_config(source)  # which explains a name that is no model's
    if Path(source).is_dir():
        return digest_of(Path(source))
    snapshot = Path(hf_hub_download(source, "config.json", local_files_only=True)).parent
    return f"{source}@{snapshot.name}"
