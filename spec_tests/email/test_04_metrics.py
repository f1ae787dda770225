import pytest

from readout import Descriptive, ReadoutError


@pytest.mark.clause("4.1")
def test_revenue_per_customer_counts_those_who_spent_nothing(study, rows):
    for arm, spend in rows.groupby("segment").spend:
        revenue = study[f"arm.revenue.{arm}"]
        assert (revenue.units, revenue.value) == (len(spend), pytest.approx(spend.sum() / len(spend)))


@pytest.mark.clause("4.2")
def test_visits_and_conversions_are_secondary(study):
    roles = {effect.main.role for effect in study.effects.hypotheses if effect.main.metric in ("visits", "conversions")}
    assert roles == {"secondary"}


@pytest.mark.clause("4.3")
def test_spend_per_buyer_is_described_and_cannot_be_tested(study, rows, world):
    basket = study["arm.basket.Mens E-Mail"]
    assert isinstance(basket, Descriptive)
    assert basket.value == pytest.approx(rows.query("segment == 'Mens E-Mail' and conversion == 1").spend.mean())
    with pytest.raises(ReadoutError, match="descriptive"):
        world(hypotheses={"H4": {"metric": "basket", "treatment": "Mens E-Mail"}})


@pytest.mark.clause("4.4")
def test_there_are_no_guardrails_and_the_readout_says_so(study, rendered):
    assert study.decision.guardrails == []
    for text in rendered.values():
        assert "no guardrail could be checked" in text
