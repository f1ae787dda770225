import pytest

from readout.errors import HaltError


@pytest.mark.clause("2.1")
def test_arms_that_do_not_fit_an_even_split_halt_the_study(study):
    users = study.rows().head(10_000)
    lopsided = users[(users.arm == "ads") | (users.index % 5 > 0)]
    with pytest.raises(HaltError, match="broken gate"):
        _ = study.variant(lopsided, {"gates": {"rows": len(lopsided)}}).holdout


@pytest.mark.clause("2.2")
def test_60229_marked_users_are_held_out_and_the_models_see_only_the_rest(study):
    assert sum(study.seal.holdout.values()) == study.holdout.units == 60_229
    assert study.selection.units == 200_000 - 60_229
