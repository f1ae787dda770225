"""Plans and rows for these tests, built without the data layer."""

from pathlib import Path

import numpy as np
import pandas as pd

from readout.data.views import Rows
from readout.plan.mistakes.targeting import mistakes
from readout.plan.schema import Plan
from readout.stats.samples import InMemory
from readout.targeting import evaluate, select
from readout.targeting.rules import Applied

LINEAR = {"learner": "sklearn.linear_model:LinearRegression"}
BY_SCORE = {"given": {"method": "column", "column": "x"}}


def plan_of(targeting, arms=("control", "offer"), metric=(), **tables):
    return Plan.model_validate(
        {
            "format": 1,
            "title": "A test",
            "seed": 7,
            "data": {"path": "units.csv"},
            "design": {"arm": "group", "control": "control", "allocation": dict.fromkeys(arms, 1)},
            "metrics": {"sales": {"kind": "mean", "column": "y"} | dict(metric)},
            "hypotheses": {"H1": {"metric": "sales", "treatment": next(arm for arm in arms if arm != "control")}},
            "targeting": {"metric": "sales", "resamples": 200} | targeting,
        }
        | tables
    ).filled()


def world(effects, units=3000, seed=0, noise=1.0):
    """`effects(x)` lists each arm's effect. x is uniform on (-1, 1), and w moves the outcome but no effect."""
    rng = np.random.default_rng(seed)
    x, w = rng.uniform(-1, 1, units), rng.normal(size=units)
    by_arm = np.column_stack([np.broadcast_to(effect, units) for effect in effects(x)]).astype(float)
    arm = rng.integers(0, by_arm.shape[1], units)
    y = w + by_arm[np.arange(units), arm] + noise * rng.normal(size=units)
    side, parity = pd.Categorical(np.where(x > 0, "right", "left")), np.arange(units) % 2.0
    columns = {"x": x, "w": w, "side": side, "parity": parity, "arm": arm, "y": y, "true_effect": by_arm[:, -1]}
    return pd.DataFrame(columns | {"holdout": rng.random(units) < 0.4})


def rows_of(plan, frame, truth=False):
    arms = len(plan.design.arms)
    return Rows(
        covariates=frame[plan.targeting.covariates].reset_index(drop=True),
        key=frame.index.to_numpy(),
        cluster=frame["cluster"].to_numpy() if "cluster" in frame else None,
        arm=frame["arm"].to_numpy(),
        chance=np.full((len(frame), arms), 1 / arms),
        outcome=frame["y"].to_numpy(dtype=float),
        true_effect=frame["true_effect"].to_numpy() if truth else None,
        true_type=frame["true_type"].array if truth and "true_type" in frame else None,
    )


def selected(plan, frame, folder=Path()):
    assert not list(mistakes(plan, plan.targeting))
    return select(plan, folder, rows_of(plan, frame[~frame["holdout"]]))


def evaluated(plan, frame, accepted=()):
    _, frozen = selected(plan, frame)
    holdout = rows_of(plan, frame[frame["holdout"]], truth=plan.targeting.truth is not None)
    return evaluate(plan, frozen, holdout, accepted)


def assigned(frozen, name, covariates, key):
    """Each unit's arm under a policy, with any top k% taken among these units."""
    columns = frozen.columns(name, covariates, key)
    return Applied.among(frozen.scorer.setting, frozen.rules[name], InMemory(columns))(columns)


def policy(results, name):
    return next(it for it in results if it.policy == name)


def near(estimate, truth):
    """Within two half-widths of a 95% interval, which chance exceeds once in ten thousand."""
    return abs(estimate.estimate - truth) <= estimate.upper - estimate.lower
