"""Subgroups, interactions, factorial contrasts, lifts and indices: against statsmodels, and in the decision."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.proportion import confint_proportions_2indep

from fixtures import designs, offers
from readout import ReadoutError, commitments

ROWS = designs.trial(1_200)
FOUR = designs.factorial(ROWS, np.random.default_rng(1))
ARMS = "design.allocation = { control = 1, offer = 1, reminder = 1, both = 1 }\n"
FACTORS = """
[hypotheses]
H1 = { treatment = "offer", contrast = { offer = 0.5, both = 0.5, reminder = -0.5, control = -0.5 } }
H2.metric = "revenue"
H2.treatment = "reminder"
H2.contrast = { reminder = 0.5, both = 0.5, offer = -0.5, control = -0.5 }
"""
NORTH = 'where = { column = "region", is = "north" }'


def h1(*lines):
    return "".join(f"hypotheses.H1.{line}\n" for line in lines)


def coefficient(formula, rows, term):
    fit = smf.ols(
        formula, rows.assign(z=1 * rows.group.isin(["offer", "both"]), r=1 * rows.group.isin(["reminder", "both"]))
    )
    fit = fit.fit(cov_type="HC2")
    return pytest.approx((fit.params[term], fit.bse[term]), rel=1e-8)


@pytest.mark.parametrize(
    ("tables", "formula", "term"),
    [
        (h1('interaction = "member"'), "spend ~ z * member", "z:member"),
        (h1('interaction = "history"'), "spend ~ z * history", "z:history"),
        (h1('interaction = "history"', 'adjust = ["history", "region"]'), "spend ~ z * history + region", "z:history"),
        (
            h1('interaction = "area"', 'adjustment = "additive"') + 'design.block = "store"',
            "spend ~ z + z:area + C(store)",
            "z:area",
        ),
    ],
)
def test_an_interaction_is_statsmodels_product_term(run, tables, formula, term):
    found = run(ROWS, tables)["H1"]
    assert (found.estimate, found.se) == coefficient(formula, ROWS, term)


@pytest.mark.parametrize(
    ("more", "formula"),
    [
        ("", ""),
        (h1('adjustment = "additive"', 'adjust = "history"') + 'design.block = "store"', " + history + C(store)"),
    ],
)
def test_a_factorial_interaction_is_statsmodels_product_term(run, more, formula):
    tables = "hypotheses.H1.treatment = 'both'\n" + h1(
        "contrast = { both = 1, offer = -1, reminder = -1, control = 1 }"
    )
    study = run(FOUR, ARMS + tables + more)
    assert (study["H1"].estimate, study["H1"].se) == coefficient("spend ~ z * r" + formula, FOUR, "z:r")
    assert study.decision.recommendation.verdict == "no recommendation"


def test_an_interaction_with_the_blocks_own_column_is_the_difference_between_its_subgroups(run):
    within = "".join(
        f'hypotheses.A{area} = {{ metric = "revenue", treatment = "offer", '
        f'where = {{ column = "area", is = {area} }} }}\n'
        for area in (0, 1)
    )
    study = run(ROWS, h1('interaction = "area"') + 'design.block = "store"\n' + within)
    assert study["H1"].estimate == pytest.approx(study["A1"].estimate - study["A0"].estimate)
    assert (study["H1.higher_level"].se, study["H1.lower_level"].se) == pytest.approx((study["A1"].se, study["A0"].se))


def test_text_levels_are_ordered_as_the_plan_lists_them(run):
    rows, tables = ROWS.assign(tier=np.where(ROWS.member, "high", "low")), h1('interaction = "tier"')
    by_number = run(ROWS, h1('interaction = "member"'))["H1"]
    assert run(rows, tables)["H1"].estimate == pytest.approx(-by_number.estimate)
    listed = run(rows, tables + 'columns.tier.levels = ["low", "high"]')["H1"]
    assert listed.estimate == pytest.approx(by_number.estimate)
    assert listed.estimand.population == "units whose tier is high, less that among those whose tier is low"


def test_a_subgroup_is_the_study_of_its_rows_alone_and_decides_for_them_alone(run):
    shared = h1('adjust = "history"', "bootstrap = true") + 'design.block = "area"\nbootstrap.resamples = 200\n'
    study, alone = run(ROWS, shared + h1(NORTH)), run(ROWS[ROWS.region == "north"], shared)
    for name in ("H1", "H1.lift", "H1.bootstrap"):
        assert (study[name].lower, study[name].upper) == pytest.approx((alone[name].lower, alone[name].upper))
    assert study["H1.arm.offer"].value == pytest.approx(
        ROWS.query("region == 'north' and group == 'offer'").spend.mean()
    )
    assert study.decision.recommendation.among == "units whose region is north"


def test_the_whole_sample_decides_before_a_subgroup(run):
    study = run(ROWS, h1(NORTH) + 'hypotheses.H2 = { metric = "revenue", treatment = "offer" }')
    assert (study.decision["offer"].hypothesis, study.decision.recommendation.among) == ("H2", None)


@pytest.mark.parametrize("test", [f"at_most = {ROWS.history.nsmallest(7).max()}", "below = 0"])
def test_a_subgroup_under_the_privacy_floor_gives_nothing(run, test):
    study = run(ROWS, h1(f'where = {{ column = "history", {test} }}'))
    assert "privacy floor" in study["H1"].reason
    assert study.decision.recommendation.verdict == "withheld"


def test_a_subgroup_that_leaves_out_a_few_units_gives_nothing_that_would_tell_their_outcomes(run):
    where = f'where = {{ column = "history", below = {ROWS.history.max()} }}'
    effect = run(ROWS, h1(where)).effects["H1"]
    assert (effect.main.n_treatment, effect.levels, effect.lift) == (None, None, None)
    assert "privacy floor" in run(ROWS, h1(where, 'scale = "relative"'))["H1"].reason


@pytest.mark.parametrize("key", ['where = { column = "member", is = 1 }', 'interaction = "member"'])
def test_the_floor_counts_the_units_that_have_an_outcome(run, key):
    kept = (ROWS.member == 0) | (ROWS.groupby(["member", "group"]).cumcount() < 3)
    effect = run(ROWS.assign(spend=ROWS.spend.where(kept)), h1(key) + 'metrics.revenue.missing = "drop"').effects["H1"]
    assert ("privacy floor" in effect.main.reason, effect.levels, effect.higher) == (True, None, None)


@pytest.mark.parametrize(("harm", "verdict"), [(0, "ship"), (12, "do not ship")])
def test_an_interaction_decides_where_the_plan_says_so_and_only_for_a_level_that_gains(run, harm, verdict):
    rows = ROWS.assign(spend=ROWS.spend + (ROWS.group == "offer") * (4 * ROWS.member - harm))
    tables = h1('interaction = "member"')
    assert run(rows, tables).decision.recommendation.verdict == "no recommendation"
    found = run(rows, tables + 'decision.rule = "interaction"').decision.recommendation
    assert (found.verdict, found.among) == (verdict, "units whose member is 1")


def test_a_slope_names_nobody_to_ship_to(run):
    assert (
        run(ROWS, h1('interaction = "history"') + 'decision.rule = "interaction"').decision["offer"].verdict
        == "withheld"
    )


def test_a_subgroups_gain_counts_by_its_share_against_another_arms(run):
    """The offer adds 3 for everyone, and the reminder 6 for the third who are in the north."""
    rows = FOUR.assign(spend=FOUR.spend + 5 * (FOUR.group == "reminder"))
    study = run(rows, ARMS + f'hypotheses.H2 = {{ metric = "revenue", treatment = "reminder", {NORTH} }}')
    assert study.decision["reminder"].verdict == "ship"
    assert list(study.decision.recommendation.treatments) == ["offer"]


@pytest.mark.parametrize(
    ("alone", "more", "words"),
    [
        (0, "", None),
        (-6, "", "did worse"),
        (0, "H3 = { metric = 'revenue', contrast = { both = 1, offer = -1, reminder = -1, control = 1 } }", "interact"),
    ],
)
def test_a_main_effect_that_holds_only_on_average_is_flagged(run, alone, more, words):
    rows = FOUR.assign(spend=FOUR.spend + alone * (FOUR.group == "offer") + 9 * (FOUR.group == "both"))
    runner = run(rows, ARMS + FACTORS + more)._runner
    (outcome,) = (it.run(runner) for it in commitments.of_study(runner) if it.key == "decides:offer")
    assert words in outcome.note if words else outcome.status == "kept"


def test_a_study_with_no_decision_goes_on_to_its_last_look(project):
    project.write("plan.toml", offers.PLAN + '[decision]\nrule = "none"\n[looks]\nunits = 1_200\nat = [0.5, 1]')
    project.save(ROWS[:600])
    assert project.recorded().section("decision")["recommendation"]["verdict"] == "continue"
    project.save(ROWS)
    assert "ship" not in project.pytest("--record").passed()
    assert project.section("decision")["recommendation"]["verdict"] == "no recommendation"


def test_both_factors_are_recommended_unless_a_guardrail_on_a_shared_arm_fails(run):
    tables = ARMS + FACTORS
    rows = FOUR.assign(
        spend=FOUR.spend + 2 * FOUR.group.isin(["reminder", "both"]), wait=FOUR.wait + 9 * (FOUR.group == "reminder")
    )
    assert set(run(rows, tables).decision.recommendation.treatments) == {"offer", "reminder"}
    tables += 'G1 = { metric = "wait", treatment = "reminder", harm_margin = 1 }\n'
    tables += '[metrics]\nwait = { kind = "mean", column = "wait", better = "lower" }'
    assert set(run(rows, tables).decision.recommendation.treatments) == {"offer"}


def test_the_tested_risk_ratio_is_statsmodels_and_has_the_differences_p_value(run):
    study = run(ROWS, 'metrics.revenue = { kind = "proportion", column = "bought" }\n' + h1('scale = "relative"'))
    (control, treated), found = ROWS.groupby("group").bought.agg(["sum", "size"]).to_numpy(), study["H1"]
    assert 1 + found.estimate == pytest.approx(treated[0] / treated[1] / (control[0] / control[1]))
    # MOVER and the score interval are different methods, which agree closely on hundreds of events.
    score = confint_proportions_2indep(*treated, *control, compare="ratio", method="score")
    assert (1 + found.lower, 1 + found.upper) == pytest.approx(score, rel=2e-3)
    assert (found.p_value, found.scale) == (study["H1.absolute"].p_value, "fraction")


@pytest.mark.parametrize("metric", ['kind = "mean"', 'kind = "quantile", quantile = 0.9'])
@pytest.mark.parametrize(("margin", "status"), [(0.02, "harmful"), (0.05, "not shown safe"), (0.08, "safe")])
def test_a_relative_margin_is_a_share_of_the_baseline(run, metric, margin, status):
    """The two arms have the same waits of about 1,000, but that the offer's are 5% longer."""
    waits = np.random.default_rng(0).normal(1_000, 50, 600)
    rows = ROWS.sort_values("group").assign(wait=np.concatenate([waits, 1.05 * waits]))
    tables = f'metrics.wait = {{ {metric}, column = "wait", better = "lower" }}\n'
    tables += f'hypotheses.G1 = {{ metric = "wait", treatment = "offer", scale = "relative", harm_margin = {margin} }}'
    study = run(rows, tables)
    assert (study["G1"].estimate, study.decision.guardrails[0].status) == (pytest.approx(0.05), status)


