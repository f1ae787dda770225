"""Moments, t-based intervals, proportions and lifts, against scipy, statsmodels, closed forms and a published table."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.stats.proportion import proportion_confint, proportions_ztest

from fixtures import public_data
from fixtures.estimators import RATIO, of_moments
from readout.stats.fits import Proportions, Studentized, p_value, wilson
from readout.stats.lifts import RateLift
from readout.stats.moments import Moments

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)
seeds, sizes = st.integers(0, 2**32), st.integers(3, 60)


def cells_of(treated, control, origin=(0.0,)):
    """Each arm is a vector, or a matrix with a row for each variable."""
    arms = [Moments.of_units(*np.atleast_2d(arm), origin=origin).pooled(0).sums for arm in (treated, control)]
    return Moments(np.array([arms]), np.array(origin))


def skewed(seed, *counts):
    rng = np.random.default_rng(seed)
    return [np.exp(rng.normal(size=count)) for count in counts]


@quick
@given(seeds, sizes)
def test_a_weighted_sums_moments_are_those_of_its_values(seed, n):
    x, y = skewed(seed, n, n)
    found, values = Moments.of_units(x, y).pooled(0).along(np.array([2.0, -0.5])), 2 * x - y / 2
    assert (found.square / n, found.cube / n) == pytest.approx(stats.moment(values, [2, 3]), rel=1e-8, abs=1e-10)


def test_a_huge_mean_costs_no_digits():
    treated, control = np.array([1.0, 2, 4, 8]), np.array([0.0, 1, 1, 3, 5])
    near, far = (of_moments(cells_of(treated + at, control + at, (at,)), "skew-corrected").fit for at in (0.0, 1e14))
    assert far.limits(0.05) == near.limits(0.05)


@quick
@given(seeds, sizes, sizes)
def test_welch_agrees_with_scipy(seed, first, second):
    arms = skewed(seed, first, second)
    fit, expected = of_moments(cells_of(*arms), "skew-corrected").fit.plain(), stats.ttest_ind(*arms, equal_var=False)
    assert (*fit.limits(0.1), fit.df) == pytest.approx((*expected.confidence_interval(0.9), expected.df))
    assert p_value(fit) == pytest.approx(expected.pvalue)
    assert p_value(fit, -1) == pytest.approx(stats.ttest_ind(*arms, equal_var=False, alternative="less").pvalue)


@quick
@given(seeds, sizes, sizes)
def test_the_pooled_skew_has_its_closed_form(seed, first, second):
    arms = skewed(seed, first, second)
    shape = stats.skew(np.concatenate([arm - arm.mean() for arm in arms]))
    expected = shape * (first**-2.0 - second**-2.0) / (1 / first + 1 / second) ** 1.5
    assert of_moments(cells_of(*arms), "skew-corrected").fit.skew == pytest.approx(expected, abs=1e-9)


@quick
@given(seeds, sizes, sizes)
def test_a_corrected_limit_is_the_effect_whose_test_is_on_the_line(seed, first, second):
    treated, control = skewed(seed, first, second)
    for side, limit in zip(
        (1, -1), of_moments(cells_of(treated, control), "skew-corrected").fit.limits(0.05), strict=True
    ):
        assert p_value(of_moments(cells_of(treated - limit, control), "skew-corrected").fit, side) == pytest.approx(
            0.025
        )


@quick
@given(seeds, sizes, sizes)
def test_swapping_the_arms_mirrors_the_corrected_interval(seed, first, second):
    arms = skewed(seed, first, second)
    forward, backward = (of_moments(cells_of(*it), "skew-corrected").fit.limits(0.05) for it in (arms, arms[::-1]))
    assert forward == pytest.approx((-backward[1], -backward[0]))


@pytest.mark.parametrize(("own", "pulled_in_by"), [(0.5, 0.2), (0.1, 0.1), (-0.3, 0.0)])
def test_a_limit_is_pulled_in_only_as_far_as_the_arms_own_shapes_agree(own, pulled_in_by):
    def root(skew, target):
        return optimize.brentq(lambda t: t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6 - target, -50, 50)

    z, fit = stats.norm.isf(0.025), Studentized(*np.array([0, 1, np.inf, 0.2, own]))
    assert fit.limits(0.05) == pytest.approx((-root(pulled_in_by, z), -root(0.2, -z)))


def test_an_exactly_proportional_ratio_has_no_variance_and_no_interval():
    visits = np.array([1.0, 3, 7, 2])
    cells = cells_of([0.3 * visits, visits], [0.1 * visits, visits], (0.0, 0.0))
    fit = of_moments(cells, "skew-corrected", RATIO).fit
    assert (fit.estimate, fit.se) == (pytest.approx(0.2), 0)
    assert np.isnan(fit.limits(0.05)).all()


def test_newcombes_interval_matches_his_table():
    table = pd.read_csv(public_data.find("newcombe_1998.csv"))
    limits = Proportions(table[["x1", "x2"]].to_numpy(), table[["n1", "n2"]].to_numpy()).limits(0.05)
    assert np.column_stack(limits) == pytest.approx(table[["lower", "upper"]].to_numpy(), abs=5e-5)


@quick
@given(st.integers(0, 30), st.integers(1, 49))
def test_wilsons_limits_and_the_pooled_test_agree_with_statsmodels(first, second):
    counts, n = np.array([first, second]), np.array([30, 50])
    assert np.array(wilson(counts, n, 0.05)) == pytest.approx(np.array(proportion_confint(counts, n, method="wilson")))
    assert p_value(Proportions(counts, n)) == pytest.approx(proportions_ztest(counts, n)[1])


@quick
@given(st.integers(0, 30), st.integers(1, 50))
def test_a_rates_lift_ends_where_newcombes_interval_for_that_multiple_meets_zero(first, second):
    counts, n = np.array([first, second]), np.array([30, 50])
    rates, (low, high) = counts / n, proportion_confint(counts, n, method="wilson")
    lower, upper = 1 + np.array(RateLift(Proportions(counts, n)).limits(0.05))
    assert rates[0] - lower * rates[1] == pytest.approx(np.hypot(rates[0] - low[0], lower * (high[1] - rates[1])))
    assert upper * rates[1] - rates[0] == pytest.approx(np.hypot(high[0] - rates[0], upper * (rates[1] - low[1])))


def lift(treated, control, method):
    cells = cells_of(treated, control)
    difference = of_moments(cells, "skew-corrected").fit
    return difference, of_moments(cells, method).lift()[0]


@quick
@given(seeds, st.sampled_from([1, -1]))
def test_fiellers_limits_are_the_roots_of_his_quadratic(seed, sign):
    treated, control = (sign * (arm + 2) for arm in skewed(seed, 30, 30))
    t = stats.t.isf(0.025, stats.ttest_ind(treated, control, equal_var=False).df)
    square, constant = (arm.mean() ** 2 - (t * stats.sem(arm)) ** 2 for arm in (control, treated))
    ratios = np.roots([square, -2 * treated.mean() * control.mean(), constant])
    assert lift(treated, control, "skew-corrected")[1].limits(0.05) == pytest.approx(sorted(sign * (ratios - 1)))


@quick
@given(seeds, sizes, sizes)
def test_the_lift_meets_zero_at_the_differences_own_p_value(seed, first, second):
    treated, control = skewed(seed, first, second)
    difference, found = lift(treated + 51, control + 50, "skew-corrected")
    assert np.abs(found.limits(float(p_value(difference)))).min() < 1e-7 or p_value(difference) == 1


def test_a_baseline_that_may_be_zero_gives_no_lift_interval():
    assert np.isnan(lift(np.array([1.0, 2, 3]), np.array([-1.0, 0.5, 1]), "skew-corrected")[1].limits(0.05)).all()


def test_the_delta_lift_has_the_textbook_error():
    treated, control = skewed(0, 40, 25)
    ratio, found = treated.mean() / control.mean(), lift(treated, control, "welch")[1]
    error = ratio * np.hypot(*(stats.sem(arm) / arm.mean() for arm in (treated, control)))
    assert found.limits(0.05) == pytest.approx(stats.norm.interval(0.95, ratio - 1, error))
