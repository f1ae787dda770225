"""What a reader sees of each bundled study, from its record alone.

After a change that is meant, run `pytest tests/bundled/test_summaries.py --snapshot-update`, and read the diff.
"""

import pytest

from fixtures import pages
from readout.report import terminal

pytestmark = pytest.mark.parametrize("name", ["audience", "email"])


def test_the_terminal_summary(name, snapshot):
    lines = terminal.lines(pages.recorded(pages.SNAPSHOTS / name), verbose=False, page=False)
    assert "\n".join(text for text, _ in lines) == snapshot


def test_the_commitments(name, snapshot):
    outcomes = pages.recorded(pages.SNAPSHOTS / name).audit.outcomes
    assert "\n".join(f"{it.status:<8} {it.section}: {it.sentence}" for it in outcomes) == snapshot
