import copy
from collections import Counter
from functools import partial
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch

from coa_core.comas.agreement import AgreementReward
from coa_core.comas.discussion import Discussion, Round
from coa_core.comas.loop import ComasLoop
from coa_core.comas.rewards import by_peers
from coa_core.comas.settings import ComasLoopSettings, DiscussionSettings
from coa_core.graders.agreement import Agreement
from coa_core.losses.dapo import ClippedLoss
from coa_core.losses.supervised import cross_entropy
from coa_core.models.host import Host
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.rollouts.agent import Agent, Rollout
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.outages import OutageWatch
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.toolbox import Toolbox
from coa_core.system.concurrency import gather
from coa_core.system.errors import Outage
from coa_core.training.curriculum import Curriculum
from coa_core.training.estimators import Critic
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.rewards import EpisodeRunner
from coa_core.training.rl import RlLoop, update
from coa_core.training.settings import CriticSettings, PolicySettings, RlSettings
from coa_core.training.sft import balanced_batches, sft_batches, train_sft
from coa_core.training.trainee import Experience, Trainee
from coa_core.types import Grade, Problem, Sampling, Task
from tests.tiny import FakeTool, ScriptedPolicy

FLOAT32 = Hardware(dtype="float32")
TASKS = [Task(str(n), f"q{n}", ("yes",), "text", "lookup") for n in range(3)]


@pytest.fixture
async def start(tiny, tmp_path):
    async with Host("torch", FLOAT32, SamplerSettings()) as host:

        async def trainee(source=None, temperature=1.0, reference=False, rank=16, warmup=0):
            learner = Learner.load(source or tiny(), LearnerSettings(0.004, rank), FLOAT32, 0)
            settings = PolicySettings(
                steps=1, temperature=temperature, kl_weight=0.01 * reference, warmup_steps=warmup
            )
            return await Trainee.start(learner, host, tmp_path / "policy", settings)

        yield trainee


async def sampled(trainee, count, seed=0, length=4):
    async def one(number):
        episode = Episode([2, 3, 4], 3)
        await episode.generate(
            trainee.policy, Sampling(length, trainee.settings.temperature, (), number)
        )
        return episode

    return await gather(one(seed * count + number) for number in range(count))


class Recorder:
    """Stands in for a trainee, and keeps what it is asked to learn."""

    reference, settings = None, PolicySettings(steps=1)

    def __init__(self):
        self.learnt = []

    async def improve(self, work, meanwhile=None):
        return work()

    def learn(self, batches, loss, mean_over, step):
        self.learnt += [experience for batch in batches for experience in batch]
        return {}

    def anchors(self, episodes):
        return [episode.logprobs for episode in episodes]


ALGORITHMS = {
    "dapo": {},
    "grpo": {"mean_over": "sequences", "clip_high": 0.2, "dual_clip": None, "kl_weight": 0.01},
    "reinforce++": {"advantage": "reinforce", "kl_weight": 0.01},
    "ppo": {"advantage": "gae", "kl_weight": 0.01, "mini_batches": 2},
}


@pytest.mark.parametrize(("name", "rank"), [("dapo", 16), *((name, None) for name in ALGORITHMS)])
async def test_reward_rises_and_sampler_and_learner_keep_agreeing(start, tiny, name, rank):
    settings, critic = RlSettings(steps=1, tasks_per_step=1, **ALGORITHMS[name]), None
    trainee, rewards = await start(rank=rank, reference=settings.kl_weight > 0), []
    if name == "ppo":
        values = Learner.load(tiny(), LearnerSettings(0.004, rank), FLOAT32, 0, critic=True)
        critic = Critic(values, settings.critic)
    for step in range(30):
        episodes = await sampled(trainee, 32, step, length=2)
        group = [(episode, float(episode.tokens[3] < 70)) for episode in episodes]
        logged = await trainee.improve(
            partial(update, trainee, [group[:16], group[16:]], settings, step, critic)
        )
        rewards.append(sum(reward for _, reward in group) / 32)
        assert logged.get("sampler_gap", 0) < 1e-4
    # Under LoRA the random head is frozen, and allows a reward of about 0.6 at most.
    assert fmean(rewards[-5:]) > fmean(rewards[:5]) + (0.2 if rank else 0.5)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_the_critic_learns_the_value_of_the_state_before_each_token(tiny, architecture):
    values = Learner.load(tiny(architecture), LearnerSettings(0.01), FLOAT32, 0, critic=True)
    good, bad = (Episode([2, first, 7, 8, 9], 1, [1, 4]) for first in (5, 6))
    for _ in range(60):
        Critic(values, CriticSettings()).estimate([(good, 1.0), (bad, 0.0)], 1)
    found = values.logprobs([TokenRow(e.tokens, e.written) for e in (good, bad)], 1.0)
    assert found == [pytest.approx(each, abs=0.12) for each in ([0.5, 1], [0.5, 0])]


