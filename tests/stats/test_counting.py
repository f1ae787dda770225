"""The bootstrap, quantiles and randomization inference, against scipy and closed forms."""

import numpy as np
import pytest
from scipy import stats

from readout.stats import bootstrap
from readout.stats.fits import p_value
from readout.stats.quantiles import Quantiles, Resampled
from readout.stats.randomization import Randomization


@pytest.mark.parametrize(("n", "chance"), [(1, 0.5), (40, 0.001), (50, 1.0), (10**6, 0.3)])
def test_binomial_draws_are_scipys_quantiles(n, chance):
    uniform = np.random.default_rng(0).random(500)
    assert (bootstrap.binomial(n, chance, uniform) == stats.binom.ppf(uniform, n, chance)).all()


def test_resampling_zeros_by_count_has_the_plain_bootstraps_distribution():
    rng = np.random.default_rng(0)
    spend = np.r_[np.exp(rng.normal(size=12)), np.zeros(88)]
    ours = bootstrap.resampled_means(spend[:12, None], 100, 20_000, rng)[:, 0]
    plain = stats.bootstrap((spend,), np.mean, n_resamples=20_000, method="percentile", rng=rng)
    assert stats.ks_2samp(ours, plain.bootstrap_distribution).pvalue > 0.001


@pytest.mark.parametrize("size", [3, 100, 256, 1_003])
def test_every_resample_has_all_its_units_and_each_is_drawn_a_binomial_number_of_times(size):
    """The first, middle and last unit fall in blocks of different sizes."""
    marks = np.column_stack([np.ones(size), np.eye(size)[:, [0, size // 2, -1]]])
    drawn = np.rint(size * bootstrap.resampled_means(marks, size, 20_000, np.random.default_rng(0))).astype(int)
    assert (drawn[:, 0] == size).all()
    expected = np.diff([0, *stats.binom.cdf([0, 1, 2], size, 1 / size), 1]) * len(drawn)
    for times in drawn.T[1:]:
        assert stats.chisquare(np.bincount(np.minimum(times, 3)), expected).pvalue > 0.0001


def test_the_bootstrap_does_not_depend_on_its_chunks_or_on_the_number_of_cores(monkeypatch):
    values = np.arange(1.0, 6_001).reshape(-1, 2) / 7
    whole = bootstrap.resampled_means(values, 4_000, 4_000, np.random.default_rng(0))
    monkeypatch.setattr(bootstrap, "CHUNK", 999)
    monkeypatch.setattr(bootstrap.os, "cpu_count", lambda: 5)
    assert (bootstrap.resampled_means(values, 4_000, 4_000, np.random.default_rng(0)) == whole).all()


@pytest.mark.parametrize("share", [0.05, 0.5, 0.9, 0.99])
def test_an_arms_order_statistics_cover_its_quantile(share):
    """The count below a true quantile is binomial, so each tail's error has a closed form."""
    for n in (*range(8, 400, 7), 1_000, 5_000):
        ranks = np.arange(float(n))
        fit = Quantiles((ranks, ranks), share)
        lower, upper = (end[0] for end in fit.arm_limits(stats.norm.isf(0.025)))
        assert fit.values()[0] == pytest.approx(np.quantile(ranks, share))
        assert np.isnan(lower) or stats.binom.cdf(lower, n, share) <= 0.025 < stats.binom.cdf(lower + 1, n, share)
        assert np.isnan(upper) or stats.binom.sf(upper, n, share) <= 0.025 < stats.binom.sf(upper - 1, n, share)


def test_a_quantiles_p_value_is_where_its_interval_meets_zero():
    rng = np.random.default_rng(0)
    fit = Quantiles((np.sort(rng.normal(0.4, 1, 150)), np.sort(rng.normal(0, 1, 90))), 0.5)
    assert fit.limits(float(p_value(fit)) * 1.001)[0] > 0 >= fit.limits(float(p_value(fit)) * 0.999)[0]


def resampled(pool, n, share, samples, rng):
    return Quantiles((Resampled.of(pool, n, Quantiles.ranks_read(n, share, 0.05), samples, rng),) * 2, share)


def test_too_few_units_beyond_a_quantile_give_no_limit():
    assert np.isnan(Quantiles((np.arange(50.0), np.arange(50.0)), 0.99).limits(0.05)).all()
    assert np.isnan(resampled(np.arange(100.0), 50, 0.99, 5, np.random.default_rng(0)).limits(0.05)).all()


def test_drawing_only_the_order_statistics_is_like_drawing_every_unit():
    rng = np.random.default_rng(0)
    pool = np.sort(np.exp(rng.normal(size=300)))
    whole = Quantiles((np.sort(rng.choice(pool, (5_000, 40))),) * 2, 0.7)
    expected = np.array([whole.values(), *whole.arm_limits(stats.norm.isf(0.025))])[..., 0]
    drawn = resampled(pool, 40, 0.7, 5_000, rng)
    found = np.array([drawn.values(), *drawn.arm_limits(stats.norm.isf(0.025))])[..., 0]
    for ours, theirs in zip([*found, found[2] - found[1]], [*expected, expected[2] - expected[1]], strict=True):
        assert stats.ks_2samp(ours.round(9), theirs.round(9)).pvalue > 0.001


def exact_p(first, second, alternative, kind="independent"):
    def gap(a, b, axis):
        return a.mean(axis) - b.mean(axis)

    options = {"permutation_type": kind, "alternative": alternative, "n_resamples": np.inf}
    return stats.permutation_test((first, second), gap, **options).pvalue


@pytest.mark.parametrize("digits", [0, 6], ids=["tied", "untied"])
def test_the_randomization_test_agrees_with_scipy(digits):
    y, treated = np.random.default_rng(0).normal(0, 2, 12).round(digits), np.arange(12) < 5
    fit = Randomization.of(y, treated, np.zeros(12), 10_000, 0)
    assert fit.tails() == pytest.approx([exact_p(y[:5], y[5:], it) for it in ("less", "greater")])
    lower, _ = fit.limits(0.05)
    assert exact_p(y[:5] - lower + 1e-6, y[5:], "greater") <= 0.025 < exact_p(y[:5] - lower - 1e-6, y[5:], "greater")


def test_randomization_within_pairs_agrees_with_scipy():
    y = np.random.default_rng(0).normal(size=16)
    fit = Randomization.of(y, np.arange(16) < 8, np.arange(16) % 8, 10_000, 0)
    assert p_value(fit) == pytest.approx(exact_p(y[:8], y[8:], "two-sided", "samples"))


def test_too_few_assignments_give_no_interval():
    assert np.isnan(Randomization.of(np.arange(6.0), np.arange(6) < 3, np.zeros(6), 1_000, 0).limits(0.05)).all()
