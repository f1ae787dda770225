"""Power for subgroups, interactions, contrasts, lifts, indices and times to an event, against outside figures."""

import numpy as np
import pytest
from scipy import integrate, stats

from fixtures import offers
from fixtures.rehearsals import outcomes, rehearsing
from readout.errors import PlanError

REACH = stats.norm.ppf([0.975, 0.8]).sum()
Y = "rehearsal.columns.y = { mean = 10, sd = 4, effect = 1 }\n"
NORTH = 'hypotheses.H1.where = { column = "region", is = "north" }\n'
REGIONS = "rehearsal.columns.region = { shares = { north = 1, south = 3 } }\n"
CHURN = 'metrics.y = { kind = "time-to-event", time = "days", event = "left", horizon = 100 }\n'
STORES = 'design.cluster = "store"\nrehearsal.icc = 0.05\n'
FOUR_ARMS = "design.allocation = { control = 1, offer = 1, reminder = 1, both = 1 }\n"


def normal_power(effect, se):
    return stats.norm.cdf(abs(effect) / se - 1.96) + stats.norm.cdf(-abs(effect) / se - 1.96)


def near(found, expected, slack=0):
    """Within four of its simulation errors."""
    assert abs(found.value - expected) <= 4 * found.error + slack, (found, expected)


def agrees(found, units, effect, se):
    """With the normal approximation, for an estimate of this standard error."""
    assert found.effect == pytest.approx(effect, rel=0.01)
    near(found.power, normal_power(effect, se))
    near(found.false_positive, 0.05)
    near(found.mde, REACH * se)
    near(found.units_needed, units * (REACH * se / effect) ** 2)


def first(units, lines):
    return rehearsing(f"rehearsal.units = {units}\n{lines}").figures.hypotheses[0]


def test_a_subgroup_has_its_own_size_and_effect():
    y = "rehearsal.columns.y = { mean = 10, sd = 4, effect = 0.2, interaction = { region = { north = 0.6 } } }\n"
    both = 'hypotheses.H2 = { metric = "y", treatment = "offer", family = "none" }\n'
    rehearsal = rehearsing("rehearsal.units = 2_400\n" + y + NORTH + REGIONS + both).figures
    agrees(rehearsal.hypotheses[0], 2_400, 0.8, 4 * np.sqrt(4 / 600))
    assert rehearsal.hypotheses[1].effect == pytest.approx(0.2 + 0.6 / 4)
    assert "y: its effect changes by 0.6 where region is north." in rehearsal.assumptions


def test_a_subgroup_of_blocks_has_their_weight():
    blocks = 'design.block = "region"\nrehearsal.blocks = { north = 1, south = 3 }\n'
    agrees(first(1_600, Y + NORTH + blocks), 1_600, 1, 4 * np.sqrt(4 / 400))


def test_a_subgroup_within_clusters_has_the_design_effect_of_its_own_size():
    found = first(6_000, Y.replace("= 1 ", "= 0.7 ") + NORTH + REGIONS + STORES + "rehearsal.clusters = 100")
    # Kish's, at the size-weighted mean of a binomial number of 60.
    se = 4 * np.sqrt(4 / 1_500 * (1 + (15 + 0.75 - 1) * 0.05))
    near(found.power, stats.nct.sf(stats.t.ppf(0.975, 98), 98, 0.7 / se))


@pytest.mark.parametrize("adjust", ["[]", '["x"]'], ids=["plain", "adjusted"])
def test_a_subgroup_that_splits_pairs_keeps_only_the_whole_ones(adjust, monkeypatch):
    monkeypatch.setattr("readout.power.sample_size.MOST_STEPS", 0)
    pairs = f'design.block = "pair"\nrehearsal.block_size = 2\nhypotheses.H1.adjust = {adjust}\n'
    near(first(8_000, Y + NORTH + REGIONS + pairs).power, normal_power(1, 4 * np.sqrt(2 / (4_000 / 16))))


@pytest.mark.parametrize("adjustment", ["lin", "additive"])
def test_an_interaction_is_the_higher_level_less_the_lower(adjustment):
    y = "rehearsal.columns.y = { mean = 10, sd = 4, effect = 1, interaction = { region = { south = 0.7 } } }\n"
    asked = f'hypotheses.H1.interaction = "region"\nhypotheses.H1.adjustment = "{adjustment}"\n'
    agrees(first(4_000, y + REGIONS + asked), 4_000, 0.7, 4 * np.sqrt(4 / 1_000 + 4 / 3_000))


@pytest.mark.parametrize(("units", "slope"), [(400, 0.5), (10_000, 0.1)], ids=["on rows", "on sums"])
def test_a_slope_has_the_power_of_a_product_term(units, slope):
    lines = f"""hypotheses.H1.interaction = "x"
    rehearsal.columns.x = {{ mean = 5, sd = 2 }}
    rehearsal.columns.y = {{ mean = 10, sd = 5, effect = 0, interaction.x = {slope}, correlation.x = 0.6 }}"""
    agrees(first(units, lines), units, slope, 4 / 2 * np.sqrt(4 / units))


