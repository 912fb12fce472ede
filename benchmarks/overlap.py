"""An RL step's time in turns and with overlap, with a sampler that takes a fixed time."""

import asyncio
import statistics
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.work import LORA_RANK, SMALL, rl_settings
from coa_core.models.host import Host
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.rollouts.agent import Rollout
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.outages import OutageWatch
from coa_core.training.curriculum import Curriculum
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.rewards import RewardedRollout
from coa_core.training.rl import RlLoop
from coa_core.training.trainee import Trainee
from coa_core.types import Task

STEPS, TOKENS, DELAY_S = 7, 64, 3.0


def run() -> dict[str, Any]:
    cases = {"update_alone_s": (0, 0), "in_turns_s": (DELAY_S, 0), "overlapped_s": (DELAY_S, 1)}
    return {"sampling_s": DELAY_S} | {k: asyncio.run(_step_s(*v)) for k, v in cases.items()}


async def _delayed(delay_s: float, task: Task, temperature: float, seed: int) -> RewardedRollout:
    """Stands for a sampler on other hardware: it takes time, and none of this machine's."""
    await asyncio.sleep(delay_s)
    tokens = [100 + (seed + at) % 40_000 for at in range(TOKENS + 1)]
    episode = Episode(tokens, 1, list(range(1, TOKENS + 1)), [-10.0] * TOKENS)
    return RewardedRollout(task, Rollout(episode, [], None, False), False, seed % 97)


async def _step_s(delay_s: float, staleness: int) -> float:
    """The median of the steps between the first and the last, which cannot overlap."""
    settings, hardware = rl_settings(steps=STEPS, tasks_per_step=1), Hardware()
    settings.max_staleness = staleness
    learner = Learner.load(SMALL, LearnerSettings(1e-6, LORA_RANK), hardware, 0)
    with tempfile.TemporaryDirectory() as folder:
        async with Host("torch", hardware, SamplerSettings()) as host:
            trainee = await Trainee.start(learner, host, Path(folder), settings)
            loop = RlLoop(trainee, partial(_delayed, delay_s), OutageWatch(0), settings)
            tasks = Curriculum([Task("1", "q", ("a",), "text", "d")], 0, False)
            ends = [time.perf_counter() async for _ in loop.train(tasks)]
    return round(statistics.median(b - a for a, b in pairwise(ends[:-1])), 2)
