"""One real run of the teacher, which shows faults that a single reply does not."""

import secrets
import tempfile
from pathlib import Path

from coa_core.commands.needs import CheckWarning, Needs
from coa_core.commands.terminal import one_line
from coa_core.data.stored_tasks import StoredTasks
from coa_core.distill.teacher.solver import Teacher
from coa_core.evaluation.attempts import Attempt
from coa_core.rollouts.tags import ROLE_TAGS, SUPPLIED
from coa_core.rollouts.toolbox import Toolbox
from coa_core.runtime import paths
from coa_core.runtime.resources import open_runtime
from coa_core.system.errors import UserError
from coa_core.tools.passages import TAG
from coa_core.tools.search import LocalSearch, build_index
from coa_core.types import Passage, Problem

# Before `prepare` has run, there is neither a task nor an index.
_PROBLEM = Problem("doctor", "Who founded Tessel Mills?", "text", "lookup")
_PASSAGES = (
    Passage("Tessel Mills", "Tessel Mills is a paper company that was founded by Odra Venn."),
    Passage("Odra Venn", "Odra Venn is an engineer who was born in Harlby."),
)
_ADVICE = (
    "See its runs with `coa try`. A reasoning model needs `thinking_tokens`, and a very small "
    "one needs `teacher.style: completion`."
)


async def teacher_run(needs: Needs) -> str:
    params, prepared = needs.params["generate"], _prepared_problem()
    if ((tools := params.tools).environment or tools.sql) and not prepared:
        return "not run, since it needs one of your tasks. Run `dvc repro prepare` first"
    async with open_runtime(params, params.generate.backend) as runtime:
        with tempfile.TemporaryDirectory() as index:
            if not prepared and tools.wiki and TAG not in runtime.tools:
                build_index(_PASSAGES, Path(index))
                search = LocalSearch(Path(index), tools.top_k)
                runtime.tools = Toolbox([search, *runtime.tools], tools.max_observation_chars)
            # With a new seed no reply comes from the cache.
            teacher = await Teacher.open(
                params.teacher, runtime, secrets.randbits(31), params.agent.system
            )
            return _finding(await teacher(prepared or _PROBLEM), bool(runtime.tools.tags))


def _prepared_problem() -> Problem | None:
    """One that calls for a search, if the split has any."""
    tasks = StoredTasks(paths.split("sft")) if paths.split("sft").exists() else ()
    lookup = next((task for task in tasks if task.kind not in ("math", "code")), None)
    task = lookup or next(iter(tasks), None)
    return task.problem if task else None


def _finding(attempt: Attempt, has_tools: bool) -> str:
    """A wrong answer is no fault of the set-up, so the run is not graded."""
    calls = [block for block in attempt.blocks if block.tag not in (*ROLE_TAGS, *SUPPLIED)]
    silent = sorted({"searcher", "browser", "operator"} & set(attempt.fallbacks))
    if empty := [call.tag for call in calls if not call.text.strip()] or silent:
        raise UserError(f"it wrote an empty query ({empty[0]}). {_ADVICE}")
    if attempt.fallbacks:
        roles = ", ".join(dict.fromkeys(attempt.fallbacks))
        raise CheckWarning(f"it gave empty or unreadable replies as {roles}. {_ADVICE}")
    if attempt.truncated:
        raise CheckWarning(
            "a reply was cut off. Raise teacher.max_tokens, and look with `coa try`."
        )
    if attempt.response is None:
        raise CheckWarning(f"it gave no answer. {_ADVICE}")
    if has_tools and not calls:
        raise CheckWarning(
            "it answered without calling a tool. See more of its runs with `coa try`."
        )
    shown = "".join(f"\n{call.tag}: {one_line(call.text, 80)}" for call in calls)
    return (
        f"it answered after {attempt.usage.calls} calls and {attempt.usage.tokens:,} tokens{shown}"
    )
