import hashlib

import numpy as np
import pytest

from readout import Estimate, ReadoutError

ARMS = ["No E-Mail", "Mens E-Mail", "Womens E-Mail"]


def held_out(customers):
    rng = np.random.default_rng(20260923)
    arms = [np.flatnonzero(customers.segment == arm) for arm in ARMS]
    return np.sort(np.concatenate([rng.permutation(arm)[: round(0.3 * len(arm))] for arm in arms]))


def policy(study, name):
    return next(value for value in study.holdout.policies if value.policy == name)


@pytest.mark.clause("9.1")
def test_30_percent_of_each_arm_is_held_out_by_a_seeded_permutation_and_sealed(study, rows):
    ids = ",".join(map(str, held_out(rows)))
    assert study.seal.sha256 == hashlib.sha256(ids.encode()).hexdigest()


@pytest.mark.clause("9.2")
def test_each_arms_boosted_model_takes_the_best_of_16_settings_by_5_fold_error(study):
    """Each arm's boosted model takes the best of 16 settings by 5 fold error."""
    targeting = study.plan.targeting
    assert (targeting.folds, len(targeting.features), "history_segment" in targeting.features) == (5, 7, False)
    assert sorted(model.arm for model in study.selection.tuning) == sorted(ARMS)
    for model in study.selection.tuning:
        assert model.learner.endswith("HistGradientBoostingRegressor")
        assert (len(model.trials), model.cv_error) == (16, min(trial.cv_error for trial in model.trials))


@pytest.mark.clause("9.3")
def test_exactly_seven_policies_reach_the_holdout(study):
    assert [(rule.policy, rule.rule, rule.arm) for rule in study.selection.rules] == [
        ("P0", "nothing", None),
        ("P1", "everyone", "Mens E-Mail"),
        ("P2", "everyone", "Womens E-Mail"),
        ("P3", "segment", None),
        ("P4a", "top", "Mens E-Mail"),
        ("P4b", "top", "Womens E-Mail"),
        ("P5", "best-arm", None),
    ]


@pytest.mark.clause("9.4")
def test_P3s_cut_and_each_k_have_the_best_cross_validated_net_value(study):
    rules = {rule.policy: rule for rule in study.selection.rules}
    assert rules["P3"].dimension == max(rules["P3"].options, key=lambda it: it.cv_net).dimension
    for rule in (rules["P4a"], rules["P4b"]):
        assert [option.k for option in rule.options] == list(range(10, 101, 10))
        assert rule.k == max(rule.options, key=lambda it: it.cv_net).k


@pytest.mark.clause("9.4")
def test_no_holdout_outcome_can_change_the_selection(world):
    def rewrite_the_holdout(customers):
        customers.loc[held_out(customers), "spend"] *= 3
        return customers

    assert world(0.5, targeting=True, edit=rewrite_the_holdout).selection == world(0.5, targeting=True).selection


@pytest.mark.clause("9.5")
def test_qini_has_an_interval_out_of_fold_where_it_is_labelled_optimistic_and_on_the_holdout(study):
    on_holdout = [ranking.qini for ranking in study.holdout.rankings]
    for curves, role in ((study.selection.out_of_fold, "optimistic"), (on_holdout, "pre-specified exploratory")):
        assert [(it.arm, it.scaling, it.coefficient.role) for it in curves] == [
            (arm, "treated-count", role) for arm in ARMS[1:]
        ]
        assert all(isinstance(it.coefficient, Estimate) and len(it.curve.x) == 101 for it in curves)


@pytest.mark.clause("9.6")
def test_a_policys_value_weights_matching_customers_by_three_less_10_cents_a_send(study, rows):
    """A policy's value weights matching customers by three less 10 cents a send."""
    holdout = rows.loc[held_out(rows)]
    mens, none = ((3 * holdout.spend * (holdout.segment == arm)).mean() for arm in ("Mens E-Mail", "No E-Mail"))
    assert study["policy.P1.net"].estimate == pytest.approx(mens - 0.10 - none)
    assert (study.plan.targeting.resamples, study.plan.targeting.bootstrap) == (2_000, "multinomial")


@pytest.mark.clause("9.7")
def test_the_hajek_value_stands_beside_it_with_a_flag_if_their_signs_differ(study, rows):
    means = rows.loc[held_out(rows)].groupby("segment").spend.mean()
    blanket = policy(study, "P1")
    hajek = next(check for check in blanket.checks if "hajek" in check.id)
    assert hajek.estimate == pytest.approx(means["Mens E-Mail"] - 0.10 - means["No E-Mail"])
    assert blanket.signs_disagree == (hajek.estimate * blanket.net.estimate < 0)


@pytest.mark.clause("9.8")
def test_curves_by_k_and_by_cost_are_descriptive_and_P5_is_reassigned_at_each_cost(study):
    by_cost = policy(study, "P5").by_cost
    assert {by_cost.role, *(it.curve.role for it in study.holdout.by_k)} == {"descriptive"}
    # A policy that stayed as it is would lose the same amount with each cent.
    assert np.ptp(np.diff(policy(study, "P1").by_cost.estimate)) < 1e-8 < np.ptp(np.diff(by_cost.estimate))


@pytest.mark.clause("9.9")
def test_holdout_results_are_pre_specified_exploratory_and_cannot_be_had_again_under_other_rules(study):
    assert {value.net.role for value in study.holdout.policies} == {"pre-specified exploratory"}
    with pytest.raises(ReadoutError, match="holdout"):
        study.variant(plan={"decision": {"cost": 0.05}})
