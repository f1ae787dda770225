"""Unusual data on which the two computations must agree, since a false alarm halts a sound study."""

import numpy as np
import pytest

from fixtures import designs, offers


@pytest.mark.parametrize("scale", [1e3, 1e4, 1e7])
@pytest.mark.parametrize("seed", range(3))
def test_segments_of_very_different_scales_in_unequal_arms(base, crosschecked, scale, seed):
    rng, rows = np.random.default_rng(seed), designs.allocated(9_000, 1_000)[0]
    large = rng.random(len(rows)) < 0.03
    rows["tier"] = np.where(large, "enterprise", "consumer")
    rows["spend"] = rng.lognormal(1, 1, len(rows)) * np.where(large, scale, 1)
    tables = {
        "design": {"allocation": {"control": 9, "offer": 1}},
        "segments": {"metric": "revenue", "dimensions": ["tier"]},
    }
    assert [it.status for it in crosschecked(base.variant(rows, tables)).values()] == ["kept", "kept"]


def test_a_covariate_with_empty_cells_and_a_level_that_is_named_like_them(base, crosschecked):
    rows = offers.customers(400)
    rows["region"] = rows.region.map({"north": "north", "south": "(missing)"})
    study = base.variant(rows, {"hypotheses": {"H1": {"adjust": ["region"]}}})
    assert [it.status for it in crosschecked(study).values()] == ["kept"]
