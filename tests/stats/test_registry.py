"""The registry is exactly what studies record, and the battery's arrays give what a study gives."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from fixtures import studies
from fixtures.trials import Design, predictable
from readout.analysis import calibration
from readout.analysis.adjustments import Cuped, Lin
from readout.plan.estimators import ESTIMATORS, registered
from readout.results.estimates import Estimate
from simulations.designs import adjusted

METRICS = {
    "y": {"kind": "mean", "column": "y"},
    "bought": {"kind": "proportion", "column": "bought"},
    "gappy": {"kind": "mean", "column": "gappy", "missing": "drop"},
    "churn": {"kind": "time-to-event", "time": "y", "event": "bought", "horizon": 9},
    "median": {"kind": "quantile", "column": "y", "quantile": 0.5},
}
ADJUSTMENTS = [
    {},
    {"cuped": "x"},
    {"adjust": "x", "adjustment": "lin"},
    {"adjust": "x", "adjustment": "additive"},
    {"adjust": "kind", "max_leverage": 0.03},
]


def crossed(*methods):
    uptake = [{"received": "took", "complier_interval": it} for it in ("wald", "anderson-rubin")]
    return [adjustment | taken | {"method": it} for adjustment, taken, it in product(ADJUSTMENTS, uptake, methods)]


def hypotheses(*each):
    return {f"H{at}": {"metric": "y", "treatment": "offer"} | it for at, it in enumerate(each)}


def targeting(value, qini, **more):
    rankings = {name: {"method": "column", "column": name} for name in ("x", "store")}
    return {"targeting": {"metric": "y", "resamples": 200, "value": value, "qini": qini, "rankings": rankings} | more}


def test_studies_record_every_registered_estimator_and_no_other(monkeypatch):
    # Calibration names no estimator, and would take most of the time.
    monkeypatch.setattr(calibration.hypotheses, "of_moments", lambda *_: [])
    monkeypatch.setattr(calibration.refits, "BUDGET", 0)
    rng, offered = np.random.default_rng(0), np.arange(400) % 2
    frame = pd.DataFrame({"arm": np.where(offered, "offer", "control"), "store": np.arange(400) % 40})
    frame = frame.assign(x=rng.normal(size=400), y=rng.normal(9, 1, 400), took=offered * rng.integers(0, 2, 400))
    frame = frame.assign(bought=rng.integers(0, 2, 400), side=rng.choice(["left", "right"], 400))
    frame = frame.assign(gappy=frame.y.mask(frame.index < 9), kind=(frame.index // 2 % 11).astype(str) + "th")
    by_unit = [*crossed("score-hull", "skew-corrected", "welch"), {"metric": "gappy"}, {"method": "randomization"}]
    by_unit += [{"metric": "bought", "method": "newcombe"}, {"bootstrap": True}]
    by_unit += [{"metric": "median", "method": it} for it in ("tie-corrected", "order-statistic")]
    either = [{"metric": "churn"}, {"interaction": "x", "family": "none"}]
    by_unit += [{"interaction": "x", "family": "none", "method": it} for it in ("skew-corrected", "welch")]
    plans = [
        {
            "hypotheses": hypotheses(*by_unit, *either),
            "segments": {"metric": "y", "dimensions": ["side"], "method": "hc3"},
        },
        {
            "hypotheses": hypotheses(*crossed("score-hull", "cr2"), {"metric": "gappy"}, *either),
            "design": {"cluster": "store"},
        },
        {"hypotheses": hypotheses({"bootstrap": True}), "bootstrap": {"resamples": 200, "buckets": 200}},
    ]
    for interval, buckets in product(("score-hull", "percentile"), ({}, {"buckets": 200})):
        for value, qini in (("doubly-robust", "all-units"), ("nominal", "treated-count"), ("hajek", "all-units")):
            plans.append(targeting(value, qini, interval=interval, **buckets))
    shared = {"metrics": METRICS, "bootstrap": {"resamples": 200}}
    done = [studies.computed(studies.plan_of(**shared | it), frame) for it in plans]
    assert {estimate.method for study in done for estimate in study.every(Estimate)} == ESTIMATORS


def test_a_method_outside_the_registry_is_refused():
    with pytest.raises(LookupError, match="with a simulation"):
        registered("jackknife")


def test_the_batterys_adjusted_estimates_are_a_studys():
    design = Design([(30, 70)])
    trial = predictable(design, np.random.default_rng(0), 1, 0.5, [0.7])
    (y,), (x,) = trial.variables
    frame = pd.DataFrame({"arm": np.where(design.treated, "offer", "control"), "y": y, "x": x})
    effects = studies.computed(studies.plan_of(hypotheses=hypotheses({"adjust": "x"}, {"cuped": "x"})), frame).effects
    for recorded, adjustment in ((effects["H0"].main, Lin), (effects["H1"].cuped, Cuped)):
        fit = adjusted(design, trial, adjustment, "score-hull").fit
        assert (recorded.lower, recorded.upper) == pytest.approx(fit[0].limits(0.05))
