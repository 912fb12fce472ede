"""Sampling during updates, sleeping samplers, and what is written between steps."""

import os
import threading
from dataclasses import replace

import pytest
import torch

from benchmarks.work import rl_settings
from coa_core.losses.supervised import cross_entropy
from coa_core.models.host import Host
from coa_core.models.settings import Hardware, SamplerSettings, VllmSettings
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.outages import OutageWatch
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.toolbox import Toolbox
from coa_core.system import processes
from coa_core.training import snapshots
from coa_core.training.curriculum import Curriculum
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.rewards import RewardedRollout
from coa_core.training.rl import RlLoop
from coa_core.training.settings import RlSettings
from coa_core.training.trainee import Trainee
from coa_core.types import Task
from tests.gpu.checks import rising_reward
from tests.tiny import save_model

FLOAT32 = Hardware(dtype="float32")
TASKS = [Task(str(n), f"q{n}", ("yes",), "text", "lookup") for n in range(9)]
OVERLAPPING = RlSettings(
    steps=3, tasks_per_step=2, group_size=8, drop_uniform=False, max_staleness=1
)


@pytest.fixture
async def trainee(tiny, tmp_path):
    async with Host("torch", FLOAT32, SamplerSettings()) as host:
        learner = Learner.load(tiny(), LearnerSettings(0.02), FLOAT32, 0)
        yield await Trainee.start(learner, host, tmp_path / "policy", OVERLAPPING)


def loop_of(trainee, on_episode):
    agent = Agent(trainee.policy, Toolbox([]), AgentSettings(max_tokens=2), True)

    async def episode(task, temperature, seed):
        on_episode(task, rollout := await agent.run(task.question, temperature, seed))
        return RewardedRollout(task, rollout, bool(seed % 2), seed % 2)

    return RlLoop(trainee, episode, OutageWatch(0), trainee.settings)


async def test_the_next_batch_is_sampled_during_the_update_from_weights_one_step_old(trainee):
    versions, losses, sampled = [], [], threading.Semaphore(0)
    update, first = trainee.learner.update, trainee.policy.version

    def waiting_update(rows, loss, *more):
        """It goes on only once this batch and the next have been sampled."""
        for _ in range([32, 16, 0][len(losses)]):
            assert sampled.acquire(timeout=60)
        losses.append(loss)
        return update(rows, loss, *more)

    def on_episode(task, rollout):
        versions.append({version - first for version in rollout.episode.versions})
        sampled.release()

    trainee.learner.update = waiting_update
    curve = [step async for step in loop_of(trainee, on_episode).train(Curriculum(TASKS, 0, False))]
    assert versions == [{0}] * 32 + [{1}] * 16
    assert [step["staleness"] for step in curve] == [0, 1, 1]
    assert [loss.correction_cap for loss in losses] == [None, 2, 2]
    assert curve[0]["sampler_gap"] < 1e-4 < curve[1]["sampler_gap"]


async def test_a_run_that_resumes_draws_the_tasks_that_had_been_sampled_ahead(trainee):
    seen, curriculum = [], Curriculum(TASKS, 0, False)
    loop = loop_of(trainee, lambda task, _: seen.append(task.id))
    await anext(loop.train(curriculum))
    (resumed := Curriculum(TASKS, 0, False)).load_state_dict(curriculum.state_dict())
    assert {task.id for task, _ in resumed.draw(2)} == set(seen[16:]) != set(seen[:16])


async def test_every_sampler_of_the_stage_sleeps_during_an_update(trainee, tiny, monkeypatch):
    other, events = await trainee.host.open(tiny("qwen2")), []
    for name, backend in (("own", trainee.policy.backend), ("other", other.backend)):
        for method in ("sleep", "wake"):

            async def record(event=f"{name} {method}"):
                events.append(event)

            monkeypatch.setattr(backend, method, record)
    await trainee.improve(lambda: events.append("update") or {"updates": 0})
    assert events == ["own sleep", "other sleep", "update", "own wake", "other wake"]


async def test_large_weights_reach_the_sampler_through_memory(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "SMALLEST", 0)
    async with Host("torch", FLOAT32, SamplerSettings()) as host:
        learner = Learner.load(tiny(), LearnerSettings(0.004, None), FLOAT32, 0)
        settings = rl_settings(steps=30, tasks_per_step=1, group_size=32)
        trainee = await Trainee.start(learner, host, tmp_path, settings)
        before = (tmp_path / "model.safetensors").read_bytes()
        await rising_reward(trainee, settings)
        assert trainee.handover.parent == processes.ROOT
    assert (tmp_path / "model.safetensors").read_bytes() == before
    assert not trainee.handover.exists()


def test_a_large_snapshot_is_written_while_training_goes_on(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "LARGE", 0)
    save, may_write = torch.save, threading.Event()
    monkeypatch.setattr(torch, "save", lambda *args: may_write.wait(60) and save(*args))
    learner, rows = Learner.load(tiny(), LearnerSettings(0.1), FLOAT32, 0), [TokenRow([2, 3], [1])]
    learner.update(rows, cross_entropy)
    then, taken = learner.logprobs(rows, 1.0), snapshots.Snapshots(tmp_path, [learner], {})
    taken.save([{"loss": 1}])
    learner.update(rows, cross_entropy)
    assert not taken.finish(wait=False) and taken.restore() == []
    assert learner.logprobs(rows, 1.0) != then
    may_write.set()
    assert taken.finish() and taken.restore() == [{"loss": 1}]
    assert learner.logprobs(rows, 1.0) == then


def test_the_settings_for_a_bare_machine_are_the_defaults():
    bare = {name: value for name, value in vars(rl_settings()).items() if name != "rate"}
    assert bare.items() <= RlSettings().model_dump().items()


@pytest.mark.vllm
async def test_reward_rises_through_a_real_vllm_server_in_step_and_with_overlap(tmp_path):
    base = save_model(tmp_path / "base", width=256)
    vllm = VllmSettings(python=os.environ.get("COA_VLLM_PYTHON"), args=("--enforce-eager",))
    async with Host("vllm", FLOAT32, replace(SamplerSettings(), vllm=vllm)) as host:
        for staleness in (0, 1):
            settings = RlSettings(
                steps=20, tasks_per_step=2, group_size=16, max_staleness=staleness
            )
            learner = Learner.load(base, LearnerSettings(0.002), FLOAT32, 0)
            trainee = await Trainee.start(learner, host, tmp_path / str(staleness), settings)
            print(f"max_staleness {staleness}: {await rising_reward(trainee, settings)}")
