"""Plans alone against trials.json, whose figures were recomputed on scipy and statsmodels from public trials."""

import pytest

from fixtures import public_data
from fixtures.project import Project


def recorded(folder, file, tables, data=""):
    head = f'format = 1\ntitle = "Trial"\nseed = 1\n[data]\npath = "{public_data.find(file).as_posix()}"\n{data}\n'
    return Project(folder, head + tables).recorded()


def assert_same(row, expected, *fields):
    for field in fields:
        assert row[field] == pytest.approx(expected[field], rel=1e-8), field
    if "df" in fields:
        assert [row.lower, row.upper, row.p_value] == pytest.approx([*expected["ci95"], expected["p"]], rel=1e-7)


def test_errors_clustered_by_village(tmp_path):
    tables = """
    [[exclusions]]
    name = "no arm"
    when = { column = "any", missing = true }
    [[exclusions]]
    name = "no village"
    when = { column = "villnum", missing = true }
    [design]
    arm = "any"
    control = 0
    allocation = "unknown"
    arms = [0, 1]
    cluster_errors = "villnum"
    [metrics]
    got = { kind = "proportion", column = "got", missing = "drop" }
    [hypotheses]
    H1 = { metric = "got", treatment = 1 }
    """
    row = recorded(tmp_path, "thornton_hiv.csv", tables).estimates().loc["H1"]
    assert_same(row, public_data.trial("thornton_hiv.csv")["recomputed"]["cr2"], "estimate", "se", "df")


def test_schools_assigned_whole(tmp_path):
    tables = """
    [[exclusions]]
    name = "other cohorts"
    when = { column = "year", is_not = 2001 }
    [design]
    arm = "treated"
    control = 0
    allocation = { 0 = 1, 1 = 1 }
    cluster = "school_id"
    [gates]
    balance = ["lagscore", "sex"]
    [metrics]
    passed = { kind = "proportion", column = "Bagrut_status" }
    [hypotheses]
    H1 = { metric = "passed", treatment = 1, bootstrap = true, cuped = "lagscore", cuped_role = "sensitivity" }
    """
    project = recorded(tmp_path, "achievement_awards.csv.gz", tables)
    expected = public_data.trial("achievement_awards.csv.gz")["recomputed"]["y2001_cr2"]
    assert_same(project.estimates().loc["H1"], expected, "estimate", "se", "df")
    assert project.section("gates")["sample_ratio"]["counts"] == {"0": 19, "1": 20}


def test_classes_blocked_by_school(tmp_path):
    tables = """
    [derived]
    score = { sum = ["readk", "mathk"] }
    [[exclusions]]
    name = "joined later"
    when = { column = "stark", missing = true }
    [design]
    arm = "stark"
    control = "regular"
    allocation = "unknown"
    arms = ["regular", "small", "regular+aide"]
    block = "schoolidk"
    [gates]
    balance = ["gender", "lunchk"]
    [metrics]
    score = { kind = "mean", column = "score", missing = "drop" }
    [hypotheses]
    H1 = { metric = "score", treatment = "small" }
    [segments]
    metric = "score"
    dimensions = ["gender"]
    """
    project = recorded(tmp_path, "star.csv.gz", tables)
    expected = public_data.trial("star.csv.gz")["recomputed"]["small_blocked"]
    assert_same(project.estimates().loc["H1"], expected, "estimate", "se")
    assert project.section("effects")["hypotheses"][0]["blocks_left_out"] == 1


def test_lin_adjustment_and_the_complier_effect(tmp_path):
    tables = """
    [design]
    arm = "treat"
    control = 0
    allocation = { 0 = 1, 1 = 2 }
    [metrics]
    seeking = { kind = "mean", column = "job_seek" }
    [hypotheses.H1]
    metric = "seeking"
    treatment = 1
    adjust = ["sex", "age", "marital", "nonwhite", "educ", "income"]
    received = "comply"
    [hypotheses.H2]
    metric = "seeking"
    treatment = 1
    received = "comply"
    family = "none"
    """
    estimates = recorded(tmp_path, "jobs2.csv", tables).estimates()
    expected = public_data.trial("jobs2.csv")["recomputed"]
    assert_same(estimates.loc["H1"], expected["itt_lin"], "estimate", "se")
    assert_same(estimates.loc["H1.unadjusted"], expected["itt_job_seek"], "estimate", "se")
    assert estimates.loc["H1.cace"].estimate == pytest.approx(expected["cace_lin_point"], rel=1e-8)
    assert_same(estimates.loc["H1.first_stage"], expected["first_stage_lin"], "estimate", "se")
    assert_same(estimates.loc["H2.cace"], expected["cace_job_seek"], "estimate", "se")
    assert estimates.loc["H2.first_stage"].estimate == expected["cace_job_seek"]["first_stage"]


def test_a_ratio_metric(tmp_path):
    tables = """
    [design]
    arm = "treatment"
    control = 0
    allocation = { 0 = 1, 1 = 2 }
    [metrics]
    gift = { kind = "ratio", numerator = "out_amountgive", denominator = "out_gavedum", missing = "drop" }
    [hypotheses]
    H1 = { metric = "gift", treatment = 1, bootstrap = true }
    """
    expected = public_data.trial("karlan_list.csv.gz")["recomputed"]["gift_per_donor_complete_cases"]
    assert_same(recorded(tmp_path, "karlan_list.csv.gz", tables).estimates().loc["H1"], expected, "estimate", "se")


def test_medians(tmp_path):
    tables = """
    [design]
    arm = "version"
    control = "gate_30"
    allocation = { gate_30 = 1, gate_40 = 1 }
    [metrics]
    median = { kind = "quantile", column = "sum_gamerounds", quantile = 0.5 }
    capped = { kind = "mean", column = "sum_gamerounds", cap_quantile = 0.99 }
    [hypotheses]
    H1 = { metric = "median", treatment = "gate_40" }
    H2 = { metric = "capped", treatment = "gate_40" }
    """
    estimates = recorded(tmp_path, "cookie_cats.csv.gz", tables, 'unit = "userid"').estimates()
    trial = public_data.trial("cookie_cats.csv.gz")
    published = trial["published"][0]["figures"]
    assert estimates.estimate["arm.median.gate_30"] == float(published["median control"])
    assert estimates.estimate["arm.median.gate_40"] == float(published["median treatment"])
    assert estimates.estimate["H1"] == -1
    assert_same(estimates.loc["H2.uncapped"], trial["recomputed"]["sum_gamerounds"], "estimate", "se")
