"""Mathematical answers. Plain numbers are compared here, and all else in worker processes."""

import asyncio
import json
import os
import queue
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction

from coa_core.graders import units
from coa_core.graders.expressions import gold_expression, offered_expression
from coa_core.graders.notation import same_time, with_decimal_points, without_ratio
from coa_core.graders.numbers import plain_number, same_number
from coa_core.sandbox.runner import usable_cores
from coa_core.system.errors import Outage
from coa_core.types import Grade, Task

_CPU_LIMIT_S = 5.0
_MAX_WORKERS = 8
_Worker = subprocess.Popen[str]
_PERCENT = r"\%"
_DECIMAL_COMMA = re.compile(r"[^,(\[]*(?:\d,(?:\d\d?|\d{4,})|\b0,\d{3})(?!\d)[^,]*")


class MathWorkers:
    """A process pool that starts on demand, replaces dead workers and belongs to no event loop."""

    def __init__(self) -> None:
        self._threads: ThreadPoolExecutor | None = None
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()

    async def compare(self, gold: str, offered: str, tolerance: float) -> Grade:
        if self._threads is None:
            self._threads = ThreadPoolExecutor(min(usable_cores(), _MAX_WORKERS), "math")
        request = json.dumps([gold, offered, tolerance, _CPU_LIMIT_S])
        return await asyncio.wrap_future(self._threads.submit(self._ask, request))

    def close(self) -> None:
        if self._threads is not None:
            self._threads.shutdown(cancel_futures=True)
            self._threads = None
        while not self._idle.empty():
            _stop_worker(self._idle.get())

    def _ask(self, request: str) -> Grade:
        # A second try tells an answer that kills workers from a worker that something else killed.
        for _ in range(2):
            try:
                worker = self._idle.get_nowait()
            except queue.Empty:
                worker = _start_worker()
            assert worker.stdin and worker.stdout
            with suppress(BrokenPipeError):
                print(request, file=worker.stdin, flush=True)
            if reply := worker.stdout.readline():
                self._idle.put(worker)
                return Grade(*json.loads(reply))
            _stop_worker(worker)
            if worker.returncode == -signal.SIGPROF:
                return Grade(False, "timed out")
        return Grade(False, "the answer could not be evaluated")


async def grade_math(task: Task, answer: str, workers: MathWorkers) -> Grade:
    pointed = with_decimal_points(answer) if task.decimal_mark == "," else answer
    offered = offered_expression(pointed, task.question)
    grade = Grade(False, "" if offered else "no answer")
    for written in task.answers:
        if pointed == written.strip():
            return Grade(True)
        gold = gold_expression(written, task.question)
        if not (gold and offered):
            continue
        if (is_on_time := same_time(gold, offered, task.question)) is not None:
            if is_on_time:
                return Grade(True)
            continue
        if (ratio := units.ratio(written, pointed, offered, task.question)) != 1:
            wanted, value = plain_number(gold), plain_number(offered)
            if (
                ratio
                and wanted
                and value
                and same_number(wanted, value * ratio, task.tolerance, True)
            ):
                return Grade(True)
            continue
        for pair in _readings(without_ratio(gold), without_ratio(offered), task.question):
            same = _same_plainly(*pair, task.tolerance)
            result = await workers.compare(*pair, task.tolerance) if same is None else Grade(same)
            if result.correct:
                return result
            grade = result if result.reason else grade
    return grade


def _readings(gold: str, offered: str, question: str) -> list[tuple[str, str]]:
    """Returns the (gold, offered) pairs to try, since 3,5 is a decimal or a list of two."""
    decimals = [
        text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
        for text in (gold, offered)
    ]
    pairs = _percent_readings(decimals[0], decimals[1], question)
    may_be_lists = any(re.search(r",|\\pm", text) for text in (gold, *decimals))
    return list(dict.fromkeys([*pairs, (gold, offered)] if may_be_lists else pairs))


def _percent_readings(gold: str, offered: str, question: str) -> list[tuple[str, str]]:
    """Returns the pairs to try: 25% is 0.25, and also 25 where a percentage was asked for."""
    pairs = [(gold, offered)]
    asked = gold.endswith(_PERCENT) or re.search(r"%|per ?cent", question, re.IGNORECASE)
    if asked and gold.endswith(_PERCENT) != offered.endswith(_PERCENT):
        pairs.insert(0, (gold.removesuffix(_PERCENT), offered.removesuffix(_PERCENT)))
    return pairs


def _same_plainly(gold: str, offered: str, tolerance: float) -> bool | None:
    """Compares equal texts and plain numbers. Returns None when it takes algebra to tell."""
    if gold == offered:
        return True
    gold_value, value = _value(gold), _value(offered)
    if gold_value is None or value is None:
        return None
    return same_number(gold_value, value, tolerance, rounded="." in gold + offered)


def _value(text: str) -> Fraction | None:
    number = plain_number(re.sub(r"^[a-zA-Z] ?= ?", "", text).removesuffix(_PERCENT))
    return number / 100 if number is not None and text.endswith(_PERCENT) else number


def _start_worker() -> _Worker:
    try:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "coa_core.graders.symbolic"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "0"},
            start_new_session=True,  # Ctrl-C is for the caller
        )
    except OSError as error:
        raise Outage(f"a math worker did not start: {error}") from error
    assert worker.stdout
    if worker.stdout.readline() != "ready\n":
        _stop_worker(worker)
        raise Outage("a math worker did not start; its error is on standard error")
    return worker


def _stop_worker(worker: _Worker) -> None:
    with suppress(BrokenPipeError), worker:
        worker.kill()
    worker.wait()