async def test_the_first_update_moves_no_weight_by_the_whole_learning_rate(start):
    trainee = await start(warmup=PolicySettings().warmup_steps)
    batch = [Experience(e, [1.0] * len(e.written)) for e in await sampled(trainee, 4)]
    trainee.learn([batch], ClippedLoss(0.2, 0.2), "tokens")
    moved = (w for name, w in trainee.learner.model.named_parameters() if "lora_B" in name)
    assert max(weight.abs().max().item() for weight in moved) == pytest.approx(0.004 / 6, rel=0.01)


async def test_updating_one_agent_leaves_the_others_bit_identical_over_one_base(tiny):
    first = Learner.load(tiny(), LearnerSettings(0.01), FLOAT32, 0)
    others = [first.fork(), Learner.load(tiny(), LearnerSettings(0.02), FLOAT32, 1, beside=[first])]
    rows = [TokenRow([2, 3, 4, 5], [2, 3])]
    before = [(copy.deepcopy(each.model.state_dict()), each.logprobs(rows, 1.0)) for each in others]
    first.update(rows, cross_entropy)
    assert first.logprobs(rows, 1.0) != before[0][1]
    for other, (weights, logprobs) in zip(others, before, strict=True):
        assert all(torch.equal(weights[name], w) for name, w in other.model.state_dict().items())
        assert other.logprobs(rows, 1.0) == logprobs
        pairs = zip(first.model.parameters(), other.model.parameters(), strict=True)
        assert all(a.data_ptr() == b.data_ptr() for a, b in pairs if not a.requires_grad)


async def test_o4_unchanged_weights_have_ratio_one_at_any_temperature(start):
    trainee = await start(temperature=0.6)
    batch = [Experience(e, [1.0] * len(e.written)) for e in await sampled(trainee, 4)]
    logged = trainee.learn([batch], ClippedLoss(0.2, 0.28), "tokens")
    assert logged["loss"] == pytest.approx(-1, abs=1e-4)
    assert logged["clip_share"] == 0


def test_the_closing_pass_has_each_kind_equally_often_at_a_lower_rate_and_resumes():
    common, rare = (
        [partial(Episode, [1, n], 1, [1]) for n in part] for part in (range(9), (20, 21))
    )
    closing = balanced_batches([common, rare], 6, 2, 0)
    seen = Counter(read().tokens[1] for batch in closing for read in batch)
    assert (seen[20], seen[21], len(seen), seen.total()) == (3, 3, 8, 12)

    rates = SimpleNamespace(update=lambda rows, loss, rate: rate)
    whole = list(train_sft(rates, sft_batches(common, 1, 3, 0), 0, closing))
    assert (len(whole), whole[0], whole[3]) == (9, 1, pytest.approx(1 / 3))
    assert list(train_sft(rates, sft_batches(common, 1, 3, 0), 4, closing)) == whole[4:]


async def test_o5_rl_from_an_sft_adapter_starts_at_kl_zero(start, tiny, tmp_path):
    student = Learner.load(tiny(), LearnerSettings(0.02), FLOAT32, 0)
    example = partial(Episode, [2, 3, 4, 9, 9, 9], 3, [3, 4, 5])
    losses = [step["loss"] for step in train_sft(student, sft_batches([example], 5, 1, 0))]
    assert losses[-1] < losses[0] - 1
    student.save(tmp_path / "sft")

    trainee = await start(str(tmp_path / "sft"), reference=True)
    batch = [Experience(e, [1.0] * len(e.written)) for e in await sampled(trainee, 4)]
    loss = ClippedLoss(0.2, 0.28, kl_weight=0.1)
    assert (trainee.learn([batch], loss, "tokens"))["kl"] == pytest.approx(0, abs=1e-7)
    assert (trainee.learn([batch], loss, "tokens"))["kl"] > 1e-3


@pytest.mark.parametrize(("mean_over", "loss"), [("tokens", -2 / 8), ("sequences", -1 / 2)])
async def test_zero_advantages_count_in_the_mean_and_are_not_computed(start, mean_over, loss):
    trainee = await start()
    (short,), (long,) = await sampled(trainee, 1, length=2), await sampled(trainee, 1, 1, length=6)
    batch = [Experience(short, [1.0] * 2), Experience(long, [0.0] * 6)]
    logged = trainee.learn([batch], ClippedLoss(0.2, 0.2), mean_over)
    assert logged["loss"] == pytest.approx(loss, abs=1e-4)
    assert logged["computed_tokens"] == 4


