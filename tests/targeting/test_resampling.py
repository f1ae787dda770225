import tracemalloc

import numpy as np
import pytest

from readout.stats import resampling
from readout.stats.resampling import Replicates, Resampling, Tally, resample

RNG = np.random.default_rng(0)
SAMPLES = {"distinct": RNG.normal(size=1001), "grouped": (RNG.random(1001) < 0.2) * 1.0}
every_path = pytest.mark.parametrize(
    ("scheme", "sample"), [(scheme, sample) for scheme in ("poisson", "multinomial") for sample in SAMPLES]
)


def mean_of(values, how):
    cell = np.zeros(len(values), dtype=np.int64)
    tallies = {"n": Tally(cell, 1, np.ones(len(values))), "y": Tally(cell, 1, values)}
    return resample(tallies, lambda sums: {"n": sums["n"][:, 0], "mean": (sums["y"] / sums["n"])[:, 0]}, how)


@every_path
def test_the_spread_of_a_mean_is_the_closed_form_standard_error(scheme, sample):
    values = SAMPLES[sample]
    drawn = mean_of(values, Resampling(4000, 1, scheme))
    assert drawn["mean"].point == pytest.approx(values.mean())
    # The relative error of a standard deviation over 4,000 draws is 1.1%; four of those are allowed.
    assert drawn["mean"].draws.std() == pytest.approx(values.std() / 1001**0.5, rel=0.045)
    assert drawn["n"].draws.std() == pytest.approx(1001**0.5 if scheme == "poisson" else 0, rel=0.045)
    assert drawn["n"].draws.mean() == pytest.approx(1001, abs=2)


@every_path
def test_draws_do_not_depend_on_chunk_size_or_row_order(scheme, sample, monkeypatch):
    whole = mean_of(SAMPLES[sample], Resampling(101, 1, scheme))["mean"]
    monkeypatch.setattr(resampling, "CHUNK_NUMBERS", 7)
    pieces = mean_of(SAMPLES[sample][::-1], Resampling(101, 1, scheme))["mean"]
    assert (whole.point, whole.draws.tolist()) == (pieces.point, pieces.draws.tolist())


def test_copies_within_a_cluster_add_no_precision():
    values = SAMPLES["distinct"]
    drawn = mean_of(np.repeat(values, 9), Resampling(4000, 1, cluster=np.repeat(np.arange(1001), 9)))
    assert drawn["mean"].draws.std() == pytest.approx(values.std() / 1001**0.5, rel=0.045)


def test_limits_are_numpys_percentiles_of_the_defined_draws():
    draws = np.random.default_rng(0).normal(size=(200, 3))
    draws[:10, 1] = draws[:100, 2] = np.nan
    limits = np.array(Replicates(np.zeros(3), draws).limits(0.9))
    assert limits[:, :2] == pytest.approx(np.nanpercentile(draws[:, :2], [5, 95], axis=0))
    assert np.isnan(limits[:, 2]).all()


def test_memory_stays_far_below_units_times_resamples():
    values = np.random.default_rng(0).normal(size=10_000)
    tracemalloc.start()
    mean_of(values, Resampling(5000, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 5000 * 8 / 10
