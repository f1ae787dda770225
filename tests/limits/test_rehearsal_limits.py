"""The one simulated study stays small, however many events its plan assumes."""

import pytest

from fixtures.rehearsals import rehearsing
from readout import ReadoutError
from readout.power import example_study

COUNTED = """
events.log = { path = "log.csv", columns.y.take = "count" }
rehearsal.units = 1_000_000
rehearsal.columns.y.mean = %d
"""


def test_a_study_with_many_events_a_unit_has_fewer_units(monkeypatch):
    monkeypatch.setattr(example_study, "MOST_CELLS", 200_000)
    gates = rehearsing(COUNTED % 100).runner.result("gates")
    assert gates.units == 2_000


def test_more_events_a_unit_than_the_limit_are_refused():
    with pytest.raises(ReadoutError, match="at most 5,000 events a unit in all, found 5,001"):
        rehearsing(COUNTED % 5_001)