async def run_dapo(script, grader, tools=(), max_outages=1.0, **settings):
    recorder, outages = Recorder(), OutageWatch(max_outages)
    agent = Agent(ScriptedPolicy(script), Toolbox(tools), AgentSettings(), True)
    settings = RlSettings(**{"steps": 1, "tasks_per_step": 2, "group_size": 4} | settings)
    loop = RlLoop(recorder, EpisodeRunner(agent, grader, "correct", True), outages, settings)
    (logged,) = [metrics async for metrics in loop.train(Curriculum(TASKS, 0, False))]
    return logged, recorder.learnt, outages


async def exact(task, response):
    return Grade(response == "<answer>yes</answer>")


async def test_o1_constant_groups_are_replaced_a_bounded_number_of_times():
    logged, learnt, _ = await run_dapo(lambda *_: "<answer>no</answer>", exact, sampling_rounds=3)
    assert (logged["episodes"], logged["informative_groups"], learnt) == (3 * 2 * 4, 0, [])


async def test_a_length_penalty_does_not_make_a_wrong_group_informative():
    def run(**settings):
        replies = iter(["<answer>no</answer>", "x" * 1000 + "<answer>no</answer>"] * 4)
        return run_dapo(lambda *_: next(replies), exact, sampling_rounds=1, **settings)

    logged, learnt, _ = await run()
    assert logged["reward"] < 0
    assert (logged["informative_groups"], learnt) == (0, [])
    _, learnt, _ = await run(drop_uniform=False)
    assert [each.advantages[0] > 0 for each in learnt] == [True, False] * 4


async def test_o2_an_episode_counts_once_in_its_own_group_however_many_turns_it_has():
    first_turns = iter(["<code>1</code>", "<answer>no</answer>", "<answer>no</answer>"] * 2)

    def script(context, _):
        return "<answer>yes</answer>" if "</observation>" in context else next(first_turns)

    _, learnt, _ = await run_dapo(script, exact, [FakeTool("code", "1")], group_size=3)
    expected = [2 / 3**0.5, -1 / 3**0.5, -1 / 3**0.5] * 2
    assert [each.advantages[0] for each in learnt] == pytest.approx(expected, abs=1e-4)
    assert all(len(each.advantages) == len(each.episode.written) for each in learnt)


async def test_e4_outages_leave_loss_and_baseline_and_are_counted():
    turns = iter(
        ["<answer>yes</answer>", "<answer>no</answer>", "<answer>?</answer>", "<code></code>"]
    )

    def down(_):
        raise Outage("search is down")

    async def judge(task, response):
        return Grade(None, "judge is down") if "?" in response else await exact(task, response)

    _, learnt, outages = await run_dapo(
        lambda *_: next(turns), judge, [FakeTool("code", down)], tasks_per_step=1
    )
    assert [each.advantages[0] for each in learnt] == pytest.approx([0.7071, -0.7071], abs=1e-4)
    assert (outages.lost, outages.seen) == (2, 4)


async def test_e4_too_many_outages_stop_training():
    async def judge(task, response):
        return Grade(None, "judge is down")

    with pytest.raises(Outage, match=r"20 of 20 episodes.*judge is down"):
        await run_dapo(lambda *_: "<answer>a</answer>", judge, max_outages=0.1)


@pytest.mark.parametrize("normalise_by", ["agent", "role"])
async def test_o2_each_comas_agent_learns_from_its_own_turns_against_its_own_baseline(normalise_by):
    def member(name):
        def script(context, settings):
            if context.endswith("<score>"):
                return "3<"
            return f"{name}<score>" if "<score>" in settings.stop else f"<answer>{name}</answer>"

        return Agent(ScriptedPolicy(script), Toolbox([]), AgentSettings(), True)

    agents, recorders = [member("A"), member("B")], [Recorder(), Recorder()]
    discussion = Discussion(agents, DiscussionSettings(protocol="rounds", rounds=4), 1.0)
    settings = ComasLoopSettings(
        steps=1, questions_per_step=2, discussions=2, normalise_by=normalise_by
    )
    loop = ComasLoop(recorders, discussion, by_peers, OutageWatch(0), settings)
    (logged,) = [m async for m in loop.train([Problem("1", "q", "text", "lookup")], 0)]
    assert (logged["reward/solver"], logged["score/3"]) == (1, 1)
    assert sum(len(recorder.learnt) for recorder in recorders) == 2 * 2 * 4 * 3
    for name, recorder in zip("AB", recorders, strict=True):
        for each in recorder.learnt:
            written = [each.episode.tokens[at] for at in each.episode.written]
            assert name in agents[0].policy.tokens.decode(written)
        assert sum(fmean(each.advantages) for each in recorder.learnt) == pytest.approx(0, abs=1e-6)
        # Every solver got 1 and every critic 0, which is a difference only across roles.
        assert any(each.advantages[0] for each in recorder.learnt) == (normalise_by == "agent")


