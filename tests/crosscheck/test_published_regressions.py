"""Plans alone against regressions on public trials: estimatr's in designs.json, and the CR2 of trials.json."""

import json

import pandas as pd
import pytest

from fixtures import public_data

WASHB = {"arm": "tr", "arms": ["Control", "Nutrition"], "cluster": "clusterid"}
HOUSEHOLD = ["sex", "momage", "momheight", "momedu", "hfiacat", "elec", "floor"]
# By id: the outcome, the design with its control arm first, the covariates and the adjustment.
CASES = {
    "washb.fe.N": ("laz", WASHB | {"block": "block"}, [], "additive"),
    "washb.fe_covariates.N": ("laz", WASHB | {"block": "block"}, HOUSEHOLD, "additive"),
    "washb.lin_cluster.N": ("laz", WASHB, ["momheight", "sex"], "lin"),
    "actg.cd20_ancova": ("cd420", {"arm": "arms", "arms": [0, 1], "block": "strat"}, ["cd40"], "additive"),
    "opt.pd_ancova": ("v5_pd", {"arm": "arm", "arms": ["C", "T"], "block": "clinic"}, ["bl_pd"], "additive"),
}


@pytest.fixture
def reproduces(base, crosschecked):
    def check(file, expected, outcome, design, adjust, adjustment, *exclusions):
        control, treatment = design["arms"]
        exclusions = [{"column": design["arm"], "not_one_of": design["arms"]}, *exclusions]
        exclusions += [{"column": name, "missing": True} for name in (outcome, *adjust)]
        tables = {
            "data": {"path": public_data.find(file).as_posix(), "unit": None},
            "exclusions": [{"name": f"rule {at}", "when": it} for at, it in enumerate(exclusions)],
            "design": design | {"control": control, "allocation": "unknown"},
            "metrics": {"revenue": None, "m": {"kind": "mean", "column": outcome}},
            "hypotheses": {"H1": {"metric": "m", "treatment": treatment, "adjust": adjust, "adjustment": adjustment}},
        }
        study = base.variant(pd.read_csv(public_data.find(file)), tables)
        assert crosschecked(study)["second:H1"].status == "kept"
        # Without clusters readout has Welch's degrees of freedom, and estimatr the residual ones.
        for field in ("estimate", "se", "df") if "cluster" in design else ("estimate", "se"):
            assert getattr(study["H1"], field) == pytest.approx(expected[field], rel=1e-8), field

    return check


@pytest.mark.parametrize("name", CASES)
def test_a_plan_reproduces_estimatr(reproduces, name):
    trials = json.loads(public_data.find("designs.json").read_text())
    ((file, expected),) = [
        (it["file"], case["expected"]) for it in trials for case in it["cases"] if case["id"] == name
    ]
    reproduces(file, expected, *CASES[name])


def test_a_plan_reproduces_pair_fixed_effects_with_schools_assigned_whole(reproduces):
    file, design = (
        "achievement_awards.csv.gz",
        {"arm": "treated", "arms": [0, 1], "cluster": "school_id", "block": "pair"},
    )
    expected = public_data.trial(file)["recomputed"]["y2001_pair_fe_cr2"]
    reproduces(file, expected, "Bagrut_status", design, [], "additive", {"column": "year", "is_not": 2001})
