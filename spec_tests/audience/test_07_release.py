"""Test names enter the record, so the climbers' two counts stand only in the bodies."""

import json
import re
from pathlib import Path

import pytest

from readout.release import Request, audience_of
from readout.release.stops import stops

MERGED = Request(merge={"climbers": ["climbers_rural", "climbers_urban"]})


@pytest.mark.clause("7.1")
def test_the_audience_is_the_top_40_000_users_in_six_segments(study):
    assert {segment: size for (segment, _), size in audience_of(study).sizes.items()} == {
        "hikers_18_24": 5_978,
        "hikers_25_34": 13_839,
        "hikers_35_54": 17_818,
        "hikers_55_plus": 2_067,
        "climbers_urban": 256,
        "climbers_rural": 42,
    }


@pytest.mark.clause("7.2")
def test_the_first_release_stops_on_the_rural_climbers_and_proposes_a_merge(study):
    (stop,) = stops(audience_of(study), Request(), study.plan.targeting.floor, earlier={})
    assert 'Under the privacy floor of 50: "climbers_rural".' in stop
    assert "--merge climbers=climbers_rural --merge climbers=climbers_urban" in stop


@pytest.mark.clause("7.2")
def test_the_release_passes_once_the_climbers_are_merged(study):
    audience = audience_of(study, MERGED)
    assert not list(stops(audience, MERGED, study.plan.targeting.floor, earlier={}))
    assert min(audience.sizes.values()) == audience.sizes["climbers", "ads"] == 298


@pytest.mark.clause("7.3")
def test_neither_count_of_climbers_is_in_the_record(study):
    counts = {it.units for ranking in study.holdout.rankings for it in ranking.lines}
    record = Path(__file__).parent / study.plan.record
    for file in record.glob("**/release/*.json"):
        counts |= {segment["size"] for segment in json.loads(file.read_text()).get("segments", [])}
    assert not counts & {42, 256}
    assert not any(re.search(r"climbers\w*\W+(42|256)\b", it.read_text()) for it in record.glob("readout.*"))
