"""The e-mail study's record against email.json, which a script on scipy, statsmodels and scikit-learn computed.

The study's own run shows that the record recomputes, so these tests need only read it.
"""

import json

import pytest

from fixtures import public_data
from readout.record.layout import sections_of
from readout.record.store import Record

MENS, WOMENS = "Mens E-Mail", "Womens E-Mail"
MERCHANDISE = {"mens=1, womens=0": "mens only", "mens=0, womens=1": "womens only", "mens=1, womens=1": "both"}


@pytest.fixture(scope="module")
def recorded():
    return sections_of(Record(public_data.ROOT / "snapshots" / "email"))


@pytest.fixture(scope="module")
def reference():
    return json.loads(public_data.find("email.json").read_text())


def analytic(expected):
    return pytest.approx(expected, rel=1e-8, abs=0)


def assert_matches(estimate, expected):
    fields = {"p": "p_value", "p_holm": "p_adjusted", "df": "df", "estimate": "estimate"}
    assert [estimate.lower, estimate.upper] == analytic(expected["ci"])
    for name in fields.keys() & expected.keys():
        assert getattr(estimate, fields[name]) == analytic(expected[name]), name


def test_the_published_headline(recorded):
    h1 = recorded.effects["H1"].main
    assert [round(figure, 4) for figure in (h1.estimate, h1.lower, h1.upper)] == [0.7698, 0.4851, 1.0545]
    assert recorded.decision.recommendation.policy == "P1"
    assert recorded.decision.recommendation.treatments == {MENS: "send"}


def test_gates(recorded, reference):
    gates, expected = recorded.gates, reference["gates"]
    assert gates.arms == expected["counts"]
    assert [gates.sample_ratio.chi2, gates.sample_ratio.p_value] == analytic([expected["srm_chi2"], expected["srm_p"]])
    largest = {arm: max(abs(it.smd) for it in gates.balance if it.treatment == arm) for arm in (MENS, WOMENS)}
    assert largest == analytic(expected["max_abs_smd"])


@pytest.mark.parametrize("name", ["H1", "H2", "H3"])
def test_revenue(recorded, reference, name):
    effect, expected = recorded.effects[name], reference["effects"][name]
    assert_matches(effect.main, expected["spend"])
    assert_matches(effect.lift, expected["lift"])
    assert [effect.bootstrap.lower, effect.bootstrap.upper] == pytest.approx(expected["bootstrap_ci"], abs=0.02)


@pytest.mark.parametrize("name", ["H1", "H2"])
def test_rates_and_cuped(recorded, reference, name):
    effects, expected = recorded.effects, reference["effects"]
    assert_matches(effects[f"{name}-visits"].main, expected[name]["visit"])
    assert_matches(effects[f"{name}-conversions"].main, expected[name]["conversion"])
    assert_matches(effects[name].cuped, expected[name]["cuped"])
    assert effects[name].cuped_fit.theta == analytic(expected["cuped_theta"])
    assert effects[name].cuped_fit.variance_reduction == analytic(expected["cuped_variance_reduction"])


def test_segments(recorded, reference):
    for found, expected in zip(recorded.segments.interactions, reference["heterogeneity"], strict=True):
        assert (found.treatment, found.dimension, found.df) == (expected["arm"], expected["dimension"], expected["df"])
        assert [found.chi2, found.p_value, found.p_adjusted] == analytic(
            [expected[it] for it in ("chi2", "p", "p_holm")]
        )
        assert len(found.segments) == len(expected["levels"])
        for segment in found.segments:
            assert_matches(segment.effect, expected["levels"][MERCHANDISE.get(segment.level, segment.level)])


def test_seal_and_selection(recorded, reference):
    expected, selection = reference["targeting"], recorded.selection
    assert (recorded.seal.sha256, recorded.holdout.units) == (expected["holdout_sha256"], expected["n_holdout"])
    assert {model.arm: model.chosen for model in selection.tuning} == expected["params"]
    assert {model.arm: model.cv_error for model in selection.tuning} == pytest.approx(expected["cv_mse"], rel=1e-6)
    assert {rule.arm: rule.k for rule in selection.rules if rule.rule == "top"} == expected["k"]
    by_segment, values = next(rule for rule in selection.rules if rule.policy == "P3"), expected["cv_segment_rule"]
    assert by_segment.dimension == max(values, key=values.get)
    assert {action.arm for action in by_segment.actions} == {MENS}
    # The reference gives each rule's whole value, and the record its gain over sending nothing.
    behind = {option.dimension: option.cv_net - by_segment.options[0].cv_net for option in by_segment.options}
    assert behind == pytest.approx({name: value - values["merchandise"] for name, value in values.items()}, abs=1e-6)


def test_qini(recorded, reference):
    found = {
        "qini_out_of_fold": recorded.selection.out_of_fold,
        "qini_holdout": [it.qini for it in recorded.holdout.rankings],
    }
    for name, curves in found.items():
        coefficients = {qini.arm: qini.coefficient.estimate for qini in curves}
        assert coefficients == pytest.approx(reference["targeting"][name], abs=0.002)


def test_policy_values(recorded, reference):
    expected = reference["targeting"]["policies"]
    assert [value.policy for value in recorded.holdout.policies] == list(expected)
    for value in recorded.holdout.policies:
        assert value.net.estimate == pytest.approx(expected[value.policy]["net_vs_p0"], abs=1e-6)
        assert sum(value.sends.values()) == pytest.approx(expected[value.policy]["share_sent"], abs=1e-6)
        assert [value.net.lower, value.net.upper] == pytest.approx(expected[value.policy]["ci"], abs=0.08)
