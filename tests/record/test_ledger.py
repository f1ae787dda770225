"""No edit to a ledger's bytes goes unnoticed."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fixtures import offers
from readout.errors import RecordError
from readout.record import ledger


@pytest.fixture(scope="module")
def sound(originals):
    return (originals(offers.PLAN, True).record / "ledger.jsonl").read_bytes()


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(place=st.integers(0, 10_000), removed=st.integers(0, 3), added=st.binary(max_size=3))
def test_any_small_edit_breaks_the_chain(sound, place, removed, added):
    place %= len(sound)
    edited = sound[:place] + added + sound[place + removed :]
    assume(edited != sound)
    with pytest.raises(RecordError, match="unbroken chain"):
        ledger.parse(edited)


def test_a_line_that_is_dropped_or_repeated_breaks_the_chain(sound):
    lines = sound.splitlines(keepends=True)
    assert len(ledger.parse(sound)) == len(lines) == 5
    for at in range(len(lines) - 1):
        for edited in (lines[:at] + lines[at + 1 :], lines[: at + 1] + lines[at:]):
            with pytest.raises(RecordError, match="does not follow"):
                ledger.parse(b"".join(edited))
