"""Turns InterCode's log of GPT-4 on Spider into standard conversations, one a line.

python studies/logs/convert.py INTERCODE.json SPIDER_TEST.jsonl > gpt4.jsonl

Spider's file only tells which questions are wordings of one query, so that they stay in one split.
"""

import json
import sys
from pathlib import Path
from typing import Any

RESULT_CHARS = 400
SYSTEM = "Answer the user's question by running queries on their MySQL database."
QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
TOOL = {"name": "run_sql", "description": "Runs one MySQL statement.", "parameters": QUERY}


def conversation(run: dict[str, Any]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [{"role": "system", "content": SYSTEM}]
    messages.append({"role": "user", "content": run["query"]})
    turns = zip(run["turn_history"]["actions"], run["turn_history"]["observations"], strict=True)
    for number, (query, result) in enumerate(turns):
        function = {"name": "run_sql", "arguments": json.dumps({"query": query})}
        call = {"id": f"call{number:05}", "type": "function", "function": function}
        shown = str(result)[:RESULT_CHARS] + " […]" * (len(str(result)) > RESULT_CHARS)
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": shown})
    return messages


if __name__ == "__main__":
    log, spider = map(Path, sys.argv[1:])
    rows = map(json.loads, spider.read_text().splitlines())
    queries = {row["question"]: row["query"] for row in rows}
    for run in json.loads(log.read_text()).values():
        line = {"messages": conversation(run), "tools": [{"type": "function", "function": TOOL}]}
        rated = {"reward": int(run["summary"]["max_reward"] == 1)}
        print(json.dumps(line | rated | {"task": queries.get(run["query"], run["query"])}))
