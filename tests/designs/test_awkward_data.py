"""Legitimate data on which a plain formula goes wrong. Expected values are the worlds' truths."""

from dataclasses import replace

import numpy as np
import pytest

from fixtures import designs
from readout import ReadoutError, commitments
from readout.analysis.crosscheck import sources
from readout.stats.attrition import design_effect, equal_rates


def second_computation(study):
    return [it.run(study._runner) for it in commitments.of_study(study._runner) if it.kind.endswith("second")]


def agrees(study):
    return {outcome.status for outcome in second_computation(study)} == {"kept"}


@pytest.mark.parametrize(("adjustment", "most"), [("lin", 6), ("additive", 12)])
def test_covariates_of_whole_clusters_may_use_a_third_of_their_degrees_of_freedom(run, adjustment, most):
    """40 stores in two arms have 38, and Lin's model spends two on each covariate."""
    rows, rng = designs.trial(assign=designs.by_store), np.random.default_rng(0)
    rows = rows.assign(**{f"x{at}": rng.normal(size=40)[rows.store] for at in range(most + 1)})

    def adjusted_for(count):
        terms = [f"x{at}" for at in range(count)]
        return run(
            rows, f'design.cluster = "store"\nhypotheses.H1 = {{ adjust = {terms}, adjustment = "{adjustment}" }}'
        )

    assert adjusted_for(most)["H1"].se > 0
    study = adjusted_for(most + 1)
    assert "too few clusters for these covariates" in study["H1"].reason
    assert study["H1.unadjusted"].se > 0
    assert study.decision.recommendation.verdict == "withheld"


def test_one_stray_pair_does_not_widen_a_blocked_study(run):
    rows = designs.trial()
    plain = run(rows, 'design.block = "region"')["H1"]
    rows.loc[rows.groupby("group").head(1).index, "region"] = "east"
    study = run(rows, 'design.block = "region"')
    assert study["H1"].se == pytest.approx(plain.se, rel=0.01)
    assert study["H1"].df > 1_000
    assert agrees(study)


def test_a_ramp_of_three_arms_compares_each_on_the_same_population(run):
    rows, rng = designs.trial(6_000, effect=0), np.random.default_rng(0)
    early, late = (
        rng.choice(["control", "offer", "bonus"], len(rows), p=p) for p in ([0.1, 0.8, 0.1], [0.1, 0.1, 0.8])
    )
    rows["group"] = np.where(rows.week == 1, early, late)
    rows["spend"] += 10 * (rows.week == 2) * (rows.group != "control")
    tables = """
    design.block = "week"
    design.allocation = { control = 1, offer = 1, bonus = 8 }
    design.block_allocation.1 = { control = 1, offer = 8, bonus = 1 }
    hypotheses.H2 = { metric = "revenue", treatment = "bonus" }
    segments = { metric = "revenue", dimensions = ["area"] }
    """
    study = run(rows, tables)
    for name in ("H1", "H2", "segment.offer.area.0"):
        assert study[name].estimate == pytest.approx(5, abs=4 * study[name].se)
    assert agrees(study)


def test_a_level_in_one_arm_only_neither_biases_lin_nor_lets_spelling_matter(run):
    rows = designs.trial(200, effect=0)
    rows.loc[rows.index[rows.group == "offer"][:5], "region"] = "moon"
    rows["spend"] += rows.region.map({"north": 0, "south": 200, "west": 400, "moon": 900})
    study, respelled = (run(it, 'hypotheses.H1.adjust = "region"') for it in (rows, rows.replace("north", "zenith")))
    found = study["H1"]
    assert found.estimate == pytest.approx(0, abs=4 * found.se)
    assert [respelled["H1"].estimate, respelled["H1"].se] == pytest.approx([found.estimate, found.se])
    assert agrees(study)


def test_a_rare_flag_is_a_fair_covariate(run):
    rows = designs.trial(200)
    rows["rare"] = rows.index.isin(rows.index[rows.group == "offer"][:2]).astype(int)
    assert agrees(run(rows, 'hypotheses.H1.adjust = "rare"'))


def test_covariates_too_alike_to_compare_are_flagged_and_not_passed(run):
    rows = designs.trial().assign(in_euros=lambda it: (0.9 * it.history).round(2))
    (outcome,) = second_computation(run(rows, 'hypotheses.H1.adjust = ["history", "in_euros"]'))
    assert (outcome.status, "nothing to compare" in outcome.note) == ("flagged", True)


def test_an_adjusted_metric_that_one_arm_lacks_is_withheld(run):
    rows = designs.trial(200).assign(spend=lambda it: it.spend.where(it.group == "offer"))
    study = run(rows, 'metrics.revenue.missing = "drop"\nhypotheses.H1.adjust = "history"')
    assert study.decision.recommendation.verdict == "withheld"


