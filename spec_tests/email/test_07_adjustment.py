import pytest


@pytest.mark.clause("7.1")
def test_cuped_takes_one_slope_on_history_from_all_arms_and_reports_each_arms_reduction(study, rows):
    """CUPED takes one slope on history from all arms and reports each arm's reduction."""
    theta = rows.spend.cov(rows.history) / rows.history.var()
    adjusted = (rows.spend - theta * rows.history).groupby(rows.segment)
    reduction = 1 - adjusted.var() / rows.groupby("segment").spend.var()
    effect = study.effects["H1"]
    assert effect.cuped.estimate == pytest.approx(adjusted.mean()["Mens E-Mail"] - adjusted.mean()["No E-Mail"])
    assert effect.cuped_fit.variance_reduction == pytest.approx(reduction.to_dict())
    assert [it.hypothesis for it in study.effects.hypotheses if it.cuped] == ["H1", "H2"]


@pytest.mark.clause("7.2")
def test_a_cuped_estimate_of_the_other_sign_is_a_finding_and_the_unadjusted_one_decides(world):
    def confound(customers):
        customers["history"] += 20 * (customers.segment == "Mens E-Mail")
        return customers.assign(spend=customers.spend + 0.05 * customers.history)

    flipped = world(mens=-0.5, edit=confound)
    assert not flipped.effects["H1"].cuped_fit.same_sign
    assert flipped.decision["Mens E-Mail"].effect.id == "H1"
