"""The second computation's shortcuts for time to event, against statsmodels' own routes and numerical derivatives."""

import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from readout.analysis.crosscheck import survival

HORIZON = 7.0


def drawn(seed):
    """Times with many ties, cut at the horizon; events; arms; and blocks."""
    rng = np.random.default_rng(seed)
    arm, block = rng.integers(2, size=60), rng.integers(3, size=60)
    time = rng.exponential(3 + arm + block).round()
    return np.minimum(time, HORIZON), (rng.random(60) < 0.7) * (time <= HORIZON) * 1.0, arm, block


@pytest.mark.parametrize("seed", range(3))
def test_the_hazard_ratio_and_the_log_rank_test_are_stratified_as_statsmodels_does_it(seed):
    time, event, arm, block = drawn(seed)
    cox, found = (
        PHReg(time, arm[:, None], event, strata=block, ties="efron").fit(),
        survival.hazard_ratio(*drawn(seed), 0.95),
    )
    assert [np.log(found["estimate"]), found["se"]] == pytest.approx([*cox.params, *cox.bse], rel=1e-8)
    assert survival.log_rank(*drawn(seed)) == pytest.approx(survdiff(time, event, arm, strata=block)[0], rel=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_a_pseudo_value_is_the_estimate_plus_n_times_its_slope_in_the_units_weight(seed):
    time, event, arm, _ = drawn(seed)

    def estimates(own, weights):
        curve = SurvfuncRight(time[own], event[own], freq_weights=weights[own])
        steps = np.append(1, curve.surv_prob)
        return np.array([steps @ np.diff(curve.surv_times, prepend=0, append=HORIZON), steps[-1]])

    found = np.transpose(survival.pseudo_values(time, event, arm, HORIZON))
    for values, own, step in zip(found, arm == arm[:, None], 1e-5 * np.eye(60), strict=True):
        more, less = estimates(own, 1 + step), estimates(own, 1 - step)
        assert values == pytest.approx((more + less) / 2 + own.sum() * (more - less) / 2e-5, abs=1e-6)
