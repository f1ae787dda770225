import pytest

from readout import HaltError


def first_row(**cells):
    def edit(customers):
        customers.loc[0, list(cells)] = list(cells.values())
        return customers

    return edit


def broken(study):
    return [check.key for check in study.gates.failed]


@pytest.mark.clause("5.1")
def test_one_row_short_of_64_000_halts(rows, copy):
    assert broken(copy(rows.iloc[1:])) == ["rows"]


@pytest.mark.clause("5.1")
@pytest.mark.parametrize(
    ("cells", "gate"),
    [
        pytest.param({"history": None}, "complete", id="an empty cell"),
        pytest.param({"spend": -1}, "range:spend", id="negative spend"),
        pytest.param({"conversion": 0}, "implication:1", id="spend with no purchase"),
        pytest.param({"visit": 0}, "implication:2", id="a purchase with no visit"),
        pytest.param({"channel": "Post"}, "levels:channel", id="an undocumented level"),
    ],
)
def test_one_bad_row_halts(world, cells, gate):
    assert broken(world(edit=first_row(**cells))) == [gate]


@pytest.mark.clause("5.2")
@pytest.mark.parametrize(("moved", "halts"), [(117, False), (118, True)])
def test_a_sample_ratio_halts_only_below_p_of_0_001(world, moved, halts):
    # Moving m of 2,000 gives a chi-square of m² / 1,000 on 2 degrees of freedom, whose 0.001 point is 13.82.
    def move(customers):
        customers.loc[customers.index[customers.segment == "No E-Mail"][:moved], "segment"] = "Mens E-Mail"
        return customers

    assert broken(world(edit=move)) == (["sample-ratio"] if halts else [])


@pytest.mark.clause("5.3")
def test_all_18_covariates_and_levels_are_compared_for_each_email(study):
    assert len(study.gates.balance) == 2 * (5 + 7 + 3 + 3)


@pytest.mark.clause("5.3")
def test_an_smd_above_0_1_is_flagged_beside_an_adjusted_estimate_and_does_not_halt(world):
    def confound(customers):
        customers["history"] += 10 * (customers.segment == "Mens E-Mail")
        return customers.assign(spend=customers.spend + 0.05 * customers.history)

    skewed = world(edit=confound)
    assert ("Mens E-Mail", "history") in [(it.treatment, it.column) for it in skewed.gates.balance if it.flagged]
    assert skewed["H1"].lower > 0.3
    assert skewed["H1.adjusted"].estimate == pytest.approx(0, abs=0.1)


@pytest.mark.clause("5.4")
def test_no_effect_can_be_read_after_a_halt(world):
    with pytest.raises(HaltError):
        world(edit=first_row(spend=-1))["H1"]
