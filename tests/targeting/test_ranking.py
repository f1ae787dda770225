import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom
from sklearn.metrics import roc_auc_score

from readout.stats.hashing import seeded_hash
from readout.stats.ranking import Reading, Trial, auc, measure
from readout.stats.resampling import Resampling
from readout.stats.samples import InMemory

quick = settings(max_examples=20, derandomize=True, deadline=None, database=None)
scalings = st.sampled_from(["all-units", "treated-count"])


def draw(seed, units=1000, effect=lambda x: x):
    rng = np.random.default_rng(seed)
    x, treated = rng.random(units), rng.random(units) < 0.5
    return x, treated, treated * effect(x) + rng.normal(size=units)


def read(score, treated, outcome, scaling="all-units", order=slice(None), resamples=100, **trial):
    tie_break = seeded_hash(np.arange(len(score)), 1, "ties")
    trial = Trial(treated[order], outcome[order], tie_break[order], **trial)
    return measure({"it": score[order]}, trial, Reading(scaling=scaling), Resampling(resamples, 1))["it"]


def area(score, positive):
    return auc(InMemory({"score": score, "outcome": positive}), "score")


@pytest.mark.parametrize("scaling", ["all-units", "treated-count"])
def test_untied_scores_give_the_textbook_curve_and_area(scaling):
    x, treated, outcome = draw(0, 2000)
    t, y = treated[np.argsort(-x)], outcome[np.argsort(-x)]
    expected = [0.0]
    for size in range(20, 2001, 20):
        uplift = y[:size][t[:size]].mean() - y[:size][~t[:size]].mean()
        expected.append(uplift * (size if scaling == "all-units" else t[:size].sum()) / 2000)
    figures = read(x, treated, outcome, scaling).figures
    assert figures["curve"].point == pytest.approx(expected)
    assert figures["auuc"].point == pytest.approx(np.trapezoid(expected, dx=0.01))
    assert figures["qini"].point == pytest.approx(np.trapezoid(expected, dx=0.01) - expected[-1] / 2)
    assert figures["top"].point == pytest.approx(y[:400][t[:400]].mean() - y[:400][~t[:400]].mean())


@quick
@given(st.integers(0, 1000), st.integers(40, 400), scalings)
def test_a_constant_score_has_a_qini_of_exactly_zero_in_any_row_order(seed, units, scaling):
    _, treated, outcome = draw(seed, units)
    qini = read(np.full(units, 0.3), treated, outcome, scaling, np.argsort(outcome * treated)).figures["qini"]
    assert (qini.point, *qini.limits(0.95)) == (0, 0, 0)


@quick
@given(st.integers(0, 1000), st.integers(2, 9), scalings)
def test_ties_and_rounding_noise_give_the_same_figures_in_any_row_order(seed, levels, scaling):
    x, treated, outcome = draw(seed, 400)
    tied = np.floor(x * levels) / 10
    plain = read(tied, treated, outcome, scaling)
    noisy = read((tied + x) - x, treated, outcome, scaling, np.argsort(outcome))
    for name, figure in plain.figures.items():
        np.testing.assert_array_equal(figure.point, noisy.figures[name].point)
        np.testing.assert_array_equal(figure.draws, noisy.figures[name].draws)


def test_one_huge_score_does_not_make_the_others_ties():
    x, treated, outcome = draw(0)
    stretched = np.where(x == x.max(), 1e30, x)
    assert read(stretched, treated, outcome).figures["qini"].point == read(x, treated, outcome).figures["qini"].point


def test_harm_keeps_its_sign():
    x, treated, outcome = draw(0)
    good, bad = read(x, treated, outcome).figures, read(x, treated, -outcome).figures
    assert bad["curve"].point == pytest.approx(-good["curve"].point)
    assert bad["qini"].point == pytest.approx(-good["qini"].point)


def test_a_huge_mean_costs_no_digits():
    x, treated, outcome = draw(0)
    outcome = np.round(outcome * 64) / 64
    assert read(x, treated, outcome + 2.0**44).figures["qini"].point == read(x, treated, outcome).figures["qini"].point


def test_unequal_chances_do_not_pass_for_an_effect():
    block = np.repeat([0, 1], 500)
    treated = np.concatenate([np.arange(500) < 100, np.arange(500) < 400])
    chance = np.where(treated == (block == 1), 0.8, 0.2)
    figures = read(np.zeros(1000), treated, 10.0 * block + treated, chance=chance).figures
    assert figures["everyone"].point == pytest.approx(1)


def test_intervals_cover_the_closed_form_truth_at_their_level():
    # With an effect of x, uniform on (0, 1), the top fifth gains 0.9 and the curve φ − φ²/2 is 1/12 above its chord.
    covered = {"top": 0, "qini": 0}
    for seed in range(150):
        x, treated, outcome = draw(seed)
        measured = read(x, treated, outcome, resamples=200, true_effect=x)
        for name, truth in {"top": 0.9, "qini": 1 / 12}.items():
            lower, upper = measured.figures[name].limits(0.9)
            covered[name] += lower <= truth <= upper
            assert measured.truth[name] == pytest.approx(truth, abs=0.05)
    fewest, most = binom.interval(0.999, 150, 0.9)
    assert all(fewest <= count <= most for count in covered.values()), covered


@quick
@given(st.integers(0, 1000), st.integers(0, 3))
def test_auc_is_scikit_learns(seed, decimals):
    x, _, outcome = draw(seed, 200)
    assert area(x.round(decimals), outcome > 0)[0] == pytest.approx(roc_auc_score(outcome > 0, x.round(decimals)))


def test_the_error_of_a_useless_auc_is_mann_and_whitneys():
    x, treated, _ = draw(0, 4000)
    ones, zeros = treated.sum(), (~treated).sum()
    assert area(x, treated)[1] == pytest.approx(((ones + zeros + 1) / (12 * ones * zeros)) ** 0.5, rel=0.01)
