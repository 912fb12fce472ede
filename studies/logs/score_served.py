"""Scores any OpenAI-compatible server on the decisions of a test split.

python studies/logs/score_served.py artifacts/prepare/test.parquet URL MODEL > rows.jsonl

The rows are those of `coa eval --out`, so `coa compare` sets them beside a checkpoint's.
"""

import json
import sys
from pathlib import Path

from openai import InternalServerError, OpenAI

from coa_core.data.tables import load_tasks
from coa_core.graders.decision import grade_decision
from coa_core.rollouts.conversation import calls_of, spelt_calls

split, url, model = sys.argv[1:]
client = OpenAI(base_url=url, api_key="none", max_retries=0)
for task in load_tasks(Path(split)):
    assert task.setup
    logged, row = json.loads(task.setup.columns), task.problem.row | {"model": model}
    row |= {"group": task.group, "prompt_tokens": 0, "generated_tokens": 0}
    try:
        reply = client.chat.completions.create(
            model=model,
            messages=logged["messages"],
            tools=logged["tools"],
            temperature=0,
            max_tokens=512,
        )
    except InternalServerError:  # The server could not parse the model's call.
        print(json.dumps(row | {"outcome": "malformed", "response": ""}))
        continue
    message = reply.choices[0].message
    calls = spelt_calls(calls_of(message.model_dump(exclude_none=True)))
    is_right = grade_decision(task, calls).correct and reply.choices[0].finish_reason != "length"
    row |= {"outcome": "right" if is_right else "wrong", "response": calls, "text": message.content}
    if reply.usage:
        row |= {
            "prompt_tokens": reply.usage.prompt_tokens,
            "generated_tokens": reply.usage.completion_tokens,
        }
    print(json.dumps(row), flush=True)
