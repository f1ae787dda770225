"""Whole studies in worlds so clear that the right recommendation is known, and that reach every branch between them.

Noise comes in pairs of opposite sign within each arm and side, so each estimate on all rows is exactly the truth.
"""

from typing import get_args

import numpy as np
import pandas as pd
import pytest

from fixtures import studies
from readout.results.decision import Safety, Verdict
from readout.results.targeting import Branch
from simulations import battery
from simulations.marks import stream

COST = {"decision": {"cost": 1.0}}
LOOKS = {"looks": {"units": 1_600, "at": [0.5, 1]}}
GUARDED = {
    "metrics": {"y": {"kind": "mean", "column": "y"}, "harm": {"kind": "mean", "column": "harm", "better": "lower"}},
    "hypotheses": {
        "H1": {"metric": "y", "treatment": "offer"},
        "G": {"metric": "harm", "treatment": "offer", "harm_margin": 1.0},
    },
}


def targeted(winner):
    given = {"metric": "y", "resamples": 200, "winner": winner, "holdout": {"column": "held"}}
    rule = {"rankings": {"x": {"method": "column", "column": "x"}}, "policies": {"half": {"rule": "top", "k": 50}}}
    return {"targeting": given | rule}


def world(name, left, right=None, harm=0.0):
    """The offer adds `left` where x is 0, and `right` where it is 1."""
    held, x, offered, sign = (it.ravel() for it in np.indices((2, 2, 2, 100)))
    noise = np.repeat(stream(name).normal(size=400), 2) * (-1) ** sign
    effect = np.where(x, left if right is None else right, left)
    columns = {"y": 10 + noise + offered * effect, "harm": noise + offered * harm, "x": x, "held": held}
    return pd.DataFrame(columns | {"arm": np.where(offered, "offer", "control")})


# The plan's tables, the world's effects, the verdict, and the guardrail's status or the winner's branch.
WORLDS = {
    "a gain": ({}, (1,), "ship", None),
    "no effect": ({}, (0,), "do not ship", None),
    "a gain well over the cost": (COST, (2,), "send", None),
    "a gain barely over the cost": (COST, (1.02,), "promising", None),
    "a gain under the cost": (COST, (0.5,), "do not send", None),
    "no effect so far": (LOOKS, (0,), "continue", None),
    "a gain, with no decision": ({"decision": {"rule": "none"}}, (1,), "no recommendation", None),
    "harm at the first look": (LOOKS, (-1,), "do not ship", None),
    "a gain at no harm": (GUARDED, (2, 2, 0), "ship", "safe"),
    "a gain with harm at the margin": (GUARDED | COST, (2, 2, 1), "promising", "not shown safe"),
    "a gain with harm at the margin so far": (GUARDED | LOOKS, (2, 2, 1), "continue", "not shown safe"),
    "a gain with harm past the margin": (GUARDED | COST, (2, 2, 2), "do not send", "harmful"),
    "half gain": (COST | targeted("simultaneous"), (-2, 3), "send", "challenger-ahead"),
    "half gain, with harm": (GUARDED | targeted("simultaneous"), (-2, 3, 2), "do not ship", "challenger-ahead"),
    "all gain": (COST | targeted("simultaneous"), (3,), "send", "incumbent-kept"),
    "none gain": (COST | targeted("simultaneous"), (0,), "do not send", "nothing-accepted"),
    "half gain, by value": (COST | targeted("highest-value"), (-2, 3), "promising", "targeted-ahead"),
    "all gain, by value": (COST | targeted("highest-value"), (3,), "send", "blanket-highest"),
    "none gain, by value": (COST | targeted("highest-value"), (0,), "do not send", "nothing-highest"),
    "half barely lose, by value": (COST | targeted("highest-value"), (0.98, 3), "send", "targeted-within-noise"),
}


@pytest.mark.parametrize("name", WORLDS)
def test_the_recommendation_is_the_right_one(name):
    tables, effects, verdict, detail = WORLDS[name]
    done = studies.computed(studies.plan_of(**tables), world(name, *effects))
    assert done.decision.recommendation.verdict == verdict
    found = done.holdout.winner.branch if done.holdout else next((it.status for it in done.decision.guardrails), None)
    assert found == detail


def test_a_control_arm_too_small_to_show_a_buyer_is_withheld():
    spend = np.r_[np.where(np.arange(10_000) < 100, 50.0 + np.arange(10_000), 0), np.zeros(300)]
    frame = pd.DataFrame({"arm": ["offer"] * 10_000 + ["control"] * 300, "y": spend})
    plan = studies.plan_of(design={"allocation": {"control": 3, "offer": 100}})
    assert studies.computed(plan, frame).decision.recommendation.verdict == "withheld"


def test_the_worlds_reach_every_verdict_status_and_branch():
    reached = {"withheld"} | {it for *_, verdict, detail in WORLDS.values() for it in (verdict, detail)}
    assert reached >= {*get_args(Verdict), *get_args(Safety), *get_args(Branch)}
    assert set(battery.recorded("winners").name) >= set(get_args(Branch))
