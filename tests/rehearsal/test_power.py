"""A rehearsal's figures against statsmodels and closed forms. Each may differ by four of its simulation errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.power import NormalIndPower, TTestIndPower, TTestPower
from statsmodels.stats.proportion import power_proportions_2indep

from fixtures.rehearsals import rehearsing

T, Z = TTestIndPower(), NormalIndPower()


def near(found, expected):
    assert abs(found.value - expected) <= 4 * found.error, (found, expected)


def figures(lines, units, column="mean = 10, sd = 4, effect = 1", **more):
    size = f"rehearsal.units = {units}\n" if units else ""
    return rehearsing(f"{size}rehearsal.columns.y = {{ {column} }}\n{lines}", **more).figures


def first(*arguments, **more):
    return figures(*arguments, **more).hypotheses[0]


@pytest.mark.parametrize(("units", "effect"), [(24, 4), (400, 1), (10**6, 0.02), (10**9, 0.0006)])
def test_a_mean_agrees_with_statsmodels_at_any_size(units, effect, monkeypatch):
    monkeypatch.setattr("readout.power.example_study.MOST_UNITS", 1_000)
    found = first("rehearsal.replications = 10_000", units, f"mean = 10, sd = 4, effect = {effect}")
    solver = T if units < 1_000 else Z
    near(found.power, solver.power(effect / 4, units / 2, 0.05))
    near(found.false_positive, 0.05)
    if units < 1_000:
        near(found.mde, 4 * T.solve_power(nobs1=units / 2, alpha=0.05, power=0.8))
    else:
        near(found.mde, 4 * np.sqrt(4 / units) * stats.norm.ppf([0.975, 0.8]).sum())
    each = T.solve_power(effect / 4, alpha=0.05, power=0.8) if units < 1_000 else 2 * (2.8016 * 4 / effect) ** 2
    assert abs(found.units_needed.value - 2 * each) <= 4 * found.units_needed.error + 1  # units come whole


@pytest.mark.parametrize(("rate", "lift", "units"), [(0.3, 0.2, 1_500), (0.001, 0.3, 300_000)])
def test_a_proportion_agrees_with_statsmodels(rate, lift, units, monkeypatch):
    monkeypatch.setattr("readout.power.example_study.MOST_UNITS", 1_000)
    found = first('metrics.y = { kind = "proportion", column = "y" }', units, f"rate = {rate}, lift = {lift}")

    def power(effect, units):
        return power_proportions_2indep(effect, rate, units / 2).power

    assert found.effect == pytest.approx(rate * lift)
    near(found.power, power(rate * lift, units))
    assert power(found.mde.value, units) == pytest.approx(0.8, abs=0.036)
    assert power(rate * lift, found.units_needed.value) == pytest.approx(0.8, abs=0.036)


@pytest.mark.parametrize(("units", "per_day", "days"), [(400, 30, 14), (420, 0.7, 600), (400, 5_000, 1)])
def test_samples_are_given_in_whole_days_of_enrolment(units, per_day, days):
    found = figures(f"rehearsal.units_per_day = {per_day}\nrehearsal.replications = 200", units)
    assert (found.days, found.follow_up_days) == (days, None)
    needed, in_days = found.hypotheses[0].units_needed.value, found.hypotheses[0].days_needed.value
    assert in_days == round(in_days)
    assert (in_days - 1) * per_day < needed <= in_days * per_day + 1e-9


def test_a_rare_skewed_outcome_errs_at_its_level():
    found = first("rehearsal.replications = 10_000", 90_000, "rate = 0.005, mean = 0.5, sd = 10")
    near(found.false_positive, 0.05)
    assert found.units_needed is None


def test_one_side_where_lower_is_better_with_unequal_arms():
    lines = """
        design.allocation = { control = 3, offer = 1 }
        metrics.y.better = "lower"
        hypotheses.H1.alternative = "better"
    """
    found = first(lines, 400, "mean = 10, sd = 4, effect = -1")
    near(found.power, T.power(0.25, 100, 0.05, ratio=3, alternative="larger"))
    near(found.mde, -4 * T.solve_power(nobs1=100, alpha=0.05, power=0.8, ratio=3, alternative="larger"))
    wrong_way = first(lines, 400)
    assert wrong_way.power.value < 0.005
    assert wrong_way.units_needed is None


@pytest.mark.parametrize(("clusters", "size", "effect"), [(20, 30, 1.5), (50_000, 20, 0.04)])
def test_clusters_have_the_power_of_a_t_test_on_their_means(clusters, size, effect, monkeypatch):
    monkeypatch.setattr("readout.power.example_study.MOST_UNITS", 1_000)
    lines = f'design.cluster = "school"\nrehearsal.clusters = {clusters}\nrehearsal.icc = 0.1'
    found = first(lines, clusters * size, f"mean = 10, sd = 4, effect = {effect}")
    standardized = effect / (4 * np.sqrt(0.1 + 0.9 / size))
    near(found.power, T.power(standardized, clusters / 2, 0.05))
    near(found.false_positive, 0.05)
    assert T.power(standardized, found.units_needed.value / size / 2, 0.05) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(("pairs", "effect"), [(12, 2), (5_000, 0.1)])
def test_pairs_have_the_power_of_a_paired_t_test(pairs, effect):
    lines = 'design.block = "pair"\nrehearsal.block_size = 2\nrehearsal.between_blocks = 0.75'
    found = first(lines, 2 * pairs, f"mean = 10, sd = 4, effect = {effect}")
    near(found.power, TTestPower().power(effect / (4 * np.sqrt(2 * 0.25)), pairs, 0.05))


@pytest.mark.parametrize(("units", "effect"), [(200, 0.9), (5_000, 0.18)])
def test_adjustment_leaves_the_residual_variance(units, effect):
    column = f"mean = 10, sd = 4, effect = {effect}, correlation = {{ before = 0.8 }}"
    found = first('hypotheses.H1.adjust = ["before", "age"]', units, column)
    near(found.power, T.power(effect / (4 * 0.6), units / 2, 0.05))
    near(found.false_positive, 0.05)


def test_a_ratio_has_the_delta_method_s_variance():
    lines = """
        metrics.y = { kind = "ratio", numerator = "y", denominator = "visits" }
        rehearsal.columns.visits = { mean = 5, sd = 1 }
    """
    found = first(lines, 2_000, "mean = 10, sd = 4, effect = 0.3, correlation = { visits = 0.7 }")
    assert found.effect == pytest.approx(0.06)
    near(found.power, Z.power(0.3 / np.sqrt(16 - 2 * 2 * 0.7 * 4 + 4), 1_000, 0.05))


def test_a_median_has_its_asymptotic_variance():
    found = first(
        'metrics.y = { kind = "quantile", column = "y", quantile = 0.5 }', 50_000, "mean = 10, sd = 4, effect = 0.1"
    )
    near(found.power, Z.power(0.1 / (4 * np.sqrt(np.pi / 2)), 25_000, 0.05))
    near(found.false_positive, 0.05)


def test_a_small_study_s_median_has_less_power_than_its_mean_and_keeps_its_level():
    found = first(
        'metrics.y = { kind = "quantile", column = "y", quantile = 0.5 }', 200, "mean = 10, sd = 4, effect = 2"
    )
    assert Z.power(2 / (4 * np.sqrt(np.pi / 2)), 70, 0.05) < found.power.value < T.power(0.5, 100, 0.05)
    assert found.false_positive.value < 0.05


def test_randomization_inference_on_normal_outcomes_is_near_the_t_test():
    found = first('hypotheses.H1.method = "randomization"', 30, "mean = 10, sd = 4, effect = 3.5")
    near(found.power, T.power(3.5 / 4, 15, 0.05))


def test_dropped_outcomes_count_as_a_smaller_sample():
    found = first('metrics.y.missing = "drop"', 800, "mean = 10, sd = 4, effect = 1, missing = 0.5")
    near(found.power, T.power(0.25, 200, 0.05))


def test_a_family_shares_its_error_and_the_decision_follows_its_simultaneous_limits():
    lines = """
        design.allocation = { control = 1, offer = 1, other = 1 }
        hypotheses.H2 = { metric = "y", treatment = "other" }
    """
    found = figures(lines, 900, "mean = 10, sd = 4, effect = { offer = 0.8 }")
    # Two comparisons with one control correlate by a half.
    z, joint = stats.norm.ppf(1 - 0.0125), stats.multivariate_normal(cov=[[1, 0.5], [0.5, 1]], seed=0)
    near(found.families[0].any_false_positive, 1 - joint.cdf([z, z], lower_limit=[-z, -z]))
    ships = next(it for it in found.decisions if (it.verdict, it.treatment) == ("ship", "offer"))
    near(ships.assumed, T.power(0.2, 300, 0.025))


@pytest.mark.parametrize("effect", [0.45, 3])
def test_holm_leaves_a_hypothesis_the_level_that_its_family_does_not_free(effect):
    """Two others are always rejected and two almost never, so it is tested at a third of the level."""
    lines = 'decision.metric = "y"\n' + "".join(
        f'metrics.{name} = {{ kind = "mean", column = "{name}" }}\n'
        f'hypotheses.{name} = {{ metric = "{name}", treatment = "offer" }}\n'
        f"rehearsal.columns.{name} = {{ mean = 10, sd = 1, effect = {size} }}\n"
        for name, size in {"a": 0, "b": 5, "c": 0, "d": 5}.items()
    )
    found = first(lines, 1_000, f"mean = 10, sd = 4, effect = {effect}")
    near(found.power, Z.power(effect / 4, 500, 0.05 / 3))
    near(found.mde, 4 * T.solve_power(nobs1=500, alpha=0.05 / 3, power=0.8))
    each = T.solve_power(effect / 4, alpha=0.05 / 3, power=0.8)
    assert abs(found.units_needed.value - 2 * each) <= 4 * found.units_needed.error + 1


def test_sample_sizes_hold_in_a_large_family_whose_power_rises_steeply():
    """Each rejection frees level for the next. The expected power is Holm's steps on normal scores."""
    effects = np.linspace(0.5, 1.1, 30)
    lines = 'decision.metric = "y"\n' + "".join(
        f'metrics.m{at} = {{ kind = "mean", column = "m{at}" }}\n'
        f'hypotheses.m{at} = {{ metric = "m{at}", treatment = "offer" }}\n'
        f"rehearsal.columns.m{at} = {{ mean = 10, sd = 8, effect = {effects[at]} }}\n"
        for at in range(1, 30)
    )
    found = figures(lines, 8_000, "mean = 10, sd = 8, effect = 0.5").hypotheses
    noise, bars = np.random.default_rng(0).normal(size=(10_000, 30)), stats.norm.isf(0.025 / np.arange(30, 0, -1))
    for at, it in enumerate(found):
        z = np.abs(noise + effects * np.sqrt(it.units_needed.value) / 16)
        descending = -np.sort(-z)
        rejected = np.cumprod(descending > bars, 1).sum(1)
        assert ((z > z[:, [at]]).sum(1) < rejected).mean() == pytest.approx(0.8, abs=0.036)


