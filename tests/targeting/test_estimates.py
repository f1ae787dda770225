import pytest

from readout.errors import ReadoutError
from readout.results.estimates import Estimand, Estimate

FIELDS = ("intervention", "population", "baseline", "horizon", "metric", "unit", "interval", "scope")


def estimate(point, lower, upper, **words):
    estimand = Estimand(**{name: f"<{name}>" for name in FIELDS} | words)
    figure = {"id": "H1", "metric": "y", "treatment": "offer", "role": "primary", "method": "welch", "level": 0.95}
    return Estimate(**figure, estimand=estimand, estimate=point, lower=lower, upper=upper)


@pytest.mark.parametrize(
    ("numbers", "label"),
    [((4, 3, 5), "high"), ((-4, -5, -3), "high"), ((4, 2.9, 5), "medium"), ((4, 0, 8), "low"), ((0, 0, 0), "low")],
)
def test_the_confidence_label_follows_its_rule(numbers, label):
    assert estimate(*numbers).confidence == label


@pytest.mark.parametrize("field", FIELDS)
def test_every_field_is_in_the_sentence_and_a_change_in_any_bars_subtraction(field):
    ours, theirs = estimate(4, 3, 5), estimate(1, 0, 2, **{field: "another"})
    assert f"<{field}>" in ours.estimand.sentence
    assert ours - estimate(1, 0, 2) == 3
    assert ours.differences(theirs) == [field]
    with pytest.raises(ReadoutError, match=f"differ in {field}"):
        ours - theirs


def test_an_unknown_field_names_the_nearest():
    with pytest.raises(ReadoutError, match='Did you mean "horizon"'):
        estimate(4, 3, 5, horizons="a week")
