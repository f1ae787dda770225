"""Corrections, boundaries and the gates' tests, against statsmodels, scipy and closed forms."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.oneway import anova_generic

from readout.stats import sequential
from readout.stats.attrition import equal_rates
from readout.stats.balance import joint_balance, joint_balance_by_permutation
from readout.stats.fits import Studentized
from readout.stats.interaction import equal_effects
from readout.stats.multiplicity import CORRECTIONS, holm
from readout.stats.sample_ratio import anytime_sample_ratio, sample_ratio


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.lists(st.floats(0, 1) | st.sampled_from([0.01, 0.05]), min_size=1, max_size=12))
def test_corrections_agree_with_statsmodels(p):
    for ours, theirs in {"holm": "holm", "benjamini-hochberg": "fdr_bh"}.items():
        assert CORRECTIONS[ours](np.array(p)) == pytest.approx(multipletests(p, method=theirs)[1])


def test_an_undefined_p_value_keeps_its_place_in_the_family():
    assert holm(np.array([0.01, np.nan, 0.02])) == pytest.approx([0.03, np.nan, 0.04], nan_ok=True)


# The standard tables of Lan-DeMets boundaries for five equal looks at a two-sided 5%, quoted without a copy at hand.
# The next test checks the same integrals by another route.
@pytest.mark.parametrize(
    ("method", "table"),
    [("obrien-fleming", [4.877, 3.357, 2.680, 2.290, 2.031]), ("pocock", [2.438, 2.427, 2.410, 2.397, 2.386])],
)
def test_boundaries_match_the_standard_tables(method, table):
    assert sequential.boundaries(method, [0.2, 0.4, 0.6, 0.8, 1], 0.05) == pytest.approx(table, abs=6e-4)


@pytest.mark.parametrize("method", ["obrien-fleming", "pocock"])
@pytest.mark.parametrize("shares", [[0.3, 0.55, 1], [0.5, 0.501, 1.2], [0.01, 0.99, 1]])
def test_boundaries_spend_alpha_by_scipys_multivariate_normal(method, shares):
    reach = sequential.boundaries(method, shares, 0.05) * np.sqrt(shares)
    walk = stats.multivariate_normal(cov=np.minimum.outer(shares, shares), abseps=1e-6, seed=0)
    assert walk.cdf(reach, lower_limit=-reach) == pytest.approx(0.95, abs=2e-5)


def test_a_later_look_does_not_move_an_earlier_boundary():
    three = sequential.boundaries("pocock", [0.2, 0.5, 0.51], 0.05)
    assert three[:2] == sequential.boundaries("pocock", [0.2, 0.5], 0.05)


@pytest.mark.parametrize("share", [0.05, 1, 3])
def test_the_anytime_boundary_is_where_the_mixture_likelihood_ratio_reaches_one_over_alpha(share):
    total = sequential.anytime_boundary(share, 0.05) * np.sqrt(share)
    prior = stats.norm(0, np.sqrt(-2 * np.log(0.05) + np.log(1 - 2 * np.log(0.05))))
    ratio, _ = integrate.quad(lambda drift: np.exp(drift * total - drift**2 * share / 2) * prior.pdf(drift), -40, 40)
    assert ratio == pytest.approx(20)


def test_the_sample_ratio_agrees_with_scipy():
    counts, shares = np.array([[480.0, 270, 250]]), np.array([[0.5, 0.25, 0.25]])
    assert sample_ratio(counts, shares) == pytest.approx(tuple(stats.chisquare(counts[0], 1000 * shares[0])))


def test_a_small_sample_ratio_uses_the_binomial_tail():
    _, p = sample_ratio(np.array([[7.0, 13]]), np.array([[0.1, 0.9]]))
    assert p == pytest.approx(2 * stats.binom.sf(6, 20, 0.1))


def test_the_anytime_sample_ratio_is_a_ratio_of_scipys_likelihoods():
    expected = stats.binom.pmf(5_300, 20_000, 0.25) / stats.betabinom.pmf(5_300, 20_000, 250, 750)
    assert anytime_sample_ratio(np.array([[5_300, 14_700]]), np.array([[0.25, 0.75]])) == pytest.approx(expected)


def test_equal_rates_agree_with_scipy():
    lost, n = np.array([50, 80, 45]), np.array([1_000, 1_100, 900])
    assert equal_rates(lost, n) == pytest.approx(stats.chi2_contingency([lost, n - lost]).pvalue)


@pytest.mark.parametrize(
    ("lost", "n", "p"), [([0, 0], [9, 9], 1), ([9, 9], [9, 9], 1), ([1, 0], [100, 9_900], 0.02), ([2, 0], [5, 0], 1)]
)
def test_a_few_lost_units_get_their_exact_chance(lost, n, p):
    assert equal_rates(np.array(lost), np.array(n)) == pytest.approx(p)


def test_joint_balance_is_a_mahalanobis_distance_that_ignores_a_copied_covariate():
    values = np.random.default_rng(0).normal(size=(3, 30))
    gap, more = np.array([0.5, -1.0, 2.0]), np.vstack([np.eye(3), [1, 1, 0]])
    expected = gap @ np.linalg.solve(np.cov(values), gap)
    assert joint_balance(more @ gap, np.cov(more @ values)) == pytest.approx((expected, 3, stats.chi2.sf(expected, 3)))


def test_joint_balance_among_few_clusters_counts_every_assignment():
    means = np.random.default_rng(0).normal(size=(9, 2))
    gaps = np.array([means[list(chosen)].mean(0) - means.mean(0) for chosen in combinations(range(9), 4)])
    distances = np.einsum("ai,ij,aj->a", gaps, np.linalg.inv(np.cov(means.T)), gaps)
    found = joint_balance_by_permutation(means, np.arange(9) < 4, np.zeros(9), 0)
    assert found == pytest.approx(np.mean(distances >= distances[0]))


def levels(estimates, errors, df, skew=0.0):
    return Studentized(*np.broadcast_arrays(*map(np.array, (estimates, errors, df, skew, skew))))


def test_equal_effects_is_welchs_anova_and_leaves_out_a_level_with_no_error():
    effects, errors, df = np.array([1.0, 2.5, 0.2]), np.array([0.5, 0.9, 0.4]), np.array([8.0, 20, 5])
    expected = anova_generic(effects, errors**2 * (df + 1), df + 1, use_var="unequal").pvalue
    assert equal_effects(levels([*effects, np.nan], [*errors, np.nan], [*df, np.nan]))[1:] == pytest.approx(
        (2, expected)
    )


def test_skewed_levels_are_compared_at_the_common_effect_that_suits_them_best():
    effects, errors, skew = np.array([1.0, 4.5, 0.2]), np.array([0.5, 0.9, 0.4]), np.array([-0.1, -0.4, 0.2])
    t = (effects - np.linspace(-1, 6, 200_001)[:, None]) / errors
    expected = ((t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6) ** 2).sum(1).min()
    assert equal_effects(levels(effects, errors, np.inf, skew))[0] == pytest.approx(expected)
