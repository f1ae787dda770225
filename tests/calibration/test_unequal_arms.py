"""The default for means on the e-mail file's spend, resampled into six designs with no true effect."""

import numpy as np
import pandas as pd
import pytest

from fixtures import public_data, studies
from fixtures.estimators import of_moments
from fixtures.outcomes import Outcome, Resampled, TwoArms
from readout.analysis.calibration import calibration

SOUND = [(21_300, 21_300), (180_000, 20_000), (60_000, 4_000), (20_000, 1_000)]
THREE_BUYERS = (10_000, 300)


@pytest.fixture(scope="module")
def spend():
    values = pd.read_csv(public_data.find("hillstrom.csv")).spend.to_numpy()
    return Outcome(Resampled(values[values > 0]), np.mean(values > 0))


def worse_tail(spend, sizes, method=None):
    plan = studies.plan_of()
    cells = TwoArms((spend, spend), sizes).cells(np.random.default_rng(sizes), 20_000)
    lower, upper = of_moments(cells, method or plan.hypotheses["H1"].method).fit.limits(0.05)
    # Only a control without a buyer may go without an interval.
    assert np.isnan(lower + upper).mean() <= (1 - spend.rate) ** sizes[1] + 0.005
    return max(np.mean(lower > 0), np.mean(upper < 0))


def study_of(spend, sizes, seed, **hypothesis):
    y = spend.values(np.random.default_rng([*sizes, seed]), sum(sizes))[0]
    plan = studies.plan_of(
        design={"allocation": {"control": sizes[1], "offer": sizes[0]}},
        hypotheses={"H1": {"metric": "y", "treatment": "offer"} | hypothesis},
    )
    return plan, pd.DataFrame({"arm": np.repeat(["offer", "control"], sizes), "y": y})


@pytest.mark.parametrize("sizes", [*SOUND, THREE_BUYERS, (20_000, 200)], ids=str)
def test_the_default_errs_at_most_3_5_percent_in_each_tail_and_is_not_withheld(spend, sizes):
    assert worse_tail(spend, sizes) <= 0.035
    for seed in range(3):
        assert not calibration(studies.computation(*study_of(spend, sizes, seed)).units).failing("H1")


def test_with_three_buyers_in_the_control_the_skew_correction_errs_more_and_is_withheld(spend):
    assert worse_tail(spend, THREE_BUYERS, "skew-corrected") > 0.035
    for seed in range(3):
        study = study_of(spend, THREE_BUYERS, seed, method="skew-corrected", if_miscalibrated="withhold")
        assert studies.computed(*study).decision["offer"].verdict == "withheld"


def test_plain_welch_fails_on_unequal_arms_and_is_flagged_but_stands(spend):
    assert worse_tail(spend, SOUND[3], "welch") > 0.1
    done = studies.computed(*study_of(spend, SOUND[3], 0, method="welch"))
    assert done.calibration.failing("H1")
    assert done.decision["offer"].verdict != "withheld"