def test_the_best_arm_is_the_one_that_nets_most_and_a_harmful_one_is_passed_over():
    lines = """
        design.allocation = { control = 1, offer = 1, dear = 1, slow = 1, twin = 1 }
        decision.cost = { offer = 1, dear = 4, slow = 1, twin = 1 }
        metrics.wait = { kind = "mean", column = "wait", better = "lower" }
        hypotheses.H2 = { metric = "y", treatment = "dear" }
        hypotheses.H3 = { metric = "y", treatment = "slow" }
        hypotheses.H4 = { metric = "y", treatment = "twin" }
        hypotheses.safe = { metric = "wait", treatment = "slow", harm_margin = 0.1 }
        rehearsal.columns.wait = { mean = 3, sd = 1, effect = { slow = 1 } }
    """
    found = figures(lines, 5_000, "mean = 10, sd = 4, effect = { offer = 4, dear = 5, slow = 9, twin = 4 }")
    chances = {(it.verdict, it.treatment): it.assumed for it in found.decisions if it.assumed.value}
    assert set(chances) == {("send", "offer"), ("send", "twin")}
    near(chances["send", "twin"], 0.5)


def test_guardrails_alone_decide_where_nothing_else_is_tested():
    found = figures('hypotheses.H1.harm_margin = 1\nmetrics.y.better = "higher"', 400, "mean = 10, sd = 4")
    ships = next(it.assumed for it in found.decisions if it.verdict == "ship")
    near(ships, T.power(0.25, 200, 0.025, alternative="larger"))