@pytest.mark.parametrize("design", ['design.block = "region"', 'design.cluster_errors = "store"'])
def test_a_huge_mean_keeps_its_digits_in_both_computations(run, design):
    rows, tables = designs.trial(), f'{design}\nhypotheses.H1 = {{ cuped = "history", received = "opened" }}'
    study = run(rows.assign(spend=rows.spend + 1e12), tables)
    assert study["H1"].estimate == pytest.approx(run(rows, tables)["H1"].estimate, abs=1e-4)
    assert agrees(study)


@pytest.mark.parametrize(("events", "design"), [(0, 'design.block = "week"'), (4, ""), (10, ""), (15, "")])
def test_a_guardrail_with_next_to_no_events_is_safe(run, events, design):
    rows = designs.trial(20_000, assign=lambda rows, rng: rows.customer_id % 10 > 0)
    rows["unsubscribed"] = (rows.customer_id <= events).astype(int)
    tables = f"""{design}
    design.allocation = {{ control = 1, offer = 9 }}
    metrics.leaving = {{ kind = "proportion", column = "unsubscribed", better = "lower" }}
    hypotheses.G1 = {{ metric = "leaving", treatment = "offer", harm_margin = 0.01 }}
    """
    assert run(rows, tables).decision.recommendation.verdict == "ship"


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (
            'metrics.orders = { kind = "mean", column = "orders" }\n'
            'hypotheses.Clicks = { metric = "orders", treatment = "offer" }',
            "one metric that decides",
        ),
        ('hypotheses.H1.alternative = "worse"', "cannot show a gain"),
        ("hypotheses.H1.harm_margin = 1\ndecision.cost = 1_000", "to decide on"),
    ],
)
def test_a_plan_that_leaves_the_decision_unsound_is_refused(run, tables, message):
    with pytest.raises(ReadoutError, match=message):
        run(designs.trial(100), tables)


def test_a_cap_below_zero_is_refused_and_does_not_rewrite_the_zeros(run):
    rows = designs.trial(200).assign(spend=lambda it: -it.spend * (it.customer_id % 3 == 0))
    with pytest.raises(ReadoutError, match="a cap above zero"):
        run(rows, "metrics.revenue.cap_quantile = 0.99")["H1"]


def test_a_subsample_keeps_every_one_of_a_few_huge_clusters(run, monkeypatch):
    monkeypatch.setattr(sources, "MOST_UNITS", 300)
    rows = designs.trial(assign=lambda rows, rng: rows.store % 2 == 0).assign(store=lambda it: it.store % 4)
    (outcome,) = second_computation(run(rows, 'design.cluster = "store"'))
    assert (outcome.status, outcome.note.startswith("on a seeded sample of")) == ("kept", True)


def test_wrong_degrees_of_freedom_break_the_second_computation(run, monkeypatch):
    from readout.analysis import model

    fit = model.delta_method
    monkeypatch.setattr(model, "delta_method", lambda *given: replace(it := fit(*given), df=it.df * 0 + 1e6))
    (outcome,) = second_computation(run(designs.trial(assign=designs.by_store), 'design.cluster = "store"'))
    assert (outcome.status, "H1.df" in outcome.note) == ("broken", True)


@pytest.mark.parametrize("outlier", [1e9, 1e13])
def test_a_far_outlier_costs_the_other_segments_no_digits(run, outlier):
    """The expected values are those of the same rows without it."""
    rows, tables = designs.trial(), 'segments = { metric = "revenue", dimensions = ["region"] }'
    expected = run(rows, tables)["segment.offer.region.south"]
    rows.loc[rows.index[rows.region == "north"][0], "spend"] = outlier
    study = run(rows, tables)
    found = study["segment.offer.region.south"]
    assert [found.lower, found.upper] == pytest.approx([expected.lower, expected.upper], rel=1e-9)
    assert agrees(study)


@pytest.mark.parametrize(
    "tables",
    [
        'metrics.revenue.missing = "drop"',
        'exclusions = [{ name = "gone", when = { column = "spend", missing = true } }]',
    ],
)
def test_a_cluster_that_is_lost_whole_counts_as_one_loss_and_not_as_fifty(run, tables):
    """One store of 40 must be in one arm or the other, so its loss is no evidence. A fifth of one arm's units is."""
    rows, tables = designs.trial(assign=designs.by_store), f'design.cluster = "store"\n{tables}'
    one_store, one_arm = rows.store == 0, (rows.group == "offer") & (rows.index % 5 == 0)
    flags = [
        run(rows.assign(spend=rows.spend.mask(lost)), tables).gates.flow[0].flagged for lost in (one_store, one_arm)
    ]
    assert flags == [False, True]


def test_the_attrition_flag_holds_its_level_when_clusters_lose_units_at_rates_of_their_own():
    rng, alarms = np.random.default_rng(0), []
    for _ in range(4_000):
        sizes = rng.integers(10, 200, (2, 20))
        lost = rng.binomial(sizes, rng.beta(1, 9, sizes.shape))
        counts = np.array([lost.sum(1), sizes.sum(1)]) / design_effect(lost.ravel(), sizes.ravel())
        alarms.append(equal_rates(*counts) < 0.01)
    assert 0.002 < np.mean(alarms) < 0.015
