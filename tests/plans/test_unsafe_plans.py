"""Plans that would run, and mislead."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fixtures import offers
from fixtures.project import Project
from fixtures.studies import MEAN, computed, plan_of
from readout import ReadoutError
from readout.commitments import decision, gates
from readout.plan.load import load
from readout.workflow.diagnosis import _decision_line
from readout.workflow.runner import Runner

H1 = {"H1": {"metric": "y", "treatment": "offer"}}


def guarded(margin=0.02, **metric):
    return {
        "metrics": MEAN | {"left": {"kind": "proportion", "column": "left"} | metric},
        "hypotheses": H1 | {"G": {"metric": "left", "treatment": "offer", "harm_margin": margin}},
    }


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        (guarded(), "expected `better`"),
        (guarded(2, better="lower"), "For 2 points, write 0.02"),
        ({"decision": {"cost": 1, "margin": 40}}, "For 40%, write 0.4"),
        ({"derived": {"d": {"when": {"column": "arm", "is": "ofer"}}}}, 'Did you mean "offer"'),
        (
            {"columns": {"c": {"levels": ["paid"]}}, "derived": {"d": {"when": {"column": "c", "is": "payed"}}}},
            'Did you mean "paid"',
        ),
    ],
)
def test_it_is_refused(tables, words):
    with pytest.raises(ReadoutError, match=words):
        plan_of(**tables)


@pytest.fixture(scope="module")
def three_arms():
    tables = guarded(better="lower")
    tables["hypotheses"]["H2"] = {"metric": "y", "treatment": "gift"}
    plan = plan_of(design={"allocation": {"control": 1, "offer": 1, "gift": 1}}, **tables)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"arm": plan.design.arms * 100, "y": rng.normal(size=300), "left": rng.integers(0, 2, 300)})
    return plan, computed(plan, rows)


def test_an_arm_without_another_arms_guardrail_is_flagged(three_arms):
    plan, done = three_arms
    runner = SimpleNamespace(plan=plan, record=None, result=lambda stage: getattr(done, stage))
    found = {it.key: it.check() for it in decision.commitments(runner)}
    assert (found["decides:offer"].status, found["decides:gift"].status) == ("kept", "flagged")
    assert 'no guardrail on "left"' in found["decides:gift"].note


def test_a_decision_with_a_holdout_is_never_said_to_stay(three_arms):
    sections = SimpleNamespace(decision=three_arms[1].decision, holdout=True)
    (line,) = _decision_line(sections, sections)
    assert line.startswith("The winning policy may change")


def test_a_misspelled_kind_of_event_is_flagged_with_the_nearest(tmp_path):
    events = """
[events.orders]
path = "orders.csv"
columns.paid = { take = "any", where = { column = "status", is = "payed" } }
"""
    project = Project(tmp_path, offers.PLAN + events, offers.customers(100))
    project.write("orders.csv", "customer_id,status\n1,paid\n2,refunded\n")
    runner = Runner(load(tmp_path / "plan.toml"), tmp_path, None)
    (outcome,) = (it.run(runner) for it in gates.commitments(runner) if it.key == "conditions")
    assert (outcome.status, outcome.note) == ("flagged", 'no cell of "status" is "payed"; the nearest is "paid"')


def test_an_empty_arm_gets_the_advice_to_exclude(tmp_path):
    rows = offers.customers(100)
    Project(tmp_path, offers.PLAN, rows.assign(group=rows.group.where(rows.index > 2)))
    runner = Runner(load(tmp_path / "plan.toml"), tmp_path, None)
    (outcome,) = (it.run(runner) for it in gates.commitments(runner) if it.key == "complete")
    assert "[[exclusions]]" in outcome.note
