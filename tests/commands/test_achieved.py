import pytest

from coa_core.commands.achieved import achieved
from coa_core.stages import STAGES
from tests.workspace import metrics


@pytest.mark.slow
def test_every_stage_says_what_it_achieved(trained):
    lines = {s: achieved(s, metrics(trained, s)) for s in STAGES[:-1] if s != "filter"}
    assert not any("nothing to do" in line for line in lines.values())
    assert lines["prepare"].startswith("prepare: 3 test, 2 dev, 6 sft")
    assert "for agent1, dev went from 0.0% to 0.0%, but 2 dev tasks are too few" in lines["comas"]


def test_a_stage_that_is_off_says_so():
    assert achieved("rl", {"updates": 0}) == "rl: there was nothing to do."
