"""The embedded engine's own work: fingerprints, repeated ids and its limit of memory."""

import numpy as np
import pandas as pd
import pytest

from fixtures import offers, studies
from fixtures.project import Project
from readout.data.engines import embedded

LABELS = [f"label{at}" for at in range(embedded.TEXTS_A_SCAN + 1)]
PLAN = studies.plan_of(data={"path": "units.csv", "unit": "id"}, gates={"balance": LABELS})


def units(ids):
    rng, n = np.random.default_rng(0), len(ids)
    labels = {name: rng.choice(["a", "b", None], n) for name in LABELS}
    return pd.DataFrame({"id": ids, "arm": rng.choice(["control", "offer"], n), "y": rng.random(n), **labels})


def fingerprints(rows):
    return studies.computation(PLAN, rows).tables.identity.tables["data"].columns


@pytest.mark.parametrize("column", ["y", "arm", LABELS[0], LABELS[-1]])
def test_swapping_two_units_cells_changes_that_columns_fingerprint_and_shuffling_rows_changes_none(column):
    rows = units(np.arange(500))
    before = fingerprints(rows)
    other = rows.index[rows[column].fillna("") != rows[column].fillna("")[0]][0]
    rows.loc[[0, other], column] = rows[column][[other, 0]].to_numpy()
    after = fingerprints(rows.sample(frac=1, random_state=0))
    assert [name for name in before if before[name] != after[name]] == [column]


@pytest.mark.parametrize("repeated", [0, 1])
@pytest.mark.parametrize(("step", "room"), [(3, 10**6), (10**9 + 7, 10**6), (10**9 + 7, 1_000)])
def test_a_repeated_id_is_found_among_near_ids_far_ones_and_more_than_fit_at_once(monkeypatch, step, room, repeated):
    monkeypatch.setattr(embedded, "BYTES_FOR_KEYS", room)
    ids = 17 + step * np.arange(500)
    ids[0] = ids[-repeated]
    assert studies.computation(PLAN, units(ids)).units.repeats("id") == repeated


@pytest.mark.parametrize(
    ("limit", "message"), [("lots", 'expected a size such as 4GB, found "lots"'), ("100KB", "READOUT_MEMORY=8GB")]
)
def test_a_limit_of_memory_that_is_misspelled_or_too_small_is_a_plain_error(tmp_path, limit, message):
    project = Project(tmp_path, offers.PLAN, offers.customers())
    ran = project.run("pytest", READOUT_MEMORY=limit)
    assert message in ran
    assert "Traceback" not in ran
