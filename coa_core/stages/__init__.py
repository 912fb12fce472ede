"""The nodes of the graph: a module each, with `Params` and `run`. dvc.yaml holds the edges.

Imports of torch wait inside `run`, so that all params are checked before any model loads.
"""

from typing import Literal, get_args

StageName = Literal[
    "synthesize", "prepare", "generate", "filter", "sft", "rl", "comas", "comas_audit",
    "evaluate", "xmas_bench", "xmas_design", "report",
]  # fmt: skip
STAGES: tuple[str, ...] = get_args(StageName)
