from functools import cache
from pathlib import Path

from ruamel.yaml import YAML

ROOT = Path(__file__).parents[1]


@cache
def dvc_stages():
    return YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
