"""The search's verdict in plain words: what to run, how accurate it is, and what it costs."""

import math
from collections.abc import Mapping
from typing import Any

import polars as pl

from coa_core.evaluation.sample_size import is_enough, too_few
from coa_core.xmas.candidates import Candidate
from coa_core.xmas.cascade import PROGRAM, Plan
from coa_core.xmas.role_assignment import ALL
from coa_core.xmas.saved_team import plans_in

_RESOLUTION = 0.05  # the difference in accuracy that dev should be able to show
_LEAST_DISCORD = 0.1  # A few tasks may show two systems to be more alike than they are.


def dev_needed(system: pl.DataFrame, single: pl.DataFrame) -> int:
    """Returns the dev tasks at which the paired 95% interval of these two is ±5 points."""
    differ = (system["outcome"] == "right") != (single["outcome"] == "right")
    return math.ceil(max(sum(differ) / len(differ), _LEAST_DISCORD) * (1.96 / _RESOLUTION) ** 2)


def advice(name: str, system: Candidate, metrics: Mapping[str, Any]) -> str:
    own, single = metrics[name], metrics["single"]
    if not is_enough(own["n"]):
        return f"There is no verdict: {too_few(own['n'], 'test questions')}"
    score = f"It gets {own['accuracy']:.1%} of {own['n']:,} test questions right"
    if name == "single":
        text = f"Run {single['model']} alone. {described(system)} {score}."
        text += " No system was clearly better, or as good for less."
    else:
        gap = [100 * own["over_single"][key] for key in ("difference", "ci_low", "ci_high")]
        share = own["cost_per_task"] / single["cost_per_task"] if single["cost_per_task"] else 1
        text = (
            f"Run {name}. {described(system)} {score}, at {share:.0%} of the cost of "
            f"{single['model']}, the best single model, which gets {single['accuracy']:.1%}. The "
            f"difference is {gap[0]:+.1f} points, and probably between {gap[1]:+.1f} and "
            f"{gap[2]:+.1f}."
        )
    if own.get("cost_matched") is False:
        text += " That model's vote was cheaper than this system; raise max_votes to match them."
    if single["dev_tasks"] < single["dev_needed"]:
        text += (
            f" Dev has only {single['dev_tasks']:,} questions, which is too few to choose by. "
            f"About {single['dev_needed']:,} would show a difference of 5 points."
        )
    return f"{text} Serve it with `coa serve --model team`."


def described(system: Candidate) -> str:
    if system.program != PROGRAM:
        return f"It is a team of {_listed(sorted(system.models))}."
    plans = plans_in(system.options)
    if len(plans) == 1:
        return f"It asks {_steps(plans[ALL])}."
    return " ".join(f"For {name} it asks {_steps(p)}." for name, p in plans.items() if name != ALL)


def _steps(plan: Plan) -> str:
    names = [
        f"{step.member} to mend {'its' if step.revises == step.member else f'the {step.revises}'} "
        "answer if that fails its check"
        if step.revises
        else step.member + " again" * bool(step.sample)
        for step in plan.steps
    ]
    weighs = any(step.revises is None for step in plan.steps[1:])
    enough = f", and stops once an answer is {plan.steps[0].enough or 0:.0%} likely to be right"
    return ", then ".join(names) + enough * weighs


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
