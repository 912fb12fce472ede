"""Labels the questions with the peer's queries, for the control that copies the peer.

Run `python peer_answers.py data/copied.jsonl` in a workspace whose `generate` has solved them.
A query that fails or finds no rows is left out. No gold query is read.
"""

import asyncio
import json
import sys
from pathlib import Path

import polars as pl

from coa_core.data.tables import load_problems
from coa_core.graders.answers import final_answer
from coa_core.graders.sql import result_key
from coa_core.params import read_params
from coa_core.runtime import paths
from coa_core.sql.catalogue import Catalogue
from coa_core.sql.database import query_in


async def main(target: Path) -> None:
    databases = Catalogue(read_params()["generate"].tools.sql)
    runs = pl.read_parquet(paths.table("generate", "trajectories"))
    responses, lines = dict(runs.select("id", "response").iter_rows()), []
    for problem in load_problems(paths.split("sft")):
        answer = final_answer(responses[problem.id] or "") or ""
        if problem.setup and await result_key(problem, answer, databases):
            row = {"question": problem.question, "query": query_in(answer)}
            lines.append(json.dumps(json.loads(problem.setup.columns) | row) + "\n")
    await asyncio.to_thread(target.write_text, "".join(lines))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
