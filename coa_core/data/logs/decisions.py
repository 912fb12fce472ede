"""Logs as their own measure: whole conversations are held out, and each turn of the logged agent in
them becomes a task of kind `decision`."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from coa_core.data.files.sources import Source
from coa_core.data.logs.runs import LoggedRun, read_logs
from coa_core.data.overlap import conversation_marks
from coa_core.rollouts.conversation import calls_of, is_learnt, spelt_calls
from coa_core.system.errors import UserError
from coa_core.types import Setup, Task, derive_seed

_SHOWN_CHARS = 200
_OPENING_TURNS = 3  # of the user's, unless the agent calls a tool earlier


def place_of(run: LoggedRun) -> float:
    """From 0 to 1, by the run's group or else by how it opens. It depends on no other run
    and on no seed, so a conversation that is held out stays so when new logs arrive."""
    assert run.conversation
    return derive_seed("held out", _group(run)) / 2**31


def decisions_of(run: LoggedRun) -> Iterator[Task]:
    """A turn that would not be learnt, such as a call that failed, is not one to agree with."""
    assert run.conversation
    messages, mark = run.conversation.messages, conversation_marks(run.conversation)[-1]
    for at, message in enumerate(messages):
        if is_learnt(messages, at):
            calls, before = calls_of(message), replace(run.conversation, messages=messages[:at])
            last = messages[at - 1]["content"]
            shown = f"{_short(run.problem.question)}\nMessage {at} ({messages[at - 1]['role']}): "
            yield Task(
                f"{run.problem.id}.{at}",
                shown + _short(last),
                (spelt_calls(calls),),
                "decision",
                "call" if calls else "reply",
                ", ".join(sorted(name for name, _ in calls)),
                setup=Setup(json.dumps({"of": mark} | vars(before)), rewarded=False),
                group=_group(run),
            )


def read_decisions(source: Source) -> list[Task]:
    """Those of every good conversation in a source whose `kind` is `decision`."""
    runs = (run for run in read_logs(source) if run.is_good and run.conversation)
    if not (tasks := [task for run in runs for task in decisions_of(run)]):
        raise UserError(f"{source} has no good conversation whose decisions could be scored.")
    return tasks


def _group(run: LoggedRun) -> str:
    """By default a run goes by its opening, which stays the same when the conversation goes on."""
    assert run.conversation
    opening = takewhile(lambda each: not calls_of(each), run.conversation.messages)
    turns = min(sum(each["role"] == "user" for each in opening), _OPENING_TURNS)
    return run.group or conversation_marks(run.conversation)[max(turns, 1) - 1]


def _short(text: str) -> str:
    return " ".join(text.split())[:_SHOWN_CHARS]
