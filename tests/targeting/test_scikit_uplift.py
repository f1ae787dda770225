import numpy as np
import pytest

from readout.stats.ranking import Reading, Trial, measure
from readout.stats.resampling import Resampling


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("scaling", "theirs"), [("all-units", "uplift_curve"), ("treated-count", "qini_curve")])
def test_on_a_binary_outcome_with_untied_scores_the_curve_is_scikit_uplifts(scaling, theirs):
    from sklift import metrics

    rng = np.random.default_rng(0)
    score, treated = rng.random(5000), rng.random(5000) < 0.4
    outcome = (rng.random(5000) < 0.2 + 0.3 * treated * score).astype(float)
    trial = Trial(treated, outcome, np.arange(5000))
    ours = measure({"score": score}, trial, Reading(scaling=scaling), Resampling(100, 0))["score"].figures
    _, curve = getattr(metrics, theirs)(outcome, score, treated.astype(int))
    assert ours["curve"].point * 5000 == pytest.approx(curve[::50], abs=1e-8)
    assert ours["top"].point == pytest.approx(metrics.uplift_at_k(outcome, score, treated.astype(int), "overall", 0.2))
