"""Which results are out of date. Unlike `dvc status`, this works while a stage is running."""

import json
from collections.abc import Mapping
from pathlib import Path

from coa_core.runtime import paths
from coa_core.runtime.identity import stage_inputs
from coa_core.system.settings import Settings


def stale_stages(params: Mapping[str, Settings]) -> set[str]:
    """The stages whose settings, inputs or code have changed since they ran, and all after them."""
    if not Path("dvc.lock").is_file():
        return set()
    from dvc.repo import Repo

    with Repo() as repo:
        nodes = {stage: stage.name for stage in repo.index.stages if stage.name != "settings"}
        stale = {
            node
            for node, name in nodes.items()
            if any(dep.status() for dep in node.deps)
            or (name in params and _has_other_settings(name, params[name]))
        }
        for _ in nodes:  # no path in the graph is longer
            stale |= {node for node in nodes if stale & set(repo.index.graph.successors(node))}
        return {nodes[node] for node in stale}


def _has_other_settings(stage: str, params: Settings) -> bool:
    """Until the graph's first node runs again, DVC does not see an edit to params.yaml here."""
    path = paths.settings(stage)
    return path.is_file() and json.loads(path.read_bytes()) != stage_inputs(params)
