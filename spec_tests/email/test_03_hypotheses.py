import pytest


def question(estimate):
    return estimate.role, estimate.metric, estimate.treatment, estimate.versus


@pytest.mark.clause("3.1")
def test_H1_and_H2_are_primary_and_compare_each_email_with_none_on_revenue(study):
    assert question(study["H1"]) == ("primary", "revenue", "Mens E-Mail", "No E-Mail")
    assert question(study["H2"]) == ("primary", "revenue", "Womens E-Mail", "No E-Mail")


@pytest.mark.clause("3.2")
def test_H3_is_secondary_and_compares_the_two_emails(study):
    assert question(study["H3"]) == ("secondary", "revenue", "Mens E-Mail", "Womens E-Mail")


@pytest.mark.clause("3.3")
def test_tests_are_two_sided_so_a_harmful_email_is_detected(world):
    harmed = world(mens=-0.5).effects["H1"]
    assert harmed.rejected
    assert harmed.main.upper < 0
