"""Draws the study's questions: `python split.py SQL_WORKSPACE GSM8K_TEST HUMANEVAL MBPP data`.

Spider's are the first of the SQL agent's own dev and test splits, which share no database with its
training or with each other. Each other set is shuffled once, and dev is dealt first.
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from coa_core.data.tables import load_tasks
from coa_core.types import derive_seed

SPIDER = {"dev": 130, "test": 260}
# The domain of each other set, and its numbers of dev and test questions.
SETS = {"gsm8k": ("math", 90, 180), "humaneval": ("code", 21, 39), "mbpp": ("code", 14, 26)}


def read(source: Path) -> list[dict[str, Any]]:
    text = source.read_text(encoding="utf-8")
    return json.loads(text) if source.suffix == ".json" else [*map(json.loads, text.splitlines())]


def write(rows: Iterable[dict[str, Any]], file: Path) -> None:
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def main(sql: Path, gsm8k: Path, humaneval: Path, mbpp: Path, folder: Path) -> None:
    for split, size in SPIDER.items():
        rows = {row["question"].strip(): row for row in read(sql / "data" / f"{split}.jsonl")}
        tasks = load_tasks(sql / "artifacts" / "prepare" / f"{split}.parquet")[:size]
        write((rows[task.question] for task in tasks), folder / f"{split}.jsonl")
    for (name, (domain, dev, test)), file in zip(
        SETS.items(), (gsm8k, humaneval, mbpp), strict=True
    ):
        drawn = sorted(read(file), key=lambda row: derive_seed(json.dumps(row, sort_keys=True)))
        for split, own in {"dev": drawn[:dev], "test": drawn[dev : dev + test]}.items():
            write((row | {"domain": domain} for row in own), folder / split / f"{name}.jsonl")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
