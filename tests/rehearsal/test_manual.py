"""docs/rehearsal.md names every key, and its examples rehearse."""

import re
from pathlib import Path

import pytest

from fixtures import offers
from fixtures.rehearsals import plan_with
from readout.plan.rehearsal import Assumed, Rehearsal
from readout.power import Rehearsing

TEXT = (Path(__file__).parents[2] / "docs" / "rehearsal.md").read_text(encoding="utf-8")


def test_the_tables_list_exactly_the_keys():
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", TEXT, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted([*Rehearsal.model_fields, *Assumed.model_fields])


@pytest.mark.parametrize("example", re.findall(r"```toml\n(.*?)```", TEXT, re.DOTALL), ids=lambda _: "example")
def test_each_example_rehearses(example, tmp_path):
    offers.customers().to_csv(tmp_path / "last_month.csv")
    plan = plan_with(example.replace("[rehearsal]\n", "[rehearsal]\nreplications = 200\n"), offers.PLAN)
    rehearsal = Rehearsing(plan, tmp_path)
    rehearsal.runner.pass_gates()
    (found,) = rehearsal.figures.hypotheses
    assert found.power.value > 5 * found.false_positive.value
