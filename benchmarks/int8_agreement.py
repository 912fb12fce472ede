"""How closely SmolLM3-3B in int8 predicts what it does in float32. It needs 14 GB of memory."""

import bisect
import inspect
import resource
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import Tensor

from coa_core.distill.teacher.conversation import conversation
from coa_core.distill.teacher.replies import ToolAgent
from coa_core.models.loading import load_model, load_tokenizer, return_freed_memory
from coa_core.models.quantised import load_int8
from coa_core.models.rendering import Renderer

MODEL, TOKENS = "HuggingFaceTB/SmolLM3-3B", 512


def run() -> dict[str, Any]:
    texts = _texts(Renderer(load_tokenizer(MODEL)))
    model = load_int8(MODEL)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    rounded = _logprobs(model, texts)
    del model
    return_freed_memory()
    exact = _logprobs(load_model(MODEL, torch.device("cpu"), torch.float32), texts)
    agreement = {name: _agreement(exact[name], rounded[name]) for name in texts}
    return {"model": MODEL, "int8_peak_gb": round(peak_gb, 1), **agreement}


def _texts(codec: Renderer) -> dict[str, list[int]]:
    """None is the calibration text. The prose and the code are Python's own."""
    talk = conversation("", "text", {"search": ToolAgent("wiki_search", "finds a page")}, [], False)
    texts = {
        "prose": codec.encode(topics["execmodel"]),
        "code": codec.encode(inspect.getsource(bisect)),
        "teacher": codec.prompt(talk[:-1]),
    }
    return {name: tokens[:TOKENS] for name, tokens in texts.items()}


@torch.inference_mode()
def _logprobs(model: Any, texts: dict[str, list[int]]) -> dict[str, Tensor]:
    return {
        name: model(input_ids=torch.tensor([tokens]), use_cache=False).logits[0].log_softmax(-1)
        for name, tokens in texts.items()
    }


def _agreement(exact: Tensor, rounded: Tensor) -> dict[str, float]:
    same = (exact.argmax(-1) == rounded.argmax(-1)).float().mean()
    kl = (exact.exp() * (exact - rounded)).sum(-1).mean()
    return {"same_top_token": round(same.item(), 3), "kl": round(kl.item(), 4)}
