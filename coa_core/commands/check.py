"""`coa check`: the mistakes in a workspace that can be found without loading a model."""

import fcntl
import importlib.util
import shutil
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

from coa_core.data.files.sources import split_pattern
from coa_core.params import read_params
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import SFT_PEER
from coa_core.stages import STAGES
from coa_core.system.errors import UserError


def check() -> None:
    from coa_core.stages.prepare import Params

    refuse_leftover_overrides()
    everything = read_params()
    refuse_changed_rank(everything)
    refuse_unknown_peers(everything)
    refuse_missing_vllm(everything)
    params = everything["prepare"]
    assert isinstance(params, Params)
    uses = {source.use for source in params.data.sources.values()}
    if uses and "train" not in uses and not params.synthesize.tasks:
        advice = " To make tasks from your documents, set synthesize.tasks." * (uses == {"corpus"})
        print(f"No source has `use: train`, so the training splits will be empty.{advice}")
    for name, source in params.data.files.items():
        if split := split_pattern(source.path):
            raise UserError(
                f"params.yaml: data.files.{name}.path: this is a pattern. Write "
                f'`path: {split[0]}` and `pattern: "{split[1]}"`.'
            )
        if not source.path.exists():
            raise UserError(f"params.yaml: data.files.{name}.path: there is no {source.path}")
    if params.tools.sql and params.tools.sql.databases and not params.tools.sql.databases.exists():
        raise UserError(
            f"params.yaml: tools.sql.databases: there is no {params.tools.sql.databases}"
        )


def refuse_changed_rank(params: Mapping[str, Any]) -> None:
    """An adapter goes on at its rank. The stage would say so too, but hours later."""
    stages = {name: getattr(params[name], name) for name in ("sft", "rl", "comas")}
    ranks = [(name, own.learner.lora_rank) for name, own in stages.items() if own.enabled]
    learners = stages["comas"].learners
    goes_on = any(peer.model == "rl" and not peer.full_weights for peer in learners)
    for (earlier, rank), (name, later) in pairwise(ranks):
        if rank and later not in (None, rank) and (name == "rl" or goes_on):
            raise UserError(
                f"params.yaml: {name}.learner.lora_rank: {earlier} hands on an adapter of rank "
                f"{rank}. Set this to {rank}, or to null for all weights."
            )


def refuse_unknown_peers(params: Mapping[str, Any]) -> None:
    known = [SFT_PEER + name for name in params["sft"].sft.peers]
    for peer in params["comas"].comas.peers:
        if str(peer.model).startswith(SFT_PEER) and peer.model not in known:
            raise UserError(f"params.yaml: comas.agents: {peer.model} is not among sft.peers.")


def refuse_missing_vllm(params: Mapping[str, Any]) -> None:
    vllm = params["rl"].sampler.vllm
    if vllm.python and not shutil.which(vllm.python):
        problem = f"there is no program {vllm.python}. Correct sampler.vllm.python"
    elif not (vllm.python or vllm.urls or importlib.util.find_spec("vllm")):
        problem = "vLLM is not installed. Install the `vllm` extra, or set sampler.vllm.python"
    else:
        return
    for stage in STAGES:
        own = getattr(params[stage], stage, None)
        switch = params["xmas_bench"].xmas_bench if stage == "xmas_design" else own
        if getattr(own, "backend", "") == "vllm" and getattr(switch, "enabled", True):
            raise UserError(f"params.yaml: {stage}.backend is vllm, but {problem}.")


def refuse_leftover_overrides() -> None:
    if not paths.OVERRIDDEN.exists():
        return
    with paths.FLOW_LOCK.open("a") as lock, suppress(BlockingIOError):  # its run is still going
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        raise UserError(
            "params.yaml still holds the overrides of a Prefect run that was killed. Start any "
            f"flow run, which puts the file back, or delete {paths.OVERRIDDEN} to keep them."
        )