@pytest.mark.parametrize("role", ["solver", "evaluator", "scorer"])
@pytest.mark.parametrize("masked", [False, True])
async def test_a_comas_turn_that_was_cut_off_can_be_masked(role, masked):
    def script(context, settings):
        if context.endswith("<score>"):
            return "3<"
        speaker = {(): "evaluator", ("<score>",): "scorer"}.get(settings.stop, "solver")
        whole = {"solver": "<answer>a</answer>", "evaluator": "Fine.", "scorer": "<score>"}
        return "~" * 99 if speaker == role else whole[speaker]

    agent = Agent(ScriptedPolicy(script), Toolbox([]), AgentSettings(max_tokens=50), True)
    discussion = Discussion([agent], DiscussionSettings(rounds=1, max_tokens=50), 1.0)
    settings = ComasLoopSettings(
        steps=1, questions_per_step=1, discussions=1, mask_truncated=masked
    )
    loop = ComasLoop([recorder := Recorder()], discussion, by_peers, OutageWatch(0), settings)
    (logged,) = [m async for m in loop.train([Problem("1", "q", "text", "lookup")], 0)]
    cut_off = [len(each.advantages) >= 50 for each in recorder.learnt]
    assert sorted(cut_off) == [False, False] + [True] * (not masked)
    assert f"reward/{role}" in logged


async def test_comas_raises_the_true_reward_by_agreement_with_a_frozen_peer(start):
    """An answer is the half of the vocabulary that its first token is in. The peer is right on
    five questions, wrong on one, and has no answer to two."""

    class OneToken:
        def __init__(self, policy):
            self.policy = policy

        async def run(self, question, temperature, seed, setup):
            episode = Episode([2, 3, 4], 3)
            await episode.generate(self.policy, Sampling(2, temperature, (), seed))
            truths.append(right := episode.tokens[3] < 70)
            return Rollout(episode, [], "low" if right else "high", False)

    answers, truths = ["low"] * 5 + ["high", None, None], []
    problems = [Problem(str(n), "q", "text", "") for n in range(8)]
    frozen = {
        problem.id: [Round(1, Rollout(Episode([], 0), [], answer, False), [])]
        for problem, answer in zip(problems, answers, strict=True)
    }
    trainee = await start(rank=None)
    discussion = Discussion(
        [OneToken(trainee.policy)], DiscussionSettings(), 1.0, (), frozen=frozen
    )
    reward = AgreementReward(Agreement(None, None), ["tiny", "peer"], 0.5)
    settings = ComasLoopSettings(steps=20, questions_per_step=8, discussions=6)
    loop = ComasLoop([trainee], discussion, reward, OutageWatch(0), settings)
    curve = [step async for step in loop.train(problems, 0)]
    assert fmean(truths[-150:]) > fmean(truths[:150]) + 0.4
    assert {(step["solutions"], step["left_out"]) for step in curve} == {(48, 12)}
    assert any(step.get("agent0/clip_share") for step in curve)


async def test_a_lone_solution_of_a_question_is_compared_with_the_agents_others():
    def script(context, settings):
        return "<answer>a</answer>" if "easy" in context else "<answer>a long wrong one</answer>"

    agent = Agent(ScriptedPolicy(script), Toolbox([]), AgentSettings(), True)
    peer = [Round(1, Rollout(Episode([], 0), [], "a", False), [])]
    discussion = Discussion([agent], DiscussionSettings(), 1.0, (), frozen={"1": peer, "2": peer})
    settings = ComasLoopSettings(steps=1, questions_per_step=2, discussions=1)
    reward = AgreementReward(Agreement(None, None), "ab", 0.5)
    loop = ComasLoop([recorder := Recorder()], discussion, reward, OutageWatch(0), settings)
    problems = [Problem("1", "easy", "text", ""), Problem("2", "hard", "text", "")]
    assert [step["reward/solver"] async for step in loop.train(problems, 0)] == [0.5]
    assert sorted(each.advantages[0] for each in recorder.learnt) == pytest.approx([-1, 1])


async def test_solutions_without_an_answer_are_counted_for_their_own_agent():
    def member(reply):
        return Agent(ScriptedPolicy(lambda *_: reply), Toolbox([]), AgentSettings(), True)

    agents = [member("<answer>a</answer>"), member("no idea")]
    discussion = Discussion(agents, DiscussionSettings(protocol="waves", rounds=1), 1.0)
    settings = ComasLoopSettings(steps=1, questions_per_step=1, discussions=1)
    loop = ComasLoop([Recorder(), Recorder()], discussion, by_peers, OutageWatch(0), settings)
    (logged,) = [m async for m in loop.train([Problem("1", "q", "text", "lookup")], 0)]
    assert (logged["agent0/unanswered"], logged["agent1/unanswered"]) == (0, 1)
