"""Plans alone against public trials: estimatr and R's survival package in designs.json, and the CR2 of trials.json."""

import pandas as pd
import pytest

from fixtures import public_data


def plan(design, metric, *exclusions, **hypothesis):
    """Of the units in the design's arms, control first. A metric that is a name is the mean of that column."""
    control, treatment, *_ = design["arms"]
    exclusions = [{"column": design["arm"], "not_one_of": design["arms"]}, *exclusions]
    exclusions += [{"column": name, "missing": True} for name in hypothesis.get("adjust", [])]
    metric = {"kind": "mean", "column": metric} if isinstance(metric, str) else metric
    method = "cr2" if "cluster" in design else "welch"
    return {
        "data": {"unit": None},
        "exclusions": [{"name": f"rule {at}", "when": it} for at, it in enumerate(exclusions)],
        "design": {"allocation": "unknown"} | design | {"control": control},
        "metrics": {"revenue": None, "m": {"missing": "drop"} | metric},
        "hypotheses": {"H1": {"metric": "m", "treatment": treatment, "method": method} | hypothesis},
        "decision": {"rule": "none"},
    }


def until(horizon, time="days", event="cens"):
    return {"kind": "time-to-event", "time": time, "event": event, "horizon": horizon}


LETTERS, REPLIED = {"arm": "treat_out", "arms": [0, 1]}, {"kind": "proportion", "column": "responded"}
DISTRICT = ["nonblacknonwhite", "leg_democrat", "leg_senator", "south", "blackpercent", "black_medianhh"]
DISTRICT += ["white_medianhh", "statessquireindex", "totalpop", "urbanpercent"]
WASHB = {"arm": "tr", "arms": ["Control", "Nutrition"], "cluster": "clusterid"}
WASHB_BLOCKS = WASHB | {"block": "block"}
HOUSEHOLD = ["sex", "momage", "momheight", "momedu", "hfiacat", "elec", "floor"]
FACTORIAL = {"Control": 1, "Nutrition": -1, "WSH": -1, "Nutrition + WSH": 1}
ACTG, OPT = {"arm": "arms", "arms": [0, 1]}, {"arm": "arm", "arms": ["C", "T"], "block": "clinic"}
# Later than the last event of either arm, and so it censors none.
ACTG_END = 1_200
PLANS = {
    "broockman.ate": plan(LETTERS, REPLIED),
    "broockman.interaction": plan(LETTERS, REPLIED, interaction="leg_black"),
    "broockman.interaction_adjusted": plan(
        LETTERS, REPLIED, interaction="leg_black", adjust=DISTRICT, adjustment="additive"
    ),
    "broockman.continuous_moderator": plan(LETTERS, REPLIED, interaction="blackpercent"),
    "washb.fe.N": plan(WASHB_BLOCKS, "laz", adjustment="additive"),
    "washb.fe_covariates.N": plan(WASHB_BLOCKS, "laz", adjust=HOUSEHOLD, adjustment="additive"),
    "washb.lin_cluster.N": plan(WASHB, "laz", adjust=["momheight", "sex"]),
    "washb.subgroup.N": plan(WASHB_BLOCKS, "laz", interaction="sex", adjustment="additive"),
    "washb.factorial": plan(
        WASHB_BLOCKS | {"arms": list(FACTORIAL)}, "laz", treatment="synergy", contrast=FACTORIAL, adjustment="additive"
    ),
    "actg.cox": plan(ACTG, until(ACTG_END)),
    "actg.cox_stratified": plan(ACTG | {"block": "strat", "allocation": {"0": 1, "1": 1}}, until(ACTG_END)),
    "actg.rmst": plan(ACTG, until(1_000)),
    "actg.km730": plan(ACTG, until(730)),
    "actg.cd20_ancova": plan(ACTG | {"block": "strat"}, "cd420", adjust=["cd40"], adjustment="additive"),
    "opt.pd": plan(OPT, "v5_pd"),
    "opt.pd_ancova": plan(OPT, "v5_pd", adjust=["bl_pd"], adjustment="additive"),
    "opt.index_klk": plan(OPT, {"kind": "index", "columns": ["v5_pd", "v5_bop", "v5_cal", "v5_ge"]}),
    # Those who were lost have no outcome, and are censored when they were last seen.
    "opt.cox": plan(OPT, until(259, "ga_days", "preterm") | {"missing": "zero"}),
}


@pytest.fixture
def analysed(base, crosschecked):
    def effect(file, tables):
        study = base.variant(pd.read_csv(public_data.find(file)), tables)
        outcome = crosschecked(study)["second:H1"]
        assert outcome.status == "kept", outcome.note
        return study.effects["H1"]

    return effect


def figures(name, effect):
    """Under designs.json's names."""
    if ".cox" in name:
        it = effect.hazard_ratio
        return vars(it) | {"ratio": it.estimate, "se_log": it.se, "logrank_chi2": effect.log_rank.chi2}
    it = effect.survival if name == "actg.km730" else effect.main
    return vars(it) | {"p": it.p_value, "n": it.n_treatment + it.n_versus}


@pytest.mark.parametrize("name", PLANS)
def test_a_plan_reproduces_r(analysed, name):
    file, expected = public_data.design_cases()[name]
    if "df" in expected and "cluster" not in PLANS[name]["design"] and name != "broockman.ate":
        # Where units stand alone readout has Welch's degrees of freedom, and estimatr mostly the residual ones.
        expected = {field: expected[field] for field in ("estimate", "se", "n")}
    found = figures(name, analysed(file, PLANS[name]))
    assert {field: found[field] for field in expected} == pytest.approx(expected, rel=1e-8, abs=0)


def test_every_case_has_a_plan():
    """Lee's bounds are in tests/false_wins/test_attrition.py."""
    assert public_data.design_cases().keys() - PLANS.keys() == {"opt.lee"}


def test_a_plan_reproduces_pair_fixed_effects_with_schools_assigned_whole(analysed):
    file = "achievement_awards.csv.gz"
    design = {"arm": "treated", "arms": [0, 1], "cluster": "school_id", "block": "pair"}
    found = analysed(
        file, plan(design, "Bagrut_status", {"column": "year", "is_not": 2001}, adjustment="additive")
    ).main
    expected = public_data.trial(file)["recomputed"]["y2001_pair_fe_cr2"]
    for field in ("estimate", "se", "df"):
        assert getattr(found, field) == pytest.approx(expected[field], rel=1e-8), field
