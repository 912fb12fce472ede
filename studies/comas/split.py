"""Splits Spider's test questions by gold query: `python split.py test.jsonl data`.

It writes `test.jsonl`, `dev.jsonl` and `unlabelled.jsonl`. The last has no queries, and
`answered.jsonl` has the same questions with theirs, for the control with gold rewards.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from coa_core.sql.database import words_of
from coa_core.types import derive_seed

SIZES = {"test": 500, "dev": 110}


def main(source: Path, folder: Path) -> None:
    groups: dict[tuple[str, ...], list[dict[str, str]]] = defaultdict(list)
    for row in map(json.loads, source.read_text(encoding="utf-8").splitlines()):
        groups[row["db_id"], *words_of(row["query"])].append(row)
    splits: dict[str, list[dict[str, str]]] = defaultdict(list)
    for key in sorted(groups, key=derive_seed):
        name = next((name for name, size in SIZES.items() if len(splits[name]) < size), "answered")
        splits[name] += groups[key]
    splits["unlabelled"] = [
        {"db_id": row["db_id"], "question": row["question"]} for row in splits["answered"]
    ]
    for name, rows in splits.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
