"""Draws the study's questions: `python split.py SPIDER GSM8K_TEST HUMANEVAL MBPP data`.

It writes a file for each set into `data/dev` and `data/test`. Spider's come from its own dev and
test files, which share no database. Each other set is shuffled once, and dev is dealt first.
"""

import json
import sys
from pathlib import Path
from typing import Any

from coa_core.types import derive_seed

# The domain of each set, and its numbers of dev and test questions.
SETS = {
    "spider": ("sql", 130, 260),
    "gsm8k": ("math", 90, 180),
    "humaneval": ("code", 21, 39),
    "mbpp": ("code", 14, 26),
}


def shuffled(source: Path) -> list[dict[str, Any]]:
    text = source.read_text(encoding="utf-8")
    rows = json.loads(text) if source.suffix == ".json" else map(json.loads, text.splitlines())
    return sorted(rows, key=lambda row: derive_seed(json.dumps(row, sort_keys=True)))


def main(spider: Path, gsm8k: Path, humaneval: Path, mbpp: Path, folder: Path) -> None:
    sets = {"gsm8k": shuffled(gsm8k), "humaneval": shuffled(humaneval), "mbpp": shuffled(mbpp)}
    sets["spider"] = shuffled(spider / "dev.jsonl")[: SETS["spider"][1]]
    sets["spider"] += shuffled(spider / "test.jsonl")
    for name, (domain, dev, test) in SETS.items():
        lines = [json.dumps(row | {"domain": domain}) + "\n" for row in sets[name]]
        for split, own in {"dev": lines[:dev], "test": lines[dev : dev + test]}.items():
            (folder / split).mkdir(exist_ok=True)
            (folder / split / f"{name}.jsonl").write_text("".join(own))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
