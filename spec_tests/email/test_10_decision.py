import pytest


@pytest.mark.clause("10.1")
@pytest.mark.parametrize(("effect", "verdict"), [(0.20, "send"), (0.11, "promising"), (0.09, "do not send")])
def test_at_10_cents_an_email_is_sent_only_if_its_whole_interval_beats_the_cost(world, effect, verdict):
    def exactly(customers):
        noise = customers.spend - customers.groupby("segment").spend.transform("mean")
        return customers.assign(spend=4 + noise + effect * (customers.segment == "Mens E-Mail"))

    option = world(edit=exactly).decision["Mens E-Mail"]
    assert (option.verdict, option.effect.method, option.effect.level) == (verdict, "welch", 0.95)


@pytest.mark.clause("10.2")
def test_the_verdict_is_shown_from_1_to_50_cents_with_exact_break_even_costs(study):
    costs, option, effect = study.decision.costs, study.decision["Womens E-Mail"], study["H2"]
    assert costs == pytest.approx([cents / 100 for cents in range(1, 51)])
    assert [verdict == "send" for verdict in option.by_cost] == [cost < effect.lower for cost in costs]
    assert (option.break_even_cost.at_estimate, option.break_even_cost.at_bound) == (effect.estimate, effect.lower)


@pytest.mark.clause("10.3")
def test_a_targeted_policy_wins_when_its_paired_interval_beats_the_best_blanket(world):
    winner = world(lambda it: 5 * it.newbie - 2, targeting=True).holdout.winner
    assert (winner.branch, winner.incumbent, winner.targeted) == ("targeted-ahead", "P1", True)


@pytest.mark.clause("10.3")
def test_the_best_blanket_stands_when_everyone_gains_alike(world):
    assert world(mens=2, womens=0.5, targeting=True).holdout.winner.policy == "P1"


@pytest.mark.clause("10.3")
def test_nothing_is_sent_when_both_emails_do_harm(world):
    recommendation = world(mens=-2, womens=-2, targeting=True).decision.recommendation
    assert (recommendation.policy, recommendation.verdict) == ("P0", "do not send")


@pytest.mark.clause("10.4")
def test_a_winning_policy_is_only_promising_if_its_email_is_not_send_on_the_full_sample(world):
    decision = world(lambda it: 5 * it.newbie - 3, womens=-2, targeting=True).decision
    assert decision["Mens E-Mail"].verdict == "do not send"
    assert decision.recommendation.treatments == {"Mens E-Mail": "promising"}


@pytest.mark.clause("10.5")
def test_the_margin_that_a_send_needs_is_its_cost_over_its_effect(study):
    needed, effect = study.decision["Mens E-Mail"].break_even_margin, study["H1"]
    assert [needed.at_estimate, needed.at_bound] == pytest.approx([0.10 / effect.estimate, 0.10 / effect.lower])
