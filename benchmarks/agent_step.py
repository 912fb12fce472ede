"""One RL step of 2 tasks × 8 live episodes, by the SFT student of the current workspace."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any, cast

from benchmarks.rl_step import GROUP, PROMPTS, RATE, train_with_trl
from benchmarks.turn_batching import TurnBatches
from benchmarks.work import Setup, Stopwatch, rl_settings
from coa_core.data.tables import load_tasks
from coa_core.models.folders import adapter_config, base_of
from coa_core.models.loading import device_of, load_tokenizer
from coa_core.params import read_params
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.episode import Episode
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import read_checkpoints
from coa_core.runtime.resources import open_runtime
from coa_core.stages.rl import Params
from coa_core.system.concurrency import gather
from coa_core.training.learner.learner import Learner
from coa_core.training.rl import update
from coa_core.training.trainee import Trainee
from coa_core.types import Task, derive_seed


def sides(setup: Setup) -> dict[str, Callable[[Setup], list[float]]]:
    """Rewards alternate on both sides, so that every episode is trained on."""
    if not adapter_config(_student()):
        raise SystemExit("Run agent_step in a workspace whose sft stage has trained an adapter.")
    return {"ours": lambda setup: asyncio.run(ours(setup)), "TRL GRPO": trl}


def _params() -> Params:
    return cast(Params, read_params()["rl"])


def _student() -> str:
    return read_checkpoints("sft")[0].source


def _tasks(setup: Setup) -> list[Task]:
    return load_tasks(paths.split("rl"))[: PROMPTS * setup.repeats]


def _report(episodes: Sequence[Episode]) -> None:
    """The sides sample other episodes, so their amounts of work are shown."""
    written, calls = (
        sum(len(e.written) for e in episodes),
        sum(e.usage.tool_calls for e in episodes),
    )
    print(f"{written} sampled tokens, {calls} tool calls", file=sys.stderr)


async def ours(setup: Setup) -> list[float]:
    watch, params, settings = Stopwatch(), _params(), rl_settings()
    params = params.model_copy(update={"hardware": setup.hardware})
    learner = Learner.load(
        _student(), replace(params.rl.learner, learning_rate=RATE), setup.hardware, 0
    )
    async with open_runtime(params, "torch") as runtime:
        trainee = await Trainee.start(learner, runtime.host, setup.scratch / "policy", settings)
        agent = Agent(trainee.policy, runtime.tools, params.agent, distilled=True)

        async def rewarded(task: Task, sample: int) -> tuple[Episode, float]:
            seed = derive_seed(task.question, sample)
            rollout = await agent.run(task.question, params.rl.temperature, seed, task.setup)
            return rollout.episode, sample % 2

        for start in range(0, len(tasks := _tasks(setup)), PROMPTS):
            with watch.lap():
                groups = await gather(
                    gather([rewarded(task, n) for n in range(GROUP)])
                    for task in tasks[start : start + PROMPTS]
                )
                await trainee.improve(partial(update, trainee, groups, settings))
            _report([episode for group in groups for episode, _ in group])
    return watch.laps


def trl(setup: Setup) -> list[float]:
    """TRL's own tool loop reads only JSON calls, so the episodes come from its `rollout_func`."""
    from peft import AutoPeftModelForCausalLM

    params, stack = _params(), AsyncExitStack()
    model = AutoPeftModelForCausalLM.from_pretrained(
        _student(), is_trainable=True, dtype=setup.dtype
    )
    policy = TurnBatches(
        model.to(device_of(setup.hardware)), tokenizer := load_tokenizer(base_of(_student()))
    )

    with asyncio.Runner() as loop:
        tools = loop.run(stack.enter_async_context(open_runtime(params, "torch"))).tools
        agent = Agent(policy, tools, params.agent, distilled=True)
        setups = {task.question: task.setup for task in _tasks(setup)}

        def rollouts(questions: list[str], _: Any) -> dict[str, Any]:
            runs = [agent.run(each, params.rl.temperature, 0, setups[each]) for each in questions]
            _report(episodes := [rollout.episode for rollout in loop.run(policy.run(runs))])
            return {
                "prompt_ids": [e.tokens[: e.prompt_length] for e in episodes],
                "completion_ids": [e.tokens[e.prompt_length :] for e in episodes],
                "env_mask": [
                    [int(at in e.written) for at in range(e.prompt_length, len(e.tokens))]
                    for e in episodes
                ],
                "logprobs": None,
            }

        own = {"model": model, "processing_class": tokenizer, "rollout_func": rollouts}
        sizes = {"temperature": params.rl.temperature, "model_init_kwargs": None}
        laps = train_with_trl(setup, list(setups), 1, sizes, own)
        loop.run(stack.aclose())
    return laps
