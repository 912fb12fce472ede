from itertools import count

import pytest

from coa_core.programs.agent import Agent, AgentSettings
from coa_core.programs.discussion import Discussion, DiscussionSettings, read_score
from coa_core.programs.functions import Calls, read_verdict
from coa_core.programs.proto import proto
from coa_core.rollouts.toolbox import Toolbox
from coa_core.rollouts.usage import Session
from tests.tiny import ScriptedChat, ScriptedPolicy, renderer


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("so <score> 2 </score>", 2),
        ("<score>3", 3),
        ("<score>31<", None),
        ("<score>2.5", None),
        ("3", None),
    ],
)
def test_a_score_is_read_and_never_guessed(text, score):
    assert read_score(text) == score


async def test_history_keeps_the_last_rounds_and_no_score_and_scorers_see_none():
    numbers = count(1)

    def script(context, settings):
        if context.endswith("<score>"):
            return "2<"
        if "<score>" in settings.stop:
            return "REASON"
        return f"<answer>S{next(numbers)}</answer>" if settings.stop else "FAULT"

    agent = Agent(ScriptedPolicy(script), Toolbox([]), AgentSettings(), True)
    last = (await Discussion([agent], DiscussionSettings(rounds=4), 1.0).run("Q", 0))[-1]
    (review,) = last.reviews
    decode = renderer().decode
    solver, scorer = decode(last.solution.episode.tokens), decode(review.scoring.tokens)
    seen = {word for word in ("S1", "S2", "S3", "FAULT", "REASON") if word in solver}
    assert seen == {"S2", "S3", "FAULT"}
    assert "S4" in scorer and "S3" not in scorer
    assert review.score == 2
    assert decode([review.scoring.tokens[at] for at in review.scoring.written]) == "REASON2<"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("Correct, nothing is wrong.", True),
        ("It is not correct.", False),
        ("Incorrect. The correct one is 5.", False),
        ("Is that correct or incorrect?", None),
    ],
)
def test_verdicts(text, verdict):
    assert read_verdict(text) is verdict


async def test_proto_solves_each_approach_refines_one_and_merges_all():
    roles = {
        "planning": ScriptedChat("1. guess\n2. count"),
        "qa": ScriptedChat("a", "b", "c"),
        "evaluation": ScriptedChat("incorrect", "incorrect", "correct"),
        "revise": ScriptedChat("a2", "a3"),
        "aggregation": ScriptedChat("final"),
    }
    calls = Calls("Q", Session(0), 10, 0.5)
    assert (await proto(calls, roles, approaches=3, cycles=5)).text == "final"
    assert roles["qa"].requests == ["Q\n\nApproach: guess", "Q\n\nApproach: count", "Q"]
    assert "1: a3\nCandidate 2: b\nCandidate 3: c" in roles["aggregation"].requests[0]
    assert calls.session.usage.calls == 1 + 3 + 3 + 2 + 1
