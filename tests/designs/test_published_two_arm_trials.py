"""Plans alone against trials.json, on files as their publishers saved them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fixtures import public_data
from fixtures.project import Project
from readout import Study


def plan(file, tables, data=""):
    return (
        f'format = 1\ntitle = "Trial"\nseed = 1\n[data]\npath = "{public_data.find(file).as_posix()}"\n{data}\n{tables}'
    )


def estimates(folder, file, tables, data=""):
    return Project(folder, plan(file, tables, data)).recorded().estimates()


def recomputed(file):
    return public_data.trial(file)["recomputed"]


def assert_same(row, expected):
    """A proportion has Newcombe's interval and the pooled test, and a mean has Welch's."""
    interval, p = expected.get("newcombe_ci95", expected["ci95"]), expected.get("p_pooled", expected["p"])
    found = [row.estimate, row.lower, row.upper, row.p_value]
    assert found == pytest.approx([expected["estimate"], *interval, p], rel=1e-8, abs=0)


def test_cookie_cats(tmp_path):
    tables = """
    [design]
    arm = "version"
    control = "gate_30"
    allocation = { gate_30 = 1, gate_40 = 1 }
    [metrics]
    day_1 = { kind = "proportion", column = "retention_1" }
    day_7 = { kind = "proportion", column = "retention_7" }
    rounds = { kind = "mean", column = "sum_gamerounds" }
    [decision]
    metric = "day_7"
    [hypotheses]
    retention_1 = { metric = "day_1", treatment = "gate_40", method = "newcombe" }
    retention_7 = { metric = "day_7", treatment = "gate_40", method = "newcombe" }
    sum_gamerounds = { metric = "rounds", treatment = "gate_40", method = "welch" }
    """
    found = estimates(tmp_path, "cookie_cats.csv.gz", tables, 'unit = "userid"')
    for name in ("retention_1", "retention_7", "sum_gamerounds"):
        assert_same(found.loc[name], recomputed("cookie_cats.csv.gz")[name])


def test_karlan_and_list(tmp_path):
    tables = """
    [design]
    arm = "treatment"
    control = 0
    allocation = { 0 = 1, 1 = 2 }
    [metrics]
    gave = { kind = "proportion", column = "out_gavedum" }
    amount = { kind = "mean", column = "out_amountgive", missing = "drop" }
    [decision]
    metric = "gave"
    [hypotheses]
    gave = { metric = "gave", treatment = 1, method = "newcombe" }
    amount_complete_cases = { metric = "amount", treatment = 1, method = "welch" }
    """
    found = estimates(tmp_path, "karlan_list.csv.gz", tables)
    for name in ("gave", "amount_complete_cases"):
        assert_same(found.loc[name], recomputed("karlan_list.csv.gz")[name])


def test_thornton(tmp_path):
    tables = """
    [[exclusions]]
    name = "no arm"
    when = { column = "any", missing = true }
    [design]
    arm = "any"
    control = 0
    allocation = "unknown"
    arms = [0, 1]
    [metrics]
    got = { kind = "proportion", column = "got", missing = "drop" }
    [hypotheses]
    got = { metric = "got", treatment = 1, method = "newcombe" }
    """
    assert_same(estimates(tmp_path, "thornton_hiv.csv", tables).loc["got"], recomputed("thornton_hiv.csv")["got"])


def test_nists_atomic_weights_keep_their_digits(tmp_path):
    tables = """
    [design]
    arm = "group"
    control = 1
    allocation = { 1 = 1, 2 = 1 }
    [metrics]
    weight = { kind = "mean", column = "y" }
    [hypotheses]
    H1 = { metric = "weight", treatment = 2, method = "welch" }
    """
    expected = recomputed("nist_atmwtag.csv")["exact_on_float64_values"]["group2_minus_1"]
    assert_same(estimates(tmp_path, "nist_atmwtag.csv", tables).loc["H1"], expected)


def test_newcombes_table(run):
    tables = 'metrics.revenue.kind = "proportion"\ndesign.allocation = "unknown"\ndesign.arms = ["control", "offer"]'
    tables += '\nhypotheses.H1.method = "newcombe"'
    for it in pd.read_csv(public_data.find("newcombe_1998.csv")).itertuples():
        hits = np.concatenate([np.arange(it.n1) < it.x1, np.arange(it.n2) < it.x2])
        rows = pd.DataFrame({"group": ["offer"] * it.n1 + ["control"] * it.n2, "spend": hits})
        found = run(rows.rename_axis("customer_id"), tables)["H1"]
        assert [found.lower, found.upper] == pytest.approx([it.lower, it.upper], abs=5e-5)
        expected = recomputed("newcombe_1998.csv")[f"{it.x1}/{it.n1} - {it.x2}/{it.n2}"]
        assert [found.lower, found.upper] == pytest.approx(expected["ci95"], rel=1e-8)


UDACITY = """
[design]
arm = "group"
control = "control"
allocation = { control = 1, treatment = 1 }
[metrics]
conversion = { kind = "proportion", column = "converted" }
[hypotheses]
H1 = { metric = "conversion", treatment = "treatment", method = "newcombe" }
"""
CLEANING = """
[[exclusions]]
name = "control, shown the new page"
when = [{ column = "group", is = "control" }, { column = "landing_page", is = "new_page" }]
[[exclusions]]
name = "treatment, shown the old page"
when = [{ column = "group", is = "treatment" }, { column = "landing_page", is = "old_page" }]
[[exclusions]]
name = "repeat visits"
repeats = "keep-first"
"""


def test_udacity_halts_on_its_repeated_users_and_gives_the_published_z_once_cleaned(tmp_path):
    trial = public_data.trial("udacity_ab.csv.gz")
    dirt, published = trial["recomputed"]["dirt"], trial["published"][0]["figures"]
    project = Project(tmp_path, plan("udacity_ab.csv.gz", UDACITY, 'unit = "user_id"\nassigned_at = "timestamp"'))
    project.readout("lock").passed()
    halted = project.pytest("--record").failed()
    assert f"{dirt['repeated_user_rows']:,} ids with more than one row" in halted
    assert f"{dirt['users_in_both_arms']:,} ids in more than one arm" in halted
    assert not (project.record / "estimates.csv").exists()

    project.write("plan.toml", (tmp_path / "plan.toml").read_text() + CLEANING)
    project.readout("amend", "--why", "Declare the published cleaning").passed()
    project.pytest("--record").passed()
    row = project.estimates().loc["H1"]
    assert_same(row, trial["recomputed"]["cleaned"])
    z = -np.sign(row.estimate) * stats.norm.isf(row.p_value / 2)
    assert z == pytest.approx(float(published["z, control minus treatment"]), rel=1e-8)
    flow = Study(tmp_path).flow()[["control", "treatment"]]
    assert flow.loc["analysed"].tolist() == [int(published["n control"]), int(published["n treatment"])]
    # The flow counts users. Their other rows, mismatched or not, are repeats.
    assert flow.loc["loaded"].sum() + Study(tmp_path).gates.repeats == Study(tmp_path).gates.rows
    assert Study(tmp_path).gates.repeats == dirt["repeated_user_rows"]