def test_a_cost_splits_the_decision_three_ways():
    found = {it.verdict: it.assumed for it in figures("decision.cost = 0.7", 4_000).decisions}
    gain = 0.3 / (4 * np.sqrt(4 / 4_000))
    near(found["send"], stats.norm.cdf(gain - 1.96))
    near(found["promising"], stats.norm.cdf(gain) - stats.norm.cdf(gain - 1.96))
    near(found["do not send"], stats.norm.cdf(-gain))


def test_shipping_needs_both_the_gain_and_the_guardrail():
    lines = """
        metrics.wait = { kind = "mean", column = "wait", better = "lower" }
        hypotheses.safe = { metric = "wait", treatment = "offer", harm_margin = 0.25 }
        rehearsal.columns.wait = { mean = 3, sd = 1, effect = 0.05 }
    """
    found = figures(lines, 600)
    gain, safe = T.power(0.25, 300, 0.025, alternative="larger"), T.power(0.2, 300, 0.025, alternative="larger")
    near(found.hypotheses[1].power, safe)
    near(found.hypotheses[1].mde, 0.05 + T.solve_power(nobs1=300, alpha=0.05, power=0.8))
    near(next(it.assumed for it in found.decisions if it.verdict == "ship"), gain * safe)


def test_looks_stop_as_the_published_boundaries_say():
    """Lan and DeMets' O'Brien-Fleming boundaries for two equal looks at 5% are 2.963 and 1.969."""
    found = figures("looks = { units = 4_000, at = [0.5, 1] }", None, "mean = 10, sd = 4, effect = 0.35")
    drift = 0.35 / (4 * np.sqrt(4 / 4_000)) * np.sqrt([0.5, 1])
    joint = stats.multivariate_normal(drift, [[1, 0.5**0.5], [0.5**0.5, 1]], seed=0)
    near(found.hypotheses[0].power, 1 - joint.cdf([2.963, 1.969], lower_limit=[-2.963, -1.969]))
    near(found.hypotheses[0].false_positive, 0.05)
    near(found.stops[0].assumed, stats.norm.cdf(drift[0] - 2.963))


