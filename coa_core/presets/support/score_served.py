"""Scores a served export on the test tasks, with the `openai` client and none of coa's code.

python score_served.py http://127.0.0.1:8000/v1 agent
"""

import argparse
import asyncio
import json
import runpy
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from openai import AsyncOpenAI

MAX_REPLIES, MAX_TOKENS, AT_ONCE = 7, 200, 50
Row = dict[str, Any]


async def run_tool(shop: Any, carrier: Client, name: str, arguments: str) -> str:
    try:
        if name == "track_parcel":
            answer: Any = await carrier.call_tool(name, json.loads(arguments))
            return answer.content[0].text
        result = getattr(shop, name)(**json.loads(arguments))
    except (TypeError, ValueError) as mistake:
        return f"Error: {mistake}"
    return result if isinstance(result, str) else json.dumps(result)


async def converse(
    client: AsyncOpenAI, model: str, tools: list[Any], shop: Any, carrier: Client, question: str
) -> int:
    """The usual tool loop. Returns the tokens that it used."""
    messages: list[Any] = [{"role": "user", "content": question}]
    offered, tokens = {tool["function"]["name"] for tool in tools}, 0
    for _ in range(MAX_REPLIES):
        reply: Any = await client.chat.completions.create(
            model=model, messages=messages, tools=tools, temperature=0, max_tokens=MAX_TOKENS
        )
        messages.append(message := reply.choices[0].message)
        tokens += reply.usage.total_tokens
        for call in message.tool_calls or ():
            name, result = call.function.name, "Error: there is no such tool."
            if name in offered:
                result = await run_tool(shop, carrier, name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if not message.tool_calls:
            if not (said := shop.user_turn((message.content or "").rpartition("</think>")[2])):
                break
            messages.append({"role": "user", "content": said})
    return tokens


async def score(url: str, model: str, tools: list[Any], tasks: list[Row]) -> list[Row]:
    client, room = AsyncOpenAI(base_url=url, api_key="none"), asyncio.Semaphore(AT_ONCE)
    new_shop = runpy.run_path(str(Path("plugins/tools.py").resolve()))["Shop"]
    server = StdioServerParameters(command=sys.executable, args=["plugins/tool_files/carrier.py"])

    async def episode(task: Row) -> Row:
        async with room:
            with closing(new_shop()) as shop:
                shop.reset(task)
                tokens = await converse(client, model, tools, shop, carrier, task["question"])
                return {"task": task["id"], "correct": int(shop.get_reward()), "cost": tokens}

    async with client, Client(server) as carrier:
        return await asyncio.gather(*map(episode, tasks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("export", help="its folder, which is also the served model's name")
    args = parser.parse_args()
    tools = json.loads(Path(args.export, "tools.json").read_bytes())
    tasks = list(map(json.loads, Path("data/test.jsonl").read_bytes().splitlines()))
    rows = asyncio.run(score(args.url, args.export, tools, tasks))
    print(*map(json.dumps, rows), sep="\n")
    print(f"{sum(row['correct'] for row in rows)} of {len(rows)} are right.", file=sys.stderr)


if __name__ == "__main__":
    main()
