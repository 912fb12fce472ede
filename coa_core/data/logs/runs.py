"""The runs in a source of logs: its calls joined into conversations, each with its outcome.

The source is read twice, so that no conversation is held in memory. The first pass finds which rows
a later one continues, the scores, and the tools of a log that declares none.
"""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from coa_core.data.files.decoding import open_bytes
from coa_core.data.files.domains import usual_domain
from coa_core.data.files.record import BrokenRecord, Record, excerpt, plain_name, typed, unpack
from coa_core.data.files.rows import known_names, read_rows
from coa_core.data.files.sources import FileSource, Source, parts_of
from coa_core.data.files.verl import bare_question
from coa_core.data.logs.messages import Unreadable, standard_messages, standard_tools, text_of
from coa_core.data.logs.traces import MARKS, Exchange, Score, found_in
from coa_core.rollouts.conversation import (
    ChatMessage,
    Conversation,
    as_ours,
    calls_of,
    without_times,
)
from coa_core.rollouts.tags import ROLE_TAGS, SUPPLIED, Block, read_blocks
from coa_core.system.digests import digest
from coa_core.system.errors import UserError
from coa_core.types import Problem

_log = logging.getLogger(__name__)
_OUR_PROMPT = re.compile(r"(^|\n\n)Work in tagged steps\. Tools: .*", re.S)
_REWARDS = ("reward", "score", "success", "passed", "resolved", "is_correct", "correct", "rating")
# The names of scores of which more is better, unlike `hallucination`.
_PRAISE = re.compile(
    rf"(user_|is_)?({'|'.join(_REWARDS)}|solved|helpful|quality|accura|feedback|thumbs)"
)
_WORDS = dict.fromkeys(("true", "yes", "pass", "passed", "success", "good"), 1.0)
_WORDS |= dict.fromkeys(("false", "no", "fail", "failed", "failure", "bad"), 0.0)
_GOOD_SHARE = 0.75  # of the top reward, or of 1 if that is more
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}


class LoggedRun(NamedTuple):
    problem: Problem
    conversation: Conversation | None  # None for a run in the paper's tags
    blocks: list[Block]  # only of such a run
    system: str = ""
    is_good: bool = True
    group: str = ""


class _Entry(NamedTuple):
    row: Record
    messages: list[ChatMessage]
    tools: list[dict[str, Any]]
    trace: str


@dataclass
class _Survey:
    """What the first pass finds."""

    continued: set[int] = field(default_factory=set)
    # By conversation so far: what later requests leave out of its last reply, and its rating.
    left_out: dict[bytes, ChatMessage] = field(default_factory=dict)
    ratings: dict[bytes, tuple[float | None, str]] = field(default_factory=dict)
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)  # by trace and name
    arguments: dict[str, dict[str, set[str]]] = field(default_factory=dict)  # types, by tool
    required: dict[str, set[str]] = field(default_factory=dict)
    top_reward: float = 1.0

    def note(self, messages: list[ChatMessage], reward: float | None, trace: str) -> None:
        *earlier, whole = _prefixes(messages)
        self.continued.update(hash((each, r)) for each in earlier for r in (reward, None))
        if own := {k: v for k, v in messages[-1].items() if k in ("reasoning_content", "weight")}:
            self.left_out[whole] = own
        if reward is not None or trace:
            self.ratings[whole] = reward, trace
        for name, given in (call for message in messages for call in calls_of(message)):
            self.required[name] = self.required.get(name, set(given)) & set(given)
            own = self.arguments.setdefault(name, {})
            for key, value in given.items():
                own.setdefault(key, set()).add(_TYPES.get(type(value), "object" if value else ""))

    def tool(self, name: str) -> dict[str, Any]:
        types = {key: sorted(filter(None, kinds)) for key, kinds in self.arguments[name].items()}
        properties = {
            k: {"type": t[0] if len(t) == 1 else t} if t else {} for k, t in types.items()
        }
        required = [key for key in types if key in self.required[name]]
        schema = {"type": "object", "properties": properties, "required": required}
        return standard_tools([{"name": name, "parameters": schema}])[0]


def read_logs(source: Source) -> Iterator[LoggedRun]:
    """Keeps the order. An id is the place of the run's last call among all calls, from 0."""
    survey, counts = _Survey(), Counter[str]()
    for entry in _entries(source, survey, None):
        with suppress(BrokenRecord):
            reward = _reward(entry, source, survey)
            survey.top_reward = max(survey.top_reward, reward or 0)
            if entry.messages:
                survey.note(entry.messages, reward, entry.trace)
    for own in survey.scores.values():  # Scores may stand after their traces, or in another file.
        with suppress(ValueError):
            survey.top_reward = max(survey.top_reward, _chosen(own, source.reward) or 0)
    names = {name for own in survey.scores.values() for name in own}
    if names and not source.reward and not any(map(_PRAISE.match, names)):
        _log.warning("%s: no score is read, of %s. Name one in `reward`.", source, sorted(names))
    least = _GOOD_SHARE * survey.top_reward if source.min_reward is None else source.min_reward
    for position, entry in enumerate(_entries(source, survey, counts)):
        try:
            reward = _reward(entry, source, survey)
            if entry.messages and hash((_prefixes(entry.messages)[-1], reward)) in survey.continued:
                counts["joined"] += 1
                continue
            if reward is None:
                reward = _from_earlier_calls(entry.messages, source, survey, least)
            run = _run(entry, str(position), source, survey)
        except BrokenRecord as error:
            _skip(error, source)
            continue
        is_good = reward is None or reward >= least
        counts.update(runs=1, unrated=int(reward is None), poor=int(not is_good))
        yield run._replace(is_good=is_good)
    _report(source, counts, least)


