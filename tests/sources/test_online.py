"""docs/online.md, from the first daily run to the final look. Expected values are by pandas, in fixtures/shop.py."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fixtures import manual, pages, records, shop
from fixtures.project import Project
from readout import NotYetDueError, Study


def arrive(project, day):
    tables = shop.export(day)
    for name, rows in tables.items():
        project.save(rows, f"{name}.csv")
    return tables


def assert_as_pandas(project, tables):
    expected = shop.expected(tables)
    assert project.estimates().estimate[list(expected)].to_dict() == pytest.approx(expected, rel=1e-8)
    assert project.section("gates")["arms"] == shop.by_user(tables).variant.value_counts().to_dict()


def test_one_plan_goes_through_daily_runs_an_interim_look_and_a_final_look_by_date(tmp_path):
    project = Project(tmp_path, shop.plan_text())
    project.readout("lock").passed()
    project.commit("Lock")

    first = arrive(project, "2026-03-09")["exposures"].drop_duplicates("user_id").variant.value_counts()
    assert f"So far: {first.control} in control and {first.new} in new." in project.pytest().passed()

    tables = arrive(project, "2026-03-25")
    daily = project.pytest().passed()
    (quoted,) = manual.blocks(shop.PAGE, "text")
    assert quoted in daily.output
    assert f"Mature: {len(shop.by_user(tables)):,} of {tables['exposures'].user_id.nunique():,} users" in daily
    page = pages.Page((project.record / "readout.html").read_text(encoding="utf-8")).text
    for visits in tables["exposures"].variant.value_counts():
        assert f"{visits:,}" not in daily.output + page
    with pytest.raises(NotYetDueError):
        Study(tmp_path).units()

    tables = arrive(project, "2026-04-08")
    assert "continue to the next look" in project.pytest("--record").passed()
    assert_as_pandas(project, tables)
    project.commit("Look 1")

    arrive(project, "2026-04-18")
    assert "Expected end: 2026-04-19." in project.pytest().passed()

    tables = arrive(project, "2026-04-20")
    assert "This is look 2, the last" in project.pytest("--record").passed()
    assert_as_pandas(project, tables)
    users = shop.by_user(tables)
    assert f"Here only {len(users):,} users" in " ".join(shop.PAGE.read_text(encoding="utf-8").split())
    pd.testing.assert_frame_equal(
        Study(tmp_path).units().set_index("user_id").sort_index()[users.columns.drop("exposed_at")],
        users.drop(columns="exposed_at").sort_index(),
        check_dtype=False,
        check_index_type=False,
    )
    assert set(project.estimates().filter(like="trend.", axis="index").status) == {"descriptive"}
    assert "By days since exposure" in (project.record / "readout.html").read_text(encoding="utf-8")
    assert "amendment" not in {entry["event"] for entry in project.ledger()}
    assert {it["status"] for it in records.verified(project, "--recompute")["commitments"]} == {"kept"}

    # By SciPy's bivariate normal: the two looks' boundaries together spend exactly the plan's 5%.
    early, last = (project.section(it)["look"] for it in ("earlier/revision-1-look-1/effects", "effects"))
    z = stats.norm.isf([early["nominal_alpha"] / 2, last["nominal_alpha"] / 2])
    rho = np.sqrt(last["shares"][0] / last["shares"][1])
    inside = stats.multivariate_normal(cov=[[1, rho], [rho, 1]], seed=0).cdf(z, lower_limit=-z)
    assert 1 - inside == pytest.approx(0.05, abs=2e-5)

    arrive(project, "2026-04-25")
    assert "The data is not the data that was recorded" in project.pytest("--record").failed()


def test_the_plan_can_be_rehearsed(tmp_path):
    assumed = """
    [rehearsal]
    replications = 200
    columns.spend = { mean = 30, sd = 60, rate = 0.4, effect = 4, correlation = { spend_before = 0.3, orders = 0.85 } }
    columns.spend_before = { mean = 60, sd = 100, rate = 0.5 }
    columns.orders = { mean = 0.8, sd = 1.3 }
    columns.bought.rate = 0.4
    columns.came_back.rate = 0.25
    columns.refunded.rate = 0.04
    """
    ran = Project(tmp_path, shop.plan_text() + assumed).pytest("--rehearse").passed()
    assert "flagged" not in ran.output.partition("Rehearsal")[0]


ENDS = "data.assigned_at = 'at'\nlooks = { units = 1_000, ends = 2026-03-10 }"


@pytest.mark.parametrize(("days", "units"), [(7, None), (9.25, None), (10, 990), (12, 825)])
def test_a_test_with_no_windows_ends_by_its_date(run, days, units):
    rows = shop.logs()[0].drop_duplicates("user_id")[:990].rename(columns={"user_id": "customer_id"})
    rows = rows.assign(group=rows.variant.replace("new", "offer"), spend=np.arange(990) % 7)
    study = run(
        rows.assign(at=pd.date_range("2026-03-01", periods=991, freq=f"{int(days * 86_400 // 990)}s")[:-1]), ENDS
    )
    if units is None:
        assert [it.key for it in study.gates.failed] == ["size"]
        assert study.gates.enrolment.expected_end == ("2026-03-08" if days == 7 else "2026-03-10")
    else:
        assert (study.gates.units, study.effects.look.final) == (pytest.approx(units, abs=1), True)
        assert study.effects.look.nominal_alpha == pytest.approx(0.05, abs=1e-6)


def test_a_plan_with_looks_cannot_promise_events_that_are_still_to_come(tmp_path):
    project = Project(tmp_path, shop.plan_text())
    project.edit("plan.toml", 'time = "ordered_at"', 'time = "ordered_at"\ncomplete_through = 2999-01-01')
    assert "Remove it." in project.readout("lock").failed()
    project.edit("plan.toml", "complete_through = 2999-01-01", "")
    project.readout("lock").passed()
