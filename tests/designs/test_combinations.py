"""Options together, through plans: segments on several metrics, defaults by release, limits and what is refused."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from fixtures import designs, offers, public_data, records
from fixtures.project import Project
from readout import ReadoutError
from readout.analysis import study_sample

TWO_METRICS = """
metrics.orders = { kind = "mean", column = "orders" }
segments = { metric = ["revenue", "orders"], dimensions = ["region"] }
"""
COMPLIERS = 'hypotheses.H1 = { adjust = ["history"], adjustment = "additive", received = "opened" }'
MEDIAN = 'hypotheses.H1.metric = "m"\nmetrics.m = { kind = "quantile", column = "spend", quantile = 0.5 }\n'


def test_segments_on_two_metrics_are_each_metrics_own_and_one_holm_family(run):
    study = run(rows := designs.trial(), TWO_METRICS)
    for metric, column in (("revenue", "spend"), ("orders", "orders")):
        for region, members in rows.groupby("region"):
            welch = stats.ttest_ind(
                *(members[column][members.group == it] for it in ("offer", "control")), equal_var=False
            )
            found = study[f"segment.{metric}.offer.region.{region}"]
            assert (found.estimate / found.se, found.df) == pytest.approx((welch.statistic, welch.df))
    tests = study.segments.interactions
    assert [it.metric for it in tests] == ["revenue", "orders"]
    assert [it.p_adjusted for it in tests] == pytest.approx(
        multipletests([it.p_value for it in tests], method="holm")[1]
    )


def test_the_page_has_a_chart_for_each_metrics_segments(tmp_path):
    tables = '[metrics.orders]\nkind = "mean"\ncolumn = "orders"\n[segments]\nmetric = ["revenue", "orders"]\n'
    project = Project(tmp_path, offers.PLAN + tables + 'dimensions = ["region"]', designs.trial()).recorded()
    page = (project.record / "readout.html").read_text(encoding="utf-8")
    assert "effect on revenue" in page
    assert "effect on orders" in page


def two_stage_least_squares(rows, covariates):
    instruments, terms = (
        np.column_stack([it, np.ones(len(rows)), rows[covariates]]).astype(float)
        for it in (rows.group == "offer", rows.opened)
    )
    return np.linalg.solve(instruments.T @ terms, instruments.T @ rows.spend)[0]


@pytest.mark.parametrize(("defaults", "covariates"), [("", ["history"]), ('defaults = "0.1"', [])])
def test_the_complier_effect_follows_the_adjustment_but_not_under_the_first_defaults(run, defaults, covariates):
    study = run(rows := designs.trial(), f"{defaults}\n{COMPLIERS}")
    assert study["H1.cace"].estimate == pytest.approx(two_stage_least_squares(rows, covariates))


def test_a_study_keeps_the_defaults_of_its_lock_through_an_amendment_until_its_plan_names_others(tmp_path):
    project = Project(shutil.copytree(public_data.ROOT / "tests" / "format_1" / "covariates", tmp_path / "study"))
    project.edit("plan.toml", 'adjust = ["before"], ', 'adjust = ["before"], received = "opened", ')
    for first_line, method in (
        ("format = 1", "wald skew-corrected"),
        ('format = 1\ndefaults = "0.2"', "lin anderson-rubin score-hull"),
    ):
        project.edit("plan.toml", "format = 1", first_line)
        project.readout("amend", "--why", "A complier effect.").passed()
        project.pytest("--record").passed()
        assert project.estimates().method["H3.cace"] == method
    assert records.verified(project)["ok"]


@pytest.mark.parametrize("design", ['block = "area"', 'cluster = "store"', 'block = "area", cluster_errors = "store"'])
def test_the_additive_models_covariates_may_have_a_huge_mean_and_copies(run, design):
    rows = designs.trial(assign=designs.by_store if "cluster =" in design else None).round({"history": 0})
    rows = rows.assign(far=rows.history + 1e9, twice=2 * rows.history, same=0.1)
    tables = f'design = {{ {design} }}\nhypotheses.H1.adjustment = "additive"\nhypotheses.H1.adjust = '
    plain, awkward = (run(rows, tables + str(it))["H1"] for it in (["history"], ["same", "far", "twice"]))
    assert (awkward.estimate, awkward.se, awkward.df) == pytest.approx((plain.estimate, plain.se, plain.df), rel=1e-7)


def test_one_treated_cluster_has_no_interval_however_it_is_adjusted(run):
    rows = designs.trial().assign(group=lambda it: np.where(it.store == it.store.min(), "offer", "control"))
    design = 'design = { cluster = "store", allocation = "unknown", arms = ["control", "offer"] }\n'
    for model in ("lin", "additive"):
        study = run(rows, design + f'hypotheses.H1 = {{ adjust = ["history"], adjustment = "{model}" }}')
        assert "too few units" in study["H1"].reason


def test_a_bootstrap_within_blocks_leaves_out_what_the_blocks_explain(run):
    """With many units, its width is the normal interval's on Neyman's variance, which is taken here by hand."""
    rows = designs.trial().assign(spend=lambda it: it.spend + 500 * pd.factorize(it.area)[0])
    study = run(rows, 'design.block = "area"\nhypotheses.H1.bootstrap = true')
    cells = rows.groupby(["area", "group"]).spend
    variance = ((cells.var() / cells.size()).groupby("area").sum() * rows.area.value_counts(normalize=True) ** 2).sum()
    found = study["H1.bootstrap"]
    assert found.upper - found.lower == pytest.approx(2 * stats.norm.isf(0.025) * np.sqrt(variance), rel=0.04)


@pytest.mark.parametrize(
    "tables", ['design.block = "area"', 'hypotheses.H1.adjust = ["history"]', 'hypotheses.H1.cuped = "history"']
)
def test_the_way_round_a_refused_quantile_works(run, tables):
    with pytest.raises(ReadoutError, match=r"share of units beyond a threshold instead: a proportion of a `when`"):
        run(rows := designs.trial(), MEDIAN + tables)
    share = 'derived.high.when = { column = "spend", above = 21 }\nmetrics.m = { kind = "proportion", column = "high" }'
    study = run(rows, f'hypotheses.H1.metric = "m"\n{share}\n{tables}')
    rates = (rows.spend > 21).groupby(rows.group).mean()
    assert study["H1"].lower < rates["offer"] - rates["control"] < study["H1"].upper


@pytest.mark.parametrize(
    ("limit", "tables", "message"),
    [
        ("MOST_SUMS", 'design.block = "store"\nhypotheses.H1.adjust = ["history", "region"]', "sums of products"),
        ("MOST_BLOCKS_A_CLUSTER", 'design = { block = "store", cluster_errors = "region" }', "blocks with others"),
    ],
)
def test_a_regression_past_its_limits_is_refused(run, monkeypatch, limit, tables, message):
    monkeypatch.setattr(study_sample, limit, 5)
    with pytest.raises(ReadoutError, match=message):
        run(designs.trial(), tables).summary()