def _entries(source: Source, survey: _Survey, counts: Counter[str] | None) -> Iterator[_Entry]:
    """Faults are reported only with `counts`, which the second pass gives."""
    for part in parts_of(source, quiet=counts is None).values():
        part = part.model_copy(update={"use": "trajectories"})
        is_padded, known = _is_parquet(part), {*MARKS, *known_names(part)}
        for row in islice(read_rows(part, known), source.limit):
            try:
                values = typed({name: row.own(plain_name(name)) for name in row.names})
                found = found_in(_without_nulls(values) if is_padded else values)
                entries = [
                    _entry(row, each, source) for each in found or () if isinstance(each, Exchange)
                ]
            except (Unreadable, RecursionError, TypeError, AttributeError, KeyError) as error:
                why = (
                    str(error) if isinstance(error, Unreadable) else "its layout is not understood."
                )
                if counts is not None:
                    _skip(row.error(why), source)
                continue
            for score in (each for each in found or () if isinstance(each, Score)):
                survey.scores.setdefault(score.trace, {})[plain_name(score.name)] = score.value
            if counts is not None and found == []:
                counts["without a call"] += 1
            yield from [_Entry(row, [], [], "")] if found is None else entries


def _entry(row: Record, exchange: Exchange, source: Source) -> _Entry:
    messages, tools = standard_messages(exchange.messages), standard_tools(exchange.tools)
    if not messages:
        raise Unreadable("there are no messages.")
    parts = unpack(exchange.system)
    if system := text_of(parts if isinstance(parts, list) else exchange.system):
        also = [messages.pop(0)["content"]] if messages[0]["role"] == "system" else []
        messages.insert(
            0, {"role": "system", "content": "\n\n".join(dict.fromkeys([system, *also]))}
        )
    names = {plain_name(name): tag for name, tag in source.tools.items()}
    for named in (*tools, *(call for each in messages for call in each.get("tool_calls", ()))):
        function = named["function"]
        function["name"] = names.get(plain_name(function["name"]), function["name"])
    return _Entry(row, messages, tools, exchange.trace)


def _run(entry: _Entry, id_: str, source: Source, survey: _Survey) -> LoggedRun:
    row, messages, conversation, system = entry.row, entry.messages, None, ""
    if messages:
        for message, prefix in zip(messages, _prefixes(messages), strict=True):
            if message is not messages[-1]:
                message.update(survey.left_out.get(prefix, {}))
        declared = {tool["function"]["name"] for tool in entry.tools}
        called = dict.fromkeys(name for message in messages for name, _ in calls_of(message))
        # Tools that are told from this run's own calls alone would give those calls away.
        missing = (
            n for n in (called if declared else sorted(survey.arguments)) if n not in declared
        )
        tools = [*entry.tools, *map(survey.tool, missing)]
        conversation = Conversation(messages, tools, bool(declared) and not source.tools)
        question, blocks, _ = conversation.as_blocks([])
        system = _OUR_PROMPT.sub("", conversation.system)
        own_tags = {block.tag for block in read_blocks(_replies(messages))}
        if own_tags & {"plan", "observation"} and not (
            called or any("weight" in m for m in messages)
        ):
            conversation = None
    elif row.has("output") or row.is_mapped("answer"):
        question = row.text("input") or bare_question(row.text("instruction"))
        blocks = read_blocks(row.text("answer" if row.is_mapped("answer") else "output"))
        system = row.label("system")
    else:
        raise row.error(
            "a trajectory needs `messages`, or a `request` and a `response`, or `instruction`, "
            f"`input` and `output`, but the fields are {row.listing()}."
        )
    question = row.text("question") if row.is_mapped("question") else question
    if not question:
        raise row.error("there is no question. Give a user message, `input` or `instruction`.")
    if not blocks:
        raise row.error("there is no reply, or it has no tagged block such as <answer>…</answer>.")
    tags = {plain_name(name): tag for name, tag in source.tools.items()}
    blocks = [Block(tag := tags.get(b.tag, b.tag), as_ours(tag, b.text)) for b in blocks]
    for before, block in zip([Block("plan", ""), *blocks], blocks, strict=False):
        if block.tag == "observation" and before.tag in (*ROLE_TAGS, *SUPPLIED):
            raise row.error(f"an observation follows <{before.tag}>, which is no tool call.")
    calls = {block.tag for block in blocks}.difference(ROLE_TAGS, SUPPLIED)
    kind = source.kind or ("math" if calls == {"code"} else "text")
    domain = source.domain or row.label("domain") or usual_domain(kind)
    group = str(_followed(row, source.group)) if source.group else ""
    if source.group and _followed(row, source.group) is None:
        raise row.error(f"`group` names {source.group!r}, but the fields are {row.listing()}.")
    problem = Problem(id_, question, kind, domain)
    return LoggedRun(problem, conversation, [] if conversation else blocks, system, True, group)


