"""`coa check`: the mistakes in a workspace that can be found without loading a model."""

import fcntl
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

from coa_core.params import read_params
from coa_core.runtime import paths
from coa_core.system.errors import UserError


def check() -> None:
    from coa_core.stages.prepare import Params

    refuse_leftover_overrides()
    everything = read_params()
    refuse_changed_rank(everything)
    params = everything["prepare"]
    assert isinstance(params, Params)
    for name, source in params.data.files.items():
        if not source.path.exists():
            raise UserError(f"params.yaml: data.files.{name}.path: there is no {source.path}")
        if source.path.is_dir() and source.use != "corpus":
            raise UserError(
                f"params.yaml: data.files.{name}.path: {source.path} is a folder, which only a "
                "corpus can be. Give each of its files an entry."
            )


def refuse_changed_rank(params: Mapping[str, Any]) -> None:
    """An adapter goes on at its rank. The stage would say so too, but hours later."""
    stages = {name: getattr(params[name], name) for name in ("sft", "rl", "comas")}
    ranks = [(name, own.learner.lora_rank) for name, own in stages.items() if own.enabled]
    goes_on = any(peer.model == "rl" and not peer.full_weights for peer in stages["comas"].peers)
    for (earlier, rank), (name, later) in pairwise(ranks):
        if rank and later not in (None, rank) and (name == "rl" or goes_on):
            raise UserError(
                f"params.yaml: {name}.learner.lora_rank: {earlier} hands on an adapter of rank "
                f"{rank}. Set this to {rank}, or to null for all weights."
            )


def refuse_leftover_overrides() -> None:
    if not paths.OVERRIDDEN.exists():
        return
    with paths.FLOW_LOCK.open("a") as lock, suppress(BlockingIOError):  # its run is still going
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        raise UserError(
            "params.yaml still holds the overrides of a Prefect run that was killed. Start any "
            f"flow run, which puts the file back, or delete {paths.OVERRIDDEN} to keep them."
        )