def test_factors_have_their_power_and_are_recommended_together():
    lines = """rehearsal.units = 1_200
    rehearsal.columns.y = { mean = 10, sd = 4, effect = { offer = 0.4, reminder = 0.2, both = 1.2 } }
    decision.bounds = "each"
    hypotheses.H1.contrast = { offer = 0.5, both = 0.5, reminder = -0.5, control = -0.5 }
    hypotheses.H1.family = "none"
    hypotheses.H2.contrast = { reminder = 0.5, both = 0.5, offer = -0.5, control = -0.5 }
    hypotheses.H2.metric = "y"
    hypotheses.H2.treatment = "reminder"
    hypotheses.H2.family = "none"
    hypotheses.H3 = { metric = "y", contrast = { both = 1, offer = -1, reminder = -1, control = 1 } }"""
    rehearsal, se = rehearsing(FOUR_ARMS + lines).figures, 4 * np.sqrt(4 / 1_200)
    agrees(rehearsal.hypotheses[0], 1_200, 0.7, se)
    agrees(rehearsal.hypotheses[2], 1_200, 0.6, 2 * se)
    (together,) = (it for it in rehearsal.decisions if it.treatment == "offer and reminder")
    near(together.assumed, normal_power(0.7, se) * normal_power(0.5, se))


def test_the_relative_scale_gives_lifts_and_margins_as_shares():
    lines = """rehearsal.units = 2_000
    rehearsal.columns.y = { mean = 10, sd = 4, lift = 0.05 }
    rehearsal.columns.z = { mean = 200, sd = 40, lift = -0.01 }
    metrics.z = { kind = "mean", column = "z", better = "higher" }
    hypotheses.H1.scale = "relative"
    hypotheses.H2 = { metric = "z", treatment = "offer", scale = "relative", harm_margin = 0.03 }"""
    lift, guardrail = rehearsing(lines).figures.hypotheses
    agrees(lift, 2_000, 0.05, 0.4 * np.sqrt((1 + 1.05**2) / 1_000))
    # Fieller: the test of treatment − 0.97 × control.
    se = 0.2 * np.sqrt((0.99**2 + 0.97**2) / 1_000)
    assert guardrail.effect == pytest.approx(-0.01)
    near(guardrail.power, normal_power(0.02, se))
    near(guardrail.mde, 0.01 + REACH * se)
    near(guardrail.units_needed, 2_000 * (REACH * se / 0.02) ** 2)


def test_an_index_has_the_variance_of_its_correlated_parts():
    lines = """metrics.y = { kind = "index", columns = ["a", "b"], reverse = ["b"] }
    rehearsal.columns.a = { mean = 10, sd = 4, effect = 0.8, correlation.b = -0.5 }
    rehearsal.columns.b = { mean = 50, sd = 10, effect = -1 }"""
    agrees(first(800, lines), 800, 0.15, np.sqrt(0.75 * 4 / 800))


def restricted_mean(hazard, loss):
    """To 100, with the variance of its Kaplan-Meier estimate times n (Royston and Parmar 2013)."""

    def area(start):
        return (np.exp(-hazard * start) - np.exp(-hazard * 100)) / hazard

    return area(0), integrate.quad(lambda t: area(t) ** 2 * hazard * np.exp((hazard + loss) * t), 0, 100)[0]


@pytest.mark.parametrize("censored", [0, 0.7])
def test_a_time_to_an_event_has_the_power_of_its_restricted_mean(censored):
    found = first(900, CHURN + f"rehearsal.columns.left = {{ rate = 0.5, hazard_ratio = 0.75, censored = {censored} }}")
    hazard, loss = np.log(2) / 100, -np.log1p(-censored) / 100

    def effect_and_se(ratio):
        (treated, one), (control, other) = (restricted_mean(it * hazard, loss) for it in (ratio, 1))
        return treated - control, np.sqrt((one + other) / 450)

    effect, se = effect_and_se(0.75)
    assert found.effect == pytest.approx(effect, rel=0.005)
    near(found.power, normal_power(effect, se))
    near(found.false_positive, 0.05)
    near(found.units_needed, 900 * (REACH * se / effect) ** 2)
    detectable = (it for it in map(effect_and_se, np.arange(0.9, 0.4, -0.001)) if it[0] > REACH * it[1])
    near(found.mde, next(detectable)[0])


def test_a_hazard_ratio_is_planted_in_an_earlier_file_and_found_by_cox(tmp_path):
    rng = np.random.default_rng(0)
    due, lost = 120 * rng.weibull(2, 5_000), rng.uniform(0, 300, 5_000)
    rows = np.column_stack([np.minimum(due, lost), due <= lost])
    np.savetxt(tmp_path / "earlier.csv", rows, delimiter=",", header="days,left", comments="", fmt="%.2f")
    lines = 'rehearsal = { earlier = "earlier.csv", units = 20_000, columns.left.hazard_ratio = 0.6 }'
    found = rehearsing(CHURN + lines, tmp_path).runner.result("effects")["H1"].hazard_ratio
    assert abs(np.log(found.estimate / 0.6)) < 4 * found.se


