from coa_core.evaluation.sample_size import too_few


def test_one_task_is_spoken_of_in_the_singular():
    assert too_few(1).startswith("1 task is too few")
    assert too_few(2, "test questions").startswith("2 test questions are too few")
