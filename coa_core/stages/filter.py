"""Trajectories to kept rows with weights, and dropped rows with reasons."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack
from typing import Any

import polars as pl

from coa_core.data.tables import TableWriter, read_parts, read_table
from coa_core.data.trajectories import IMPORTED, LOW_REWARD, MODEL_LABELLED, NOTHING_TO_LEARN
from coa_core.distill.filters import (
    FILTERS,
    FilterSettings,
    apply_filters,
    dropping,
    follows_instructions,
    trimmed,
)
from coa_core.distill.imported import chat_line
from coa_core.models.remote.endpoint import ChatModel
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.rollouts.formats import FormatName
from coa_core.rollouts.settings import AgentPrompt
from coa_core.rollouts.tags import Block
from coa_core.runtime import paths
from coa_core.runtime.params import Sampled
from coa_core.runtime.run import StageRun
from coa_core.system.concurrency import each
from coa_core.system.errors import UserError
from coa_core.system.settings import Settings
from coa_core.types import Chat, derive_seed

log = logging.getLogger(__name__)

_GOOD = pl.col("filter").is_null()
_ADVICE = {
    "outage": "mend the tool, endpoint or judge, and run generate again",
    "complexity": "lower filter.min_tool_calls or filter.min_interactions",
    "quality": "use a stronger teacher.model, or raise data.splits.sft or generate.attempts",
    "reflection": "raise filter.keep_unreflective",
}
_ADVICE_ON_LOGS = {
    "low reward": "lower the source's `min_reward`, or name another field as its `reward`",
    "no turn to learn": "every turn has weight 0 or a call that failed, so bring other logs",
    "ignored instructions": "bring other logs, or remove filter.instruction_checker",
}


class Filter(FilterSettings, Sampled):
    instruction_checker: ChatModel | None = None
    """A model that reads each run, and drops those that ignore their task's instructions."""
    jsonl_format: FormatName | None = None
    """`kept.jsonl` holds tagged text (`tags`), or standard messages with `tool_calls` (`native`).
    The default is `agent.format`."""


class Params(Settings):
    seed: int = 0
    hardware: Hardware
    sampler: SamplerSettings
    agent: AgentPrompt
    filter: Filter


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    source, checker = paths.table("generate", "trajectories"), None
    kept_path, dropped_path = (paths.table("filter", name) for name in ("kept", "dropped"))
    seen, unreadable = set[tuple[str, int]](), 0
    fmt = params.filter.jsonl_format or params.agent.format
    async with AsyncExitStack() as stack:
        if params.filter.instruction_checker:
            from coa_core.runtime.resources import open_chat

            model, backend = params.filter.instruction_checker, params.filter.backend
            opened = open_chat(model, backend, params.hardware, params.sampler)
            checker = await stack.enter_async_context(opened)
        kept, dropped = (stack.enter_context(TableWriter(p)) for p in (kept_path, dropped_path))
        chats = stack.enter_context(kept_path.with_suffix(".jsonl").open("w", encoding="utf-8"))
        for runs in map(trimmed, read_parts(source)):
            judged = apply_filters(runs, params.filter, params.seed)
            judged = dropping(judged, list(_repeats(runs, seen)), "same as an earlier attempt")
            if checker:
                verdicts = await _checked(checker, judged, 2 * params.sampler.max_batch)
                judged = dropping(judged, [v is False for v in verdicts], "ignored instructions")
                unreadable += verdicts.count(None)
            kept.add(judged.filter(_GOOD).drop("filter", "reason"))
            dropped.add(judged.filter(~_GOOD).drop("weight"))
            rows = judged.filter(_GOOD).iter_rows(named=True)
            chats.writelines(chat_line(row, fmt, params.agent.system) for row in rows)
    tracker.attach(kept_path)
    tracker.attach(dropped_path)
    good = read_table(kept_path, "domain", "weight", "trimmed_calls", "outcome")
    lost = read_table(dropped_path, "domain", "filter", "reason", "outcome")
    if good.is_empty():
        _explain_nothing_kept(lost, params.filter.allow_empty, params.filter.strict_imports)
    domains = sorted({*good["domain"], *lost["domain"]})
    return _funnel(good, lost) | {
        "reasons": dict(sorted(Counter(lost["reason"]).items())),
        "by_domain": {d: _funnel(good.filter(domain=d), lost.filter(domain=d)) for d in domains},
        "model_labelled": len(good.filter(outcome=MODEL_LABELLED)),
        "unreadable_checks": unreadable,
    }


def _repeats(runs: pl.DataFrame, seen: set[tuple[str, int]]) -> Iterator[bool]:
    for id_, blocks in runs["id", "blocks"].iter_rows():
        yield (key := (id_, derive_seed(blocks))) in seen
        seen.add(key)


async def _checked(checker: Chat, judged: pl.DataFrame, at_once: int) -> list[bool | None]:
    async def check(row: dict[str, Any]) -> bool | None:
        if row["filter"]:
            return True
        own = (Block(**block) for block in row["blocks"] if block["tag"] != "observation")
        return await follows_instructions(checker, row["question"], "".join(map(str, own)))

    return await each(check, judged.to_dicts(), at_once)


def _funnel(kept: pl.DataFrame, dropped: pl.DataFrame) -> dict[str, Any]:
    return {
        "trajectories": len(kept) + len(dropped),
        "dropped": {name: len(dropped.filter(filter=name)) for name in FILTERS},
        "kept": len(kept),
        "trimmed_calls": int(kept["trimmed_calls"].sum()),
        "upweighted": len(kept.filter(pl.col("weight") > 1)),
    }


def _explain_nothing_kept(dropped: pl.DataFrame, allowed: bool, strict: bool) -> None:
    if dropped.is_empty():  # generate is switched off
        return
    is_log = pl.col("outcome").is_in([IMPORTED, LOW_REWARD, NOTHING_TO_LEARN])
    message = f"None of the {len(dropped)} trajectories survived the filters:" + "".join(
        f"\n  {cause[0]} took {count} ({cause[1]}): {_advice(cause[0], cause[1], cause[2], strict)}"
        for cause, count in Counter(dropped.select("filter", "reason", is_log).rows()).items()
    )
    if not allowed:
        raise UserError(
            f"{message}\nOr set filter.allow_empty: true, to go on with the untrained student."
        )
    log.warning("%s\nThe run goes on with the untrained student.", message)


def _advice(name: str, reason: str, is_log: bool, strict: bool) -> str:
    if not is_log:
        return _ADVICE[name]
    usual = "set filter.strict_imports to false" if strict else "read them with `coa show filter`"
    return _ADVICE_ON_LOGS.get(reason, usual)
