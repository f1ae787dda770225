"""`to_plan`, and what becomes of its plan on the units that were looked at and on others."""

import numpy as np
import pandas as pd
import pytest

from fixtures import offers
from fixtures.project import Project
from readout import ReadoutError, Study, analyze
from readout.workflow.runner import open_study

ROWS = offers.customers(600)
LATER = offers.customers(600, seed=1)
NEWCOMERS = LATER.assign(customer_id=LATER.customer_id + 600)
SHUFFLED = ROWS.sample(frac=1, random_state=0)


def planned(folder, rows=ROWS, **arguments):
    analyze(rows, **{"arm": "group", "metrics": "spend"} | arguments).to_plan(folder)
    return Project(folder)


def recognised(project, rows):
    project.save(rows, "data.csv")
    return open_study(project.folder).retrospective


@pytest.fixture(scope="module")
def with_ids(tmp_path_factory):
    return planned(tmp_path_factory.mktemp("with_ids"), unit="customer_id")


def test_a_sample_ratio_mismatch_is_not_passed_on_as_an_unknown_allocation(tmp_path):
    uneven = ROWS[(ROWS.group == "offer") | (ROWS.index % 3 == 0)]
    with pytest.warns(UserWarning, match="SRM"), pytest.raises(ReadoutError, match="allocation="):
        planned(tmp_path, uneven)
    assert not (tmp_path / "plan.toml").exists()


def test_the_plan_asks_what_the_look_asked(tmp_path):
    rows = ROWS.assign(group=ROWS.group.replace("offer", 'say "hi"\n[x]'))
    metrics = {"a.b / c": "bought", "slow": "p90(spend)"}
    metrics["capped"] = {"kind": "ratio", "numerator": "spend", "denominator": "history", "cap": {"numerator": 30}}
    quick = analyze(rows, arm="group", metrics=metrics, lower_is_better="slow", missing="drop")
    file = quick.to_plan(tmp_path / "autumn")
    plan, own = Study(file).plan, {"title", "seed", "looked_at"}
    assert plan.model_dump(exclude=own) == quick.plan.model_dump(exclude=own)
    assert (plan.title, plan.retrospective) == ("autumn", False)
    assert "/data.csv" in (file.parent / ".gitignore").read_text()
    text = file.read_text()
    with pytest.raises(ReadoutError, match="exists, and was left as it is"):
        quick.to_plan(file.parent)
    assert file.read_text() == text


def test_the_plan_names_a_file_that_was_looked_at_unless_it_has_changed(tmp_path):
    ROWS.to_csv(file := tmp_path / "rows.csv", index=False)
    quick = analyze(file, arm="group", metrics="spend")
    assert Study(quick.to_plan(tmp_path / "next")).plan.data.path == "../rows.csv"
    LATER.to_csv(file, index=False)
    with pytest.raises(ReadoutError, match="has changed since this look"):
        quick.to_plan(tmp_path / "other")
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param(SHUFFLED, True, id="reordered"),
        pytest.param(ROWS.assign(spend=ROWS.spend * 2), True, id="rescaled"),
        pytest.param(ROWS.assign(customer_id=NEWCOMERS.customer_id), True, id="renumbered"),
        pytest.param(SHUFFLED.head(450), True, id="a subset"),
        pytest.param(pd.concat([ROWS, NEWCOMERS]), True, id="a superset"),
        pytest.param(ROWS.assign(group=ROWS.group.where(ROWS.index > 0)), False, id="rows that fail a gate"),
        pytest.param(NEWCOMERS, False, id="new units"),
        pytest.param(LATER, False, id="the same ids, randomized again"),
    ],
)
def test_units_with_ids_are_recognised(with_ids, rows, expected):
    assert recognised(with_ids, rows) is expected


def test_units_without_ids_are_recognised_in_any_order_and_once_the_plan_names_them(tmp_path):
    project = planned(tmp_path)
    assert (recognised(project, SHUFFLED), recognised(project, LATER)) == (True, False)
    project.edit("plan.toml", "[data]", '[data]\nunit = "customer_id"')
    assert recognised(project, SHUFFLED)


def test_equal_counts_of_a_binary_outcome_are_no_evidence(tmp_path):
    rows = ROWS.sort_values("group").assign(never=0)
    project = planned(tmp_path, rows, metrics=["bought", "never"])
    others = rows.assign(bought=rows.groupby("group").bought.transform(np.random.default_rng(0).permutation))
    assert (recognised(project, rows), recognised(project, others)) == (True, False)


def test_a_recording_on_the_same_units_is_marked_though_the_marks_were_amended_away(tmp_path):
    project = planned(tmp_path, unit="customer_id")
    project.save(SHUFFLED, "data.csv")
    project.readout("lock").passed()
    project.write("plan.toml", (tmp_path / "plan.toml").read_text().partition("[looked_at]")[0])
    project.readout("amend", "--why", "tidy").passed()
    project.pytest("--record").passed()
    assert project.estimates().post_hoc.H1.startswith("retrospective")
    outcomes = {it["key"]: it for it in project.section("commitments")["outcomes"]}
    assert "the study is retrospective" in outcomes["unamended"]["note"]
    assert "retrospective" in (project.record / "readout.md").read_text(encoding="utf-8")
    (tmp_path / "data.csv").unlink()
    assert open_study(tmp_path).retrospective


def test_a_recording_on_new_units_is_not_marked(tmp_path):
    project = planned(tmp_path, unit="customer_id")
    project.save(NEWCOMERS, "data.csv")
    assert project.recorded().estimates().post_hoc.isna().all()
    assert "retrospective" not in (project.record / "readout.md").read_text(encoding="utf-8")