def test_randomization_of_few_unequal_clusters_agrees_with_a_plain_simulation(monkeypatch):
    monkeypatch.setattr("readout.power.sample_size.MOST_STEPS", 0)
    lines = """hypotheses.H1.method = "randomization"
    rehearsal.clusters = 8
    rehearsal.cluster_size_cv = 0.5
    rehearsal.replications = 600"""
    found = first(400, Y.replace("= 1 ", "= 2.2 ") + STORES + lines)
    rng, assignments = np.random.default_rng(0), np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    assignments = assignments[assignments.sum(1) == 4].astype(float)
    sizes = 50 * rng.lognormal(-np.log(1.25) / 2, np.sqrt(np.log(1.25)), (20_000, 8))
    totals = sizes * (rng.normal(0, 4 * np.sqrt(0.05 + 0.95 / sizes)) + 2.2 * assignments[0])
    treated, others = (totals @ it.T / (sizes @ it.T) for it in (assignments, 1 - assignments))
    # Of 70 assignments, only the most extreme has a tail under 2.5%.
    near(found.power, np.mean((treated - others).argmax(1) == 0))


def test_a_test_of_an_interaction_that_nobody_stated_finds_none_and_recommends_nothing(monkeypatch):
    monkeypatch.setattr("readout.power.example_study.MOST_UNITS", 1_000)
    lines = 'hypotheses.H1.interaction = "region"\nrehearsal.columns.y = { rate = 0.3, lift = 0.5 }\n'
    rehearsal = rehearsing(lines + REGIONS + "rehearsal.units = 100_000_000").figures
    assert rehearsal.hypotheses[0].effect == 0
    near(rehearsal.hypotheses[0].power, 0.05)
    assert [(it.verdict, it.assumed.value) for it in rehearsal.decisions] == [("no recommendation", 1)]


def test_an_interaction_that_decides_gets_its_power_and_no_chances_of_a_decision(project):
    stated = """interaction = "member"
[decision]
rule = "interaction"
[rehearsal]
units = 400
replications = 200
columns.spend = { mean = 20, sd = 5, effect = 1, interaction = { member = 1 } }
columns.member.rate = 0.4
"""
    project.write("plan.toml", offers.PLAN + stated)
    assert "The decision's chances are not given" in project.pytest("--rehearse").passed()


def test_what_has_no_true_figure_is_left_out_or_refused_if_it_decides():
    lines = Y + REGIONS + STORES + "rehearsal.units = 800\nrehearsal.clusters = 40\nrehearsal.replications = 200\n"
    lines += 'hypotheses.H2 = { metric = "y", treatment = "offer", interaction = "region" }\n'
    rehearsal = rehearsing(lines).figures
    assert ([it.hypothesis for it in rehearsal.hypotheses], rehearsal.families) == (["H1"], [])
    assert any(it.startswith("H2 has no figures: its power turns on how the column") for it in rehearsal.notes)
    with pytest.raises(PlanError, match="H2 cannot be rehearsed, and the decision rests on it"):
        _ = rehearsing(lines + 'decision.rule = "interaction"').figures


def test_a_time_from_a_log_of_events_runs_through_the_whole_plan():
    lines = """data.assigned_at = "joined"
    events.orders = { path = "orders.csv", time = "at", columns.days = { take = "days-to-first", days = 100 }, \
columns.left = { take = "any", days = 100 } }
    rehearsal = { units = 4_000, columns.left = { rate = 0.5, hazard_ratio = 2 } }"""
    runner = rehearsing(CHURN + lines).runner
    assert [it for it in outcomes(runner).values() if it.status in ("broken", "blocked")] == []
    found = runner.result("effects")["H1"].hazard_ratio
    assert abs(np.log(found.estimate / 2)) < 4 * found.se


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (CHURN, "left = { rate = N, hazard_ratio = N }"),
        (Y + NORTH, "region = { shares = { north = N, other = N } }"),
        (Y + 'hypotheses.H1.interaction = "x"', "x = { mean = N, sd = N }"),
        (CHURN + "rehearsal.columns.left = { rate = 0.2, lift = 0.1 }", "its effect is a `hazard_ratio`"),
        (CHURN + "rehearsal.columns.days = { mean = 9, sd = 2 }", 'Give `rate` and `hazard_ratio` for "left"'),
        (Y.replace("effect", "hazard_ratio"), "only for the `event` of a time-to-event metric"),
        (Y.replace("1 }", "1, interaction.y = 1 }"), "fixed before assignment"),
        (Y.replace("1 }", "1, interaction.region.nord = 1 }") + NORTH + REGIONS, 'found "nord"'),
        (Y + NORTH + REGIONS.replace("} }", "}, rate = 0.5 }"), "`shares` alone"),
    ],
)
def test_a_plan_is_told_what_to_state(lines, message):
    with pytest.raises(PlanError) as caught:
        rehearsing(f"rehearsal.units = 400\n{lines}")
    assert message in str(caught.value)
