"""Clustered, blocked and adjusted errors, against explicit matrices, scipy and statsmodels."""

import numpy as np
import pytest
from scipy import linalg, stats
from statsmodels.regression.linear_model import OLS

from fixtures.estimators import MEAN, estimated
from fixtures.trials import Design, Trial
from readout.analysis.adjustments import UNADJUSTED, Cuped, Lin
from simulations.designs import adjusted


def difference(design, y):
    return estimated(design.sample(y=y), "skew-corrected").fit[0]


def drawn(design, seed=0):
    return np.exp(design.noise(np.random.default_rng(seed), 1))


def cr2_by_matrices(y, x, cluster, contrast):
    """The estimate, CR2 error and Bell and McCaffrey's degrees of freedom, from the full hat matrix."""
    bread = np.linalg.inv(x.T @ x)
    maker = np.eye(len(y)) - x @ bread @ x.T
    scores = []
    for label in np.unique(cluster):
        own = cluster == label
        adjustment = linalg.fractional_matrix_power(maker[np.ix_(own, own)], -0.5).real
        scores.append(contrast @ bread @ x[own].T @ adjustment @ maker[own])
    eigenvalues = np.linalg.eigvalsh(np.inner(scores, scores))
    return contrast @ bread @ x.T @ y, np.linalg.norm(scores @ y), eigenvalues.sum() ** 2 / (eigenvalues**2).sum()


@pytest.mark.parametrize(
    "design",
    [
        Design.of_clusters([1, 3, 9, 20], [2, 2, 5, 7, 11], 0.3),
        Design([(3, 5), (9, 1), (0, 4), (2, 2), (6, 0)], [0] * 5, 0.3),
        Design([(3, 0), (5, 0), (0, 2), (0, 7), (1, 0), (8, 0), (4, 0), (0, 3), (0, 3)], [0] * 4 + [1] * 5, 0.3),
    ],
    ids=["assigned", "errors only", "within blocks"],
)
def test_cr2_agrees_with_explicit_matrices(design):
    y, block = drawn(design), np.array(design.blocks)[design.cell]
    x = np.eye(2 * block.max() + 2)[2 * block + design.treated]
    expected = cr2_by_matrices(y[0], x, design.cell, np.kron(np.bincount(block) / len(block), [-1, 1]))
    fit = difference(design, y)
    assert (fit.estimate, fit.se, fit.df) == pytest.approx(expected)


@pytest.mark.parametrize(
    "design", [Design([(3, 9), (5, 4), (12, 2)]), Design.of_clusters([1, 3, 9], [2, 2, 5, 7], 0.3, blocks=3)]
)
def test_the_closed_forms_are_the_regressions_with_no_covariates(design):
    sample = design.sample(y=drawn(design))
    closed, regressed = (estimated(sample, "welch", MEAN, it).fit[0] for it in (UNADJUSTED, Lin(())))
    assert (regressed.estimate, regressed.se) == pytest.approx((closed.estimate, closed.se))


def test_blocks_agree_with_hc2_on_the_saturated_model():
    design = Design([(3, 9), (5, 4), (12, 2)], shared=0.4)
    y = drawn(design)
    model = OLS(y[0], np.eye(6)[2 * design.cell + design.treated]).fit(cov_type="HC2")
    expected = model.t_test(np.kron(np.bincount(design.cell) / y.size, [-1, 1]))
    fit = difference(design, y)
    assert (fit.estimate, fit.se) == pytest.approx((expected.effect.item(), expected.sd.item()))


def test_pairs_agree_with_the_paired_t_test():
    design = Design([(1, 1)] * 9, shared=0.6)
    y = drawn(design)
    expected = stats.ttest_rel(y[0, ::2], y[0, 1::2]).confidence_interval()
    assert difference(design, y).limits(0.05) == pytest.approx(tuple(expected))


def test_a_block_that_lacks_an_arm_changes_nothing():
    whole, more = Design([(3, 4), (5, 5)]), Design([(3, 4), (5, 5), (6, 0)])
    y = drawn(more)
    first, second = (difference(it, y[:, : len(it.cell)]) for it in (whole, more))
    assert first.limits(0.05) == pytest.approx(second.limits(0.05))


def test_lin_agrees_with_the_interacted_regression_and_ignores_a_copied_covariate():
    design = Design([(25, 40)])
    y, first, second = (drawn(design, seed) for seed in range(3))
    x, treated = np.vstack([first - first.mean(), second - second.mean()]).T, design.treated[:, None]
    expected = OLS(y[0], np.hstack([treated, np.ones((65, 1)), x, x * treated])).fit(cov_type="HC2")
    fit = adjusted(design, Trial((y, first, second, 2 * first - second), 0, 1), Lin, "welch").fit[0]
    assert (fit.estimate, fit.se) == pytest.approx((expected.params[0], expected.bse[0]))


def test_cuped_is_welch_on_the_adjusted_outcome():
    design = Design([(25, 40)])
    x = drawn(design)
    y = x + drawn(design, 1)
    left = (y - stats.linregress(x[0], y[0]).slope * x)[0]
    expected = stats.ttest_ind(left[:25], left[25:], equal_var=False).confidence_interval()
    assert adjusted(design, Trial((y, x), 0, 1), Cuped, "welch").fit[0].limits(0.05) == pytest.approx(tuple(expected))


def test_the_complier_effect_agrees_with_two_stage_least_squares():
    design = Design([(50, 50)])
    y = drawn(design)
    took = 1.0 * (y * drawn(design, 1) > np.where(design.treated, 0.5, 4))
    instruments, x = (np.column_stack([np.ones(100), it]) for it in (design.treated, took[0]))
    solver = np.linalg.solve(instruments.T @ x, instruments.T)
    # With equal arms, HC2 is HC0 times n / (n - 1) in each.
    error = np.linalg.norm(solver[1] * (y[0] - x @ solver @ y[0])) * np.sqrt(50 / 49)
    fit = estimated(design.sample(y=y, took=took), "welch", MEAN.among_compliers("took")).fit[0]
    assert (fit.estimate, fit.se) == pytest.approx((solver[1] @ y[0], error))