@pytest.mark.parametrize("method", ["score-hull", "welch"])
def test_an_adjusted_lifts_error_and_limits_allow_for_its_fitted_slopes(run, method):
    """With no effect, a lift errs as its difference over the baseline does."""
    rows = designs.trial(60, effect=0)
    study = run(
        rows,
        h1('scale = "relative"', 'adjust = ["history", "region", "wait"]', f'method = "{method}"', "max_leverage = 9"),
    )
    lift, difference = study["H1"], study["H1.absolute"]
    scale = lift.estimate / difference.estimate
    assert (lift.se, lift.upper - lift.lower) == pytest.approx(
        (difference.se * scale, (difference.upper - difference.lower) * scale), rel=0.04
    )


def test_a_slope_whose_covariates_use_up_the_sample_is_not_estimable(run):
    rows = ROWS[:36].assign(town=lambda it: "t" + (it.customer_id % 20).astype(str))
    study = run(rows, h1('interaction = "history"', 'adjust = "town"'))
    assert "fewer columns" in study["H1"].reason
    assert (study["H1.unadjusted"].estimate, study["H1.unadjusted"].se) == coefficient(
        "spend ~ z * history", rows, "z:history"
    )


def test_a_contrast_of_proportions_has_a_method_under_the_first_defaults(run):
    tables = 'defaults = "0.1"\nmetrics.revenue = { kind = "proportion", column = "bought" }\n'
    assert run(FOUR, tables + ARMS + FACTORS)["H1"].method == "skew-corrected"


