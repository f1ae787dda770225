"""A plan runs with as many exclusions as it may have."""

import pandas as pd

from fixtures.studies import computation, plan_of
from readout.results.sections import Sections


def test_each_of_a_hundred_rules_removes_only_what_is_left():
    rules = [{"name": f"under {at + 1}", "when": {"column": "age", "below": at + 1}} for at in range(100)]
    rows = pd.DataFrame({"arm": ["control", "offer"] * 150, "age": [at // 2 for at in range(300)], "y": range(300)})
    gates = computation(plan_of(exclusions=rules), rows).stage("gates", Sections())
    assert gates.arms == {"control": 50, "offer": 50}
    assert [it.by_arm for it in gates.flow] == [{"control": 1, "offer": 1}] * 100
