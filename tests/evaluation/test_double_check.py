import polars as pl

from coa_core.evaluation.summary import double_check_auroc


def test_the_last_score_that_the_model_wrote_is_compared_with_the_grade():
    def pieces(*scores):
        own = "".join(f"<double_check>It is 12. Score: {s}</double_check>" for s in scores)
        planted = "<double_check>4</double_check>"
        return [{"text": own, "trained": True}, {"text": planted, "trained": False}]

    rows = [("right", (1, 4)), ("right", (2,)), ("wrong", (2,)), ("wrong", ()), ("outage", (4,))]
    table = pl.DataFrame([{"outcome": outcome, "pieces": pieces(*s)} for outcome, s in rows])
    found = double_check_auroc(table)
    assert (found["n"], found["auroc"]) == (3, 0.75)
