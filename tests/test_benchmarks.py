from functools import partial

import pytest

from benchmarks.compare import in_turns, ratios
from benchmarks.work import Stopwatch


def three_laps(log, letter):
    watch = Stopwatch()
    for _ in range(3):
        with watch.lap(), log.open("a") as file:
            file.write(letter)
    return {"laps": len(watch.laps)}


@pytest.mark.slow
def test_the_sides_take_turns_and_go_first_in_turn(tmp_path):
    sides = {letter: partial(three_laps, tmp_path / "log", letter) for letter in "ab"}
    assert in_turns(sides) == {"a": {"laps": 3}, "b": {"laps": 3}}
    assert (tmp_path / "log").read_text() == "baabba"


def test_the_ratio_is_against_the_fastest_peer_and_has_its_range():
    runs = {"ours": [1, 2, 4], "slow": [9, 9, 9], "fast": [4, 6, 8]}
    found = ratios({side: {"median_s": each[1], "runs_s": each} for side, each in runs.items()})
    assert (found["peer"], found["ratio"], found["ratio_range"]) == ("fast", 3, [2, 4])