def _from_earlier_calls(
    messages: list[ChatMessage], source: Source, survey: _Survey, least: float
) -> float | None:
    """An unrated conversation may go on from a call that was rated low. If that call ended a turn,
    what came before is only context. If it did not, its reward is the whole run's."""
    for at, prefix in enumerate(_prefixes(messages)):
        reward, trace = survey.ratings.get(prefix, (None, ""))
        with suppress(ValueError):
            reward = (
                _chosen(survey.scores.get(trace, {}), source.reward) if reward is None else reward
            )
        if reward is not None and reward < least:
            if calls_of(messages[at]):
                return reward
            for each in (m for m in messages[: at + 1] if m["role"] == "assistant"):
                each["weight"] = 0
    return None


def _replies(messages: list[ChatMessage]) -> str:
    return "".join(each["content"] or "" for each in messages if each["role"] == "assistant")


def _prefixes(messages: list[ChatMessage]) -> list[bytes]:
    """For each message, a digest of the conversation up to it. Ids and reasoning do not count."""
    found = [b""]
    for each in messages:
        text = (each["content"] or "").strip()
        said = [
            each["role"],
            without_times(text) if each["role"] == "system" else text,
            calls_of(each),
        ]
        found.append(digest([found[-1].hex(), said])[:12])
    return found[1:]


def _reward(entry: _Entry, source: Source, survey: _Survey) -> float | None:
    names = [source.reward] if source.reward else _REWARDS
    places = (f"{within}{name}" for within in ("", "metadata.", "metrics.") for name in names)
    own = next((v for place in places if (v := _followed(entry.row, place)) is not None), None)
    try:
        if own is not None:
            return _number(own.get("value", own) if isinstance(own, dict) else own)
        return _chosen(survey.scores.get(entry.trace, {}), source.reward)
    except ValueError as error:
        raise entry.row.error(f"{error} Name the right one in the source's `reward`.") from None


def _chosen(scores: Mapping[str, Any], named: str | None) -> float | None:
    wanted = [plain_name(named)] if named else [name for name in _REWARDS if name in scores][:1]
    if (wanted := wanted or list(filter(_PRAISE.match, scores)))[1:]:
        raise ValueError(f"it has the scores {', '.join(map(excerpt, wanted))}.")
    return _number(scores[wanted[0]]) if wanted and wanted[0] in scores else None


def _number(value: Any) -> float | None:
    try:
        number = _WORDS.get(text := str(value).strip().lower())
        number = float(text) if number is None else number
    except ValueError:
        raise ValueError(f"its reward {excerpt(text)} is no number.") from None
    return None if math.isnan(number) else number


def _followed(row: Record, dotted: str) -> Any:
    first, *rest = dotted.split(".")
    value = row.own(plain_name(first))
    for step in rest:
        value = value.get(step) if isinstance(value := unpack(value), dict) else None
    return None if value == "" else value


def _is_parquet(source: Source) -> bool:
    if not isinstance(source, FileSource):
        return True
    with open_bytes(source.path, None) as stream:
        return stream.read(4) == b"PAR1"


def _without_nulls(value: Any) -> Any:
    """Parquet gives every object the fields of all the others."""
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _skip(error: BrokenRecord, source: Source) -> None:
    if not source.skip_broken:
        raise error
    _log.warning("Skipped %s", error)


def _report(source: Source, counts: Counter[str], least: float) -> None:
    if not counts["runs"]:
        raise UserError(f"{source} holds no trajectories. Check that it is the right file.")
    if source.reward and counts["unrated"] == counts["runs"]:
        raise UserError(f"No run of {source} has the reward {source.reward!r}. Check that name.")
    notes = {
        "poor": f"have a reward under {least:g} and are left out (see `min_reward`)",
        "joined": "calls are part of a later one's conversation",
        "without a call": "rows hold no answered call of a model",
    }
    if 0 < counts["unrated"] < counts["runs"]:
        notes["unrated"] = "have no reward and are kept"
    if said := [f"{counts[key]:,} {note}" for key, note in notes.items() if counts[key]]:
        _log.warning("%s has %s runs: %s.", source, f"{counts['runs']:,}", "; ".join(said))
