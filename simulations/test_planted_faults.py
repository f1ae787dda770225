"""Each fault is planted in the code that studies run, and must miss a pass mark. A changed table would not count."""

from dataclasses import replace

import narwhals as nw
import numpy as np
import pytest

from readout.data.split import Split
from readout.stats import multiplicity, score_hull, variance
from readout.stats.moments import Moments
from readout.targeting.value import Evidence
from simulations import battery


def missed(name, method, figure):
    """Stops at the first miss of this kind."""
    return any(it.method == method and it.name == figure and not it.as_expected for it in battery.SIMULATIONS[name](1))


def test_a_pooled_variance_in_place_of_welchs_is_caught(monkeypatch):
    sound = variance.neyman_variance

    def pooled(cells, weights):
        shared = cells.square.sum(-1, keepdims=True) / (cells.n.sum(-1, keepdims=True) - 2)
        return sound(replace(cells, square=shared * (cells.n - 1)), weights)

    monkeypatch.setattr(variance, "neyman_variance", pooled)
    assert missed("means", "welch", "above")


@pytest.mark.parametrize(("name", "method"), [("ratios", "skew-corrected"), ("covariates", "cuped welch")])
def test_a_dropped_covariance_term_is_caught(monkeypatch, name, method):
    sound = Moments._power

    def squares_alone(self, weights, degree):
        """Each product of two variables is taken to be the product of their means."""
        sums, coefficients = sound(self, weights, degree)
        if degree == 2:
            first, second = np.triu_indices(len(self.origin))
            sums = np.where(
                first == second, sums, self.n[..., None] * self.offset[..., first] * self.offset[..., second]
            )
        return sums, coefficients

    monkeypatch.setattr(Moments, "_power", squares_alone)
    assert missed(name, method, "width")


def test_a_hull_that_has_lost_its_slopes_is_caught(monkeypatch):
    monkeypatch.setattr(score_hull, "typical_event", lambda n, square, cube: 0 * square)
    assert missed("means", "score-hull", "below")


def test_a_known_failure_that_gets_worse_is_caught(monkeypatch):
    sound = variance.cr2_variance

    def narrower(*arguments):
        found = sound(*arguments)
        return replace(found, value=found.value / 2)

    monkeypatch.setattr(variance, "cr2_variance", narrower)
    assert any(it.known_to_fail and not it.as_expected for it in battery.SIMULATIONS["blocks_and_clusters"](1))


def test_holm_with_each_row_against_its_own_step_is_caught(monkeypatch):
    def own_step(p):
        return multiplicity._in_rank_order(p, lambda ranked, rank: ranked * rank[::-1])

    monkeypatch.setitem(multiplicity.CORRECTIONS, "holm", own_step)
    assert missed("corrections", "holm", "out of order")


def test_holm_with_each_row_as_its_own_family_is_caught(monkeypatch):
    monkeypatch.setitem(multiplicity.CORRECTIONS, "holm", lambda p: multiplicity.holm(p[..., None])[..., 0])
    assert missed("corrections", "holm", "false alarm")


def test_a_wrong_propensity_is_caught(monkeypatch):
    monkeypatch.setattr(Evidence, "weight", property(lambda self: np.full(len(self.arm), 2.0)))
    assert missed("policy_values", "doubly-robust", "bias")


def test_training_on_the_holdout_is_caught(monkeypatch):
    monkeypatch.setattr(Split, "_training", property(lambda self: self._observed(nw.col("_key") >= 0, None, {})))
    assert missed("learned_policies", "doubly-robust score-hull", "bias")
