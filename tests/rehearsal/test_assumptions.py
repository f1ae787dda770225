"""Assumptions are simulated as stated, or refused with the reason."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fixtures.rehearsals import plan_with, rehearsing
from readout.errors import ReadoutError
from readout.power.sampling import Bundles
from readout.worlds.population import Population

Y = "rehearsal.columns.y = { mean = 10, sd = 4 }\n"
FUNNEL = """
metrics.y = { kind = "proportion", column = "y" }
metrics.click = { kind = "proportion", column = "click" }
gates.implications = [{ if = { column = "y", is = 1 }, then = { column = "click", is = 1 } }]
rehearsal.columns.click.rate = 0.1
"""
RATIO = (
    'metrics.y = { kind = "ratio", numerator = "y", denominator = "n" }\nrehearsal.columns.n = { mean = 2, sd = 1 }\n'
)
REFUSED = {
    "rehearsal.columns.y.mean = 10": "y = { ..., sd = N }",
    "rehearsal.columns.y.effect = 1": "y = { mean = N, sd = N, effect = N }",
    Y + RATIO: "y = { ..., correlation = { n = N } }",
    Y + 'hypotheses.H1.received = "took it"': '"took it" = { rate = N, effect = N }',
    Y + "rehearsal.columns.why.rate = 0.1": 'found "why"',
    Y + 'metrics.gain = { kind = "mean", column = "y" }\nrehearsal.columns.gain.rate = 0.1': 'name its column, "y"',
    Y + "rehearsal.icc = 0.1": "only with `cluster`",
    Y + 'gates.balance = ["age"]\nrehearsal.columns.age.effect = 1': "fixed before assignment",
    Y + 'design.cluster = "s"\nrehearsal.clusters = 3\nrehearsal.icc = 0': "at least two clusters in each arm",
    Y + 'design.cluster = "s"\nrehearsal.clusters = 3000\nrehearsal.icc = 0': "at most 1,000 clusters",
    Y + 'exclusions = [{ name = "all", when = { column = "y", missing = false } }]': 'the exclusion "all"',
    Y + 'rehearsal.earlier = "nowhere.csv"': "nowhere.csv: expected a data file",
    "rehearsal.columns.y = { mean = 1, sd = 1, effect = 1, lift = 1 }": "either `effect` or `lift`",
    "rehearsal.columns.y = { mean = 1, sd = 1, effect = { ofer = 1 } }": 'Did you mean "offer"?',
    "rehearsal.columns.y = { mean = 1, sd = 1, missing = 0.1 }": "halts this plan",
    "rehearsal.columns.y = { mean = 50, sd = 20, rate = 0.01 }": "zeros included",
    "rehearsal.columns.y = { rate = 0.9, effect = 0.2 }": "a mean of 1.1",
    "rehearsal.columns.y = { mean = 9, sd = 1, effect = 2 }\ncolumns.y.max = 10": "a mean of 11",
    'rehearsal.columns.y = { rate = 0.01, correlation.age = 0.9 }\ngates.balance = ["age"]': "the nearest is",
    FUNNEL + "rehearsal.columns.y.rate = 0.2": "wherever y is 1, click is 1",
    FUNNEL + "rehearsal.columns.y = { rate = 0.08, lift = 0.5 }": "wherever y is 1, click is 1",
}


@pytest.mark.parametrize("lines", REFUSED, ids=REFUSED.values())
def test_an_assumption_that_is_lacking_or_impossible_is_named(lines):
    with pytest.raises(ReadoutError) as refusal:
        rehearsing("rehearsal.units = 1000\n" + lines)
    assert REFUSED[lines] in str(refusal.value)


@pytest.mark.parametrize("name", ["absent.csv", "link.csv"])
def test_the_study_s_own_file_is_refused_as_earlier_data(name, tmp_path):
    pd.DataFrame({"y": range(10)}).to_csv(tmp_path / "absent.csv")
    (tmp_path / "link.csv").hardlink_to(tmp_path / "absent.csv")
    with pytest.raises(ReadoutError, match="stays blind"):
        rehearsing(f'rehearsal.earlier = "{name}"', tmp_path)


def test_an_effect_is_planted_in_a_column_derived_from_earlier_data(tmp_path):
    pd.DataFrame({"status": ["paid", "left", "left", "left"] * 50}).to_csv(tmp_path / "old.csv")
    lines = """
        metrics.y = { kind = "proportion", column = "y" }
        derived.y.when = { column = "status", is = "paid" }
        rehearsal = { earlier = "old.csv", replications = 200, columns.y.lift = 0.2 }
    """
    (found,) = rehearsing(lines, tmp_path).figures.hypotheses
    assert (found.baseline, found.effect) == pytest.approx((0.25, 0.05))


@settings(derandomize=True, max_examples=12, deadline=None, database=None)
@given(
    mean=st.floats(0.5, 1e6),
    spread=st.floats(1.2, 4),
    lift=st.floats(-0.5, 0.5),
    more=st.sampled_from(['shape = "normal"', 'shape = "skewed"', "rate = 0.45"]),
)
def test_a_column_has_its_stated_mean_spread_and_lift(mean, spread, lift, more):
    plan = plan_with(f"rehearsal.columns.y = {{ mean = {mean}, sd = {mean * spread}, lift = {lift}, {more} }}")
    control, offer = (rows["y"] for rows in Population.of(plan, plan.rehearsal, None).arms.values())
    assert (control.mean(), control.std(ddof=0), offer.mean()) == pytest.approx(
        (mean, mean * spread, mean * (1 + lift)), rel=1e-4
    )


@pytest.mark.parametrize("size", [7, 300, 123_456, 10**9])
def test_sums_of_any_size_have_a_sample_s_mean_and_variance(size):
    rng, count = np.random.default_rng(0), 20_000
    values = rng.exponential(1, 100_000) * (rng.random(100_000) < 0.3)
    sums = Bundles(np.column_stack([np.ones(len(values)), values]), 32_000, 0).sums(np.array([size]), count, rng)[:, 0]
    assert (sums[:, 0] == size).all()
    scores = (sums[:, 1] - size * values.mean()) / (np.sqrt(size) * values.std())
    assert abs(scores.mean()) < 4 / np.sqrt(count)
    assert scores.std() == pytest.approx(1, abs=0.035)
