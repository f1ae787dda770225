"""The second computation of a family's adjusted p-values."""

import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from readout.commitments.effects import adjusted_p_values


@pytest.mark.parametrize(("correction", "method"), [("holm", "holm"), ("benjamini-hochberg", "fdr_bh")])
@pytest.mark.parametrize("size", [1, 2, 7, 60])
def test_it_is_statsmodels_with_ties_and_at_both_ends(correction, method, size):
    rng = np.random.default_rng(size)
    family = rng.choice([0, 1, *rng.random(size) ** 4], size).tolist()
    found = adjusted_p_values(family, correction)
    assert [found[p] for p in family] == pytest.approx(multipletests(family, method=method)[1], rel=1e-12)
