import pytest

from coa_core.commands.achieved import achieved
from coa_core.stages import STAGES
from tests.workspace import metrics


@pytest.mark.slow
def test_every_stage_says_what_it_achieved(trained):
    lines = {s: achieved(s, metrics(trained, s)) for s in STAGES[1:-1] if s != "filter"}
    assert not any("nothing to do" in line for line in lines.values())
    assert lines["prepare"].startswith("prepare: 3 test, 2 dev, 6 sft")
    assert "for agent1, 2 dev tasks are too few to show a change" in lines["comas"]
    assert not any("%" in line for line in lines.values())


def test_a_stage_that_is_off_says_so():
    assert achieved("rl", {"updates": 0}) == "rl: there was nothing to do."
