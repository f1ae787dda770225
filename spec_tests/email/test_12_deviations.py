import pytest


@pytest.mark.clause("12.1")
def test_the_gate_takes_Surburban_exactly_and_only_the_display_says_Suburban(study, world):
    respelled = world(edit=lambda customers: customers.replace({"Surburban": "Suburban"}))
    assert [check.key for check in respelled.gates.failed] == ["levels:zip_code"]
    assert study.plan.display.labels["zip_code"] == {"Surburban": "Suburban"}
    assert "Surburban" in study["segment.Mens E-Mail.zip_code.Surburban"].estimand.population


@pytest.mark.clause("12.2")
def test_merchandise_has_three_levels_so_its_test_has_two_degrees_of_freedom(study):
    tests = [it for it in study.segments.interactions if it.dimension == "merchandise"]
    assert [(len(it.segments), it.df) for it in tests] == [(3, 2), (3, 2)]


@pytest.mark.clause("12.3")
def test_the_targeting_and_decision_rules_are_marked_as_set_after_the_effects_were_known(rendered):
    assert "made with effects already seen. That covers the rules for targeting and decision." in rendered["page"]
    assert "Deviation with effects seen: The policies, the learner" in rendered["markdown"]
