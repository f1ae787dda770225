import pytest

from readout import ReadoutError


@pytest.mark.clause("2.1")
def test_64_000_customers_had_equal_chances_of_no_email_the_mens_or_the_womens(study):
    """64,000 customers had equal chances of no email the men's or the women's."""
    assert study.gates.units == 64_000
    expected = dict.fromkeys(["No E-Mail", "Mens E-Mail", "Womens E-Mail"], pytest.approx(64_000 / 3))
    assert study.gates.sample_ratio.expected == expected


@pytest.mark.clause("2.2")
@pytest.mark.parametrize("outcome", ["visit", "conversion", "spend"])
def test_a_two_week_outcome_is_refused_as_a_covariate(world, outcome):
    with pytest.raises(ReadoutError, match=f'"{outcome}", which is an outcome'):
        world(gates={"balance": [outcome]})
