"""Each check takes a device and a folder, and returns what it found."""

import os
import random
import subprocess
import sys
from functools import partial
from statistics import fmean
from types import SimpleNamespace

import torch
from peft import PeftModel

from benchmarks.work import rl_settings
from coa_core.comas.discussion import Discussion
from coa_core.comas.loop import ComasLoop
from coa_core.comas.rewards import by_peers
from coa_core.losses.supervised import cross_entropy
from coa_core.models.host import Host
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.outages import OutageWatch
from coa_core.rollouts.toolbox import Toolbox
from coa_core.system.concurrency import gather
from coa_core.training.curriculum import Curriculum
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.rewards import RewardedRollout
from coa_core.training.rl import RlLoop
from coa_core.training.sft import sft_batches, train_sft
from coa_core.training.trainee import Trainee
from coa_core.types import Problem, Sampling, Task
from tests.tiny import plain_logprobs, plain_model, save_model

TEXT = random.Random(0).choices(range(2, 250), k=200)
ROWS = [TokenRow([*TEXT[:150], *TEXT[n : n + 40]], range(140, 190)) for n in range(3)]


class Skipped(Exception):
    pass


def gradient(model):
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])


def gradient_gap(learner, base, rows, folder):
    """Relative to the gradient of plain transformers, after an update that fills the adapter."""
    learner.update(rows, cross_entropy)
    learner.save(folder)
    plain = plain_model(base).to(learner.model.device)
    plain = PeftModel.from_pretrained(plain, folder, is_trainable=True).eval()
    sum(-plain_logprobs(plain, row.tokens, row.trained).sum() for row in rows).backward()
    learner.backward(rows, cross_entropy, 1.0)
    return float((gradient(learner.model) - gradient(plain)).norm() / gradient(plain).norm()), plain


async def architecture(name, device, folder):
    base, hardware = save_model(folder / "base", name), Hardware(device, "float32")
    learner = Learner.load(base, LearnerSettings(0.01), hardware, 0)
    gap, plain = gradient_gap(learner, base, ROWS, folder / "adapter")
    async with Host("torch", hardware, SamplerSettings()) as host:
        model, prompts = await host.open(folder / "adapter"), [TEXT[:n] for n in (9, 60, 61)]
        samples = await gather(model.sample(prompt, Sampling(6)) for prompt in prompts)
    gaps = []
    for prompt, sample in zip(prompts, samples, strict=True):
        tokens = prompt + sample.tokens
        expected = plain_logprobs(plain, tokens, range(len(prompt), len(tokens))).tolist()
        gaps += [abs(a - b) for a, b in zip(expected, sample.logprobs, strict=True)]
    found = f"gradients differ by {gap:.0e}, log-probabilities by {max(gaps):.0e}"
    assert gap < 0.01 and max(gaps) < 0.01, found
    return found


def short_packs(device, folder):
    heads = {"num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 128}
    base, gaps = save_model(folder / "base", "qwen2", **heads), []
    for length in (2, 18, 128, 130):
        learner = Learner.load(base, LearnerSettings(0.001), Hardware(device, "bfloat16"), 0)
        rows = [TokenRow(TEXT[:length], range(1, length))]
        gaps.append(gradient_gap(learner, base, rows, folder / "adapter")[0])
    assert max(gaps) < 0.3, gaps
    return f"gradients in bfloat16 differ by {max(gaps):.0e}"


def full_weights(device, folder):
    settings = LearnerSettings(0.004, None, gradient_checkpointing=True)
    return Learner.load(save_model(folder / "base"), settings, Hardware(device, "bfloat16"), 0)


def sft(device, folder):
    examples = [partial(Episode, list(row.tokens), 140, list(row.trained)) for row in ROWS]
    steps = train_sft(full_weights(device, folder), sft_batches(examples, 12, 3, 0))
    first, *_, last = (step["loss"] for step in steps)
    assert last < first - 1, (first, last)
    return f"the loss falls from {first:.2f} to {last:.2f}"


async def rising_reward(trainee, settings):
    """The RL loop, on a reward for a first token in the lowest quarter of the vocabulary."""
    agent = Agent(
        trainee.policy, Toolbox([]), SimpleNamespace(max_tokens=2, format="tags", system=""), True
    )

    async def episode(task, temperature, seed):
        rollout = await agent.run(task.question, temperature, seed)
        right = rollout.episode.tokens[rollout.episode.written[0]] < 70
        return RewardedRollout(task, rollout, right, float(right))

    tasks = Curriculum([Task("1", "q", ("a",), "text", "d")], 0, False)
    curve = [step async for step in RlLoop(trainee, episode, OutageWatch(0), settings).train(tasks)]
    first, last = (fmean(step["reward"] for step in part) for part in (curve[:3], curve[-3:]))
    assert last > first + 0.25, (first, last)
    assert max(step.get("staleness", 0) for step in curve) == settings.max_staleness
    return f"the reward rises from {first:.2f} to {last:.2f}"


async def rl(staleness, device, folder):
    settings = rl_settings(steps=30, tasks_per_step=2, group_size=16, max_staleness=staleness)
    async with Host("torch", Hardware(device, "bfloat16"), SamplerSettings()) as host:
        trainee = await Trainee.start(full_weights(device, folder), host, folder / "rl", settings)
        return await rising_reward(trainee, settings)


async def comas(device, folder):
    talk = {"protocol": "waves", "rounds": 1, "evaluations": 1, "history": 1, "max_tokens": 4}
    talk = SimpleNamespace(
        **talk, format="tags", system="", evaluator_history=True, balanced_reviewers=True
    )
    own = {"questions_per_step": 1, "discussions": 2, "normalise_by": "agent", "clip": 0.2}
    settings = rl_settings(steps=2, kl_weight=0.01, mask_truncated=False, update="reinforce", **own)
    hardware = Hardware(device, "bfloat16")
    first = Learner.load(save_model(folder / "base"), LearnerSettings(0.004), hardware, 0)
    async with Host("torch", hardware, SamplerSettings()) as host:
        learners = enumerate([first, first.fork()])
        trainees = [await Trainee.start(e, host, folder / str(n), settings) for n, e in learners]
        agents = [Agent(trainee.policy, Toolbox([]), talk, True) for trainee in trainees]
        loop = ComasLoop(
            trainees, Discussion(agents, talk, 1.0), by_peers, OutageWatch(0), settings
        )
        curve = [step async for step in loop.train([Problem("1", "q", "text", "d")], 0)]
    gaps = [step[f"agent{n}/sampler_gap"] for step in curve for n in range(2)]
    assert max(gaps) < 0.1, gaps
    return f"4 updates, with sampler and learner within {max(gaps):.0e}"


def sharded(device, folder):
    if device == "cuda" and torch.cuda.device_count() < 2:
        raise Skipped("it needs two GPUs")
    save_model(folder / "base", num_hidden_layers=8)
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file"]
    command += [f"--rdzv-endpoint={folder}/agents", "-m", "tests.gpu.sharded", device, str(folder)]
    loopback = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo")
    env = os.environ | loopback | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    return subprocess.check_output(command, env=env, text=True).strip()
