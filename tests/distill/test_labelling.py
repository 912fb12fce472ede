import pytest

from coa_core.distill.labelling import Labeller, Labelling
from coa_core.graders.agreement import Agreement
from coa_core.rollouts.attempt import Attempt, tagged
from coa_core.rollouts.episode import Usage
from coa_core.rollouts.tags import Block
from coa_core.types import Problem
from tests.tiny import ScriptedChat


async def label(answers, judge=None, kind="math"):
    async def teacher(problem, attempt):
        blocks = [Block("go", str(answers[attempt])), Block("answer", "Done.")]
        return Attempt(tagged(answers[attempt]), usage=Usage(generated_tokens=5), blocks=blocks)

    labeller = Labeller(teacher, Labelling(attempts=len(answers)), judge, "", Agreement(None, None))
    return await labeller(Problem("1", "Q?", kind, ""))


@pytest.mark.parametrize(
    ("answers", "kept"),
    [
        (["7", "4", "4.0"], "4"),
        (["1", "2", "3"], None),
        (["1", "1", "2", "2"], None),
        ([None, None, "3"], None),
    ],
)
async def test_a_run_counts_only_if_its_answer_is_the_one_most_agreed_on(answers, kept):
    run = await label(answers)
    assert (run.response, run.usage.generated_tokens) == (tagged(kept), 5 * len(answers))


async def test_a_judge_is_asked_only_where_the_runs_disagree():
    judge = ScriptedChat("reject", "accept")
    assert (await label(["1", "1"], judge)).response == tagged("1") and not judge.requests
    assert (await label(["1", "2", "3"], judge)).response == tagged("2")


async def test_runs_in_an_environment_agree_by_their_calls():
    assert (await label(["a", "b", "b"], kind="state")).response == tagged("b")
