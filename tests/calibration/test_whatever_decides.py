"""Each further check finds a method that is known to fail there, and passes the default on the same rows."""

import numpy as np
import pytest

from fixtures import designs, offers
from fixtures.designs import allocated
from fixtures.project import Project

OLD = 'defaults = "0.1"\n'
GUARDRAIL = 'metrics.revenue.better = "lower"\nhypotheses.H1.harm_margin = 0.15\n'
SEGMENTS = 'segments = { metric = "revenue", dimensions = ["part"] }\n'
TARGETING = """
[targeting]
metric = "revenue"
resamples = 200
rankings.given = { method = "column", column = "x" }
policies.top = { rule = "top", k = 20 }
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return designs.scratch(tmp_path_factory.mktemp("scratch"))


def orders(control, offer, rate):
    (rows, line), rng = allocated(control, offer), np.random.default_rng(0)
    n = len(rows)
    spend = (rng.random(n) < rate) * rng.lognormal(4, 0.8, n)
    return rows.assign(spend=spend, part=rng.choice(list("abc"), n, p=[0.8, 0.15, 0.05]), x=rng.random(n)), line


def failed(study):
    found = study.calibration
    return {it.check for it in (*found.further, *(found.segments or []), *(found.promotion or [])) if not it.holds}


@pytest.mark.parametrize(
    ("sizes", "rate", "tables", "check"),
    [
        ((19_000, 500), 0.001, GUARDRAIL, "at the margin"),
        ((2_000, 18_000), 0.01, SEGMENTS.replace(" }", ', method = "hc3" }'), "interaction"),
        ((600, 30_000), 0.01, SEGMENTS, "levels"),
        ((3_000, 27_000), 0.01, TARGETING, "promotion"),
        ((500, 20_000), 0.01, 'hypotheses.H2 = { metric = "revenue", treatment = "offer" }\n', "family-wide"),
        ((500, 20_000), 0.01, "looks = { units = 41_000, at = [0.5, 1] }\n", "interim"),
    ],
    ids=lambda it: it if isinstance(it, str) and "=" not in it else "",
)
def test_the_first_defaults_fail_it_and_todays_hold(run, sizes, rate, tables, check):
    rows, line = orders(*sizes, rate)
    assert check in failed(run(rows, OLD + line + tables))
    assert check not in failed(run(rows, line + tables.replace(', method = "hc3"', "")))


def test_a_failing_interval_is_widened_until_it_holds_and_then_decides(run):
    rows, line = orders(1_500, 28_500, 0.01)
    named = line + 'hypotheses.H1.method = "welch"\n'
    rows["spend"] += 5 * (rows.group == "offer")
    plain, widened = (run(rows, f'{named}hypotheses.H1.if_miscalibrated = "{it}"') for it in ("withhold", "widen"))
    assert [it.decision.recommendation.verdict for it in (plain, widened)] == ["withheld", "ship"]
    factor = widened.effects["H1"].widened_by
    assert factor > 1
    assert widened["H1"].upper - widened["H1"].lower == pytest.approx(
        factor * (plain["H1"].upper - plain["H1"].lower), rel=0.01
    )


def test_few_clusters_are_refitted(run):
    rows = designs.trial(assign=designs.by_store)
    study = run(rows, 'design.cluster = "store"\nhypotheses.H1.adjust = ["history"]')
    (found,) = study.calibration.further
    assert (found.check, found.holds) == ("refitted", True)
    assert min(found.false_above, found.false_below) > found.nominal / 3


def test_the_further_checks_read_no_units_arm(run):
    rows, line = orders(60, 450, 0.2)
    tables = line + SEGMENTS + GUARDRAIL + 'hypotheses.H1.adjust = ["part", "x"]\n' + TARGETING
    rigged = rows.assign(group=rows.group.set_axis(rows.spend.sort_values().index))
    found = run(rows, tables).calibration
    assert {it.check for it in found.further} == {"at the margin", "refitted"}
    assert run(rigged, tables).calibration == found


def test_a_study_under_the_first_defaults_is_told_where_they_cannot_hold(tmp_path):
    rows, _ = orders(3_000, 27_000, 0.01)
    plan = OLD + offers.PLAN.replace("offer = 1 }", "offer = 9 }") + TARGETING
    ran = Project(tmp_path, plan, rows).recorded().pytest().passed()
    assert "a policy for 20%: with no true gain, its interval lies above zero" in ran
