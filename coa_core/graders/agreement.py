"""Decides for a vote which responses give the same answer, as the graders would see it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from coa_core.graders.answers import final_answer
from coa_core.graders.examples import literal_calls
from coa_core.graders.keys import episode_key
from coa_core.graders.numbers import plain_number
from coa_core.graders.sql import result_key
from coa_core.rollouts.tags import Block
from coa_core.sandbox.fences import PYTHON, fences
from coa_core.sandbox.runner import Sandbox
from coa_core.sql.catalogue import Catalogue
from coa_core.system.concurrency import gather
from coa_core.types import Grader, Problem, Task

_MAX_INPUTS = 8
_MARK = "results of the trial calls:"
_TRIAL = """
_results = []
for _call in {calls!r}:
    try:
        _results.append(eval(_call))
    except Exception:
        _results.append(Exception)
if any(_result is not Exception for _result in _results):
    print({mark!r}, [float(r) if type(r) is int and abs(r) < 2**53 else r for r in _results])
"""


@dataclass(frozen=True)
class Agreement:
    """Gives each response a key, without the gold. Equal keys agree, and None is no answer."""

    grader: Grader
    sandbox: Sandbox
    databases: Catalogue | None = None

    async def __call__(
        self,
        problem: Problem,
        responses: Sequence[str | None],
        episodes: Sequence[Sequence[Block]] = (),
    ) -> list[str | None]:
        if problem.kind == "sql" and (databases := self.databases):
            answers = (final_answer(response or "") or "" for response in responses)
            return await gather(result_key(problem, answer, databases) for answer in answers)
        pairs = zip(responses, episodes or [()] * len(responses), strict=True)
        keys = [episode_key(problem.kind, *pair) for pair in pairs]
        distinct = {
            key: final_answer(r or "") or "" for key, r in zip(keys, responses, strict=True) if key
        }
        if problem.kind == "math":
            merged = await self._by_value(problem, distinct)
        elif problem.kind == "code":
            trials = [text for blocks in episodes for tag, text in blocks if tag == "code"]
            merged = await self._by_output(
                distinct, [problem.question, *trials, *distinct.values()]
            )
        else:
            return keys
        return [key and merged[key] for key in keys]

    async def _by_value(self, problem: Problem, answers: dict[str, str]) -> dict[str, str | None]:
        """Merges equal expressions, by grading each against earlier ones as if they were gold."""
        merged: dict[str, str | None] = {}
        for key, answer in answers.items():
            merged[key] = key
            for earlier in [each for each in merged if merged[each] == each != key]:
                if plain_number(key) is None or plain_number(earlier) is None:
                    task = Task("", problem.question, (answers[earlier],), "math", "")
                    if (await self.grader(task, str(Block("answer", answer)))).correct:
                        merged[key] = earlier
                        break
        return merged

    async def _by_output(
        self, answers: dict[str, str], texts: Sequence[str]
    ) -> dict[str, str | None]:
        """Keys programs by their output on the inputs that anyone tried, or else by text."""
        programs = [
            next((f.body for f in fences(a) if f.language in PYTHON), a) for a in answers.values()
        ]
        names = {name for program in programs for name in re.findall(r"^def (\w+)", program, re.M)}
        tried = (call for text in texts for call, _ in literal_calls(text, names))
        calls = list(dict.fromkeys(tried))[:_MAX_INPUTS]
        given = (f.body for text in texts for f in fences(text) if f.language in ("sh", "bash"))
        stdins = list(dict.fromkeys(given))[:_MAX_INPUTS]

        async def output(program: str) -> str | None:
            if stdins:
                runs = await gather(self.sandbox.run(program, stdin) for stdin in stdins)
                outputs = [None if run.failure else run.stdout.split() for run in runs]
                return repr(outputs) if any(outputs) else None
            run = await self.sandbox.run(program + _TRIAL.format(calls=calls, mark=_MARK))
            _, found, results = run.stdout.rpartition(_MARK)
            return results if found and not run.failure else None

        keys = await gather(map(output, programs)) if calls or stdins else list(answers)
        return dict(zip(answers, keys, strict=True))
