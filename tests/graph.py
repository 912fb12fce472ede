"""Which source files a stage can run: every import, at any depth of any function, followed."""

import ast
from functools import cache
from pathlib import Path

from ruamel.yaml import YAML

ROOT = Path(__file__).parents[1]


@cache
def dvc_stages():
    return YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]


@cache
def _imports(file):
    names = []
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    found = set()
    for parts in (name.split(".") for name in names if name and name.startswith("coa_core")):
        for end in range(1, len(parts) + 1):
            path = ROOT.joinpath(*parts[:end])
            found |= {p for p in (path.with_suffix(".py"), path / "__init__.py") if p.is_file()}
    if file.parent.name in ("graders", "sandbox") and file.stem in ("grading", "runner"):
        found |= set(file.parent.glob("*.py"))  # some are started as processes, and never imported
    return found


def _does_something(file):
    return len(ast.parse(file.read_text()).body) > 1 or file.name != "__init__.py"


def imported_by(stage):
    """Less packages' `__init__.py` that hold a docstring and nothing else."""
    seen, todo = set(), {ROOT / "coa_core" / "stages" / f"{stage}.py"}
    while todo:
        seen |= todo
        todo = {other for file in todo for other in _imports(file)} - seen
    return {file.relative_to(ROOT) for file in seen if _does_something(file)}
