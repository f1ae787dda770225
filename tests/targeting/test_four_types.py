import pytest
from scipy import stats

from readout.errors import ReadoutError
from readout.worlds.four_types import TYPES, Count, Flag, Measure, UnitType, Wait, four_types


def test_the_audience_sources_parameters_give_its_published_rows_and_holdout():
    features = {
        "age": Measure([44, 33, 40, 47], sd=9, low=18, high=80, decimals=0),
        "rural": Flag(0.12),
        "climber": Flag([0.004, 0.008, 0.002, 0.003]),
        "orders": Count([4, 0.3, 0.3, 1.8]),
        "days": Wait([8, 20, 60, 25], high=365),
        "interest": Measure([0.4, 1.4, -0.4, 0.3], sd=0.5),
        "opted_out": Flag([0.05, 0.04, 0.08, 0.7]),
    }
    users = four_types(200_000, 14, features=features)
    assert users.holdout.sum() == 60_229
    assert users.loc[0, [*features, "treated", "converted"]].tolist() == [31, 0, 0, 0, 290, -0.05, 0, 1, 0]
    assert users.loc[4, [*features, "holdout"]].tolist() == [43, 0, 0, 0, 190, -0.78, 0, 1]


def test_each_type_converts_at_its_stated_rate_in_each_arm():
    units = four_types(100_000, 0, treated_share=0.7)
    assert stats.binomtest(units.treated.sum(), len(units), 0.7).pvalue > 1e-4
    for (name, treated), cell in units.groupby(["true_type", "treated"]):
        rate = TYPES[name].base + treated * TYPES[name].effect
        assert stats.binomtest(cell.converted.sum(), len(cell), rate).pvalue > 1e-4
        assert set(cell.true_effect) == {TYPES[name].effect}


def test_a_wait_follows_scipys_gamma():
    waits = four_types(5000, 0, features={"wait": Wait(1e6, shape=3)}).wait
    assert stats.kstest(waits, stats.gamma(3, scale=1e6).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("world", "message"),
    [
        ({"types": {"all": UnitType(0.5, 0.1, 0)}}, "add up to 0.5"),
        ({"types": {"all": UnitType(1, 0.1, -0.2)}}, "between 0 and 1"),
        ({"features": {"flag": Flag([0.1, 0.2])}}, "each of the 4 types"),
        ({"features": {"treated": Flag(0.1)}}, "Rename the feature"),
    ],
)
def test_an_impossible_world_is_refused(world, message):
    with pytest.raises(ReadoutError, match=message):
        four_types(10, 0, **world)