def test_a_cost_is_set_against_the_difference_whatever_the_scale(run):
    plain, relative = (run(ROWS, "decision.cost = 1\n" + it).decision["offer"] for it in ("", h1('scale = "relative"')))
    assert (relative.verdict, relative.net.lower) == ("send", plain.net.lower)


def test_a_relative_guardrail_under_unequal_attrition_rests_on_bounds_in_shares(run):
    rows = ROWS.assign(spend=ROWS.spend.mask((ROWS.group == "offer") & (ROWS.customer_id % 4 == 0)))
    tables = 'metrics.revenue = { kind = "mean", column = "spend", missing = "drop", better = "higher" }\n'
    absolute, relative = (run(rows, tables + h1("harm_margin = 0.1", *it)) for it in ([], ['scale = "relative"']))
    baseline = rows.spend[rows.group == "control"].mean()
    assert relative["H1.bounds.lower"].estimate == pytest.approx(absolute["H1.bounds.lower"].estimate / baseline)
    assert relative["H1.bounds.lower"].lower < absolute["H1.bounds.lower"].lower / baseline


def test_an_index_is_the_mean_of_z_scores_on_the_controls_scale_in_any_subgroup(run):
    parts, control = ROWS[["spend", "wait"]], ROWS.group == "control"
    scores = (parts - parts[control].mean()) / parts[control].std()
    rows = ROWS.assign(y=(scores.spend - scores.wait) / 2)
    tables = 'metrics.m = { kind = "index", columns = ["spend", "wait"], reverse = ["wait"] }\n'
    for where, among in (("", rows), (h1(NORTH), rows[rows.region == "north"])):
        found = run(ROWS, tables + h1('metric = "m"') + where)["H1"]
        assert (found.estimate, found.se) == coefficient("y ~ z", among, "z")


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        (h1("contrast = { offer = 1, control = -0.5 }"), "weights that sum to zero, found a sum of 0.5"),
        (h1("contrast = { ofer = 1, control = -1 }"), 'Did you mean "offer"'),
        (h1("contrast = { offer = -1, control = 1 }"), "no weight above zero"),
        (h1("contrast = { offer = 2, control = -2 }") + "decision.cost = 1", "positive weights that sum to 1"),
        (h1('where = { column = "spend", above = 3 }'), "which is an outcome"),
        (h1('interaction = "spend"'), "which is an outcome"),
        (h1('interaction = "region"'), "two levels, or of numbers, found 3 levels"),
        (h1('scale = "relative"', "harm_margin = 2") + 'metrics.revenue.better = "higher"', "For 2%, write 0.02"),
        ('decision = { rule = "none", cost = 1 }', "Remove `cost`"),
        ('metrics.m = { kind = "index", column = "spend" }', "expected columns for an index, found column"),
        ('metrics.m = { kind = "index", columns = ["spend", "wait"], reverse = ["wiat"] }', "own `columns`"),
        ('metrics.m = { kind = "index", columns = ["spend", "opened"] }', "values that vary in the control arm"),
    ],
)
def test_a_mistake_says_what_to_do(run, tables, words):
    with pytest.raises(ReadoutError, match=words):
        run(ROWS, tables).effects  # noqa: B018