def test_the_complier_effect_that_can_be_detected_grows_as_uptake_falls():
    found = first('hypotheses.H1.received = "took"\nrehearsal.columns.took = { rate = 0.1, effect = 0.4 }', 2_000)
    near(found.mde_among_compliers, 4 * T.solve_power(nobs1=1_000, alpha=0.05, power=0.8) / 0.4)


def test_the_holdout_detects_what_its_share_of_the_units_can():
    whole, top = figures('targeting = { metric = "y", features = ["age"] }', 4_000).holdout
    near(whole.power, T.power(0.25, 600, 0.05))
    near(top.mde, 4 * T.solve_power(nobs1=120, alpha=0.05, power=0.8))


def test_an_interval_that_cannot_hold_its_level_is_withheld_from_every_decision():
    lines = 'defaults = "0.1"\ndesign.allocation = { control = 3, offer = 100 }'
    found = figures(lines, 10_300, "rate = 0.009, mean = 1, sd = 15, lift = 0.5")
    assert found.hypotheses[0].withheld
    assert [it.verdict for it in found.decisions] == ["withheld"]


@pytest.fixture
def schools(tmp_path):
    rng = np.random.default_rng(5)
    school = np.repeat(np.arange(200), 10)
    rows = pd.DataFrame({"school": school, "y": rng.normal(10, 2, 200)[school] + rng.normal(0, 3, 2_000)})
    rows.to_csv(tmp_path / "last_year.csv", index=False)
    return rows


@pytest.mark.parametrize("design", ["", "cluster", "block"])
def test_earlier_data_brings_its_own_spread_clusters_and_blocks(design, schools, tmp_path):
    by_school = schools.groupby("school")["y"]
    sd, each = {
        "": (schools["y"].std(), 1_000),
        "cluster": (by_school.mean().std(), 100),
        "block": (np.sqrt(by_school.var().mean()), 1_000),
    }[design]
    effect = 2.4 * sd * np.sqrt(2 / each)
    lines = 'rehearsal.earlier = "last_year.csv"\n' + (f'design.{design} = "school"' if design else "")
    found = figures(lines, None, f"effect = {effect}", folder=tmp_path)
    assert (found.source, found.units) == ("earlier data", 2_000)
    near(found.hypotheses[0].power, T.power(effect / sd, each, 0.05))
    near(found.hypotheses[0].false_positive, 0.05)
