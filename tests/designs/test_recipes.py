"""Each recipe of docs/designs.md, with every standard commitment, on a world whose effect on spend is 3."""

import re

import pytest

from fixtures import designs, public_data
from readout import ReadoutError, commitments

PAGE = (public_data.ROOT / "docs" / "designs.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^## (.+)\n(?:(?!## ).*\n)*?```toml\n((?:.*\n)*?)```", PAGE, re.MULTILINE))
ASSIGNMENT = {"Clusters": designs.by_store, "A ramp": designs.ramped}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_keeps_its_commitments_and_finds_the_effect(run, name):
    study = run(designs.trial(assign=ASSIGNMENT.get(name)), RECIPES[name])
    outcomes = [it.run(study._runner) for it in commitments.of_study(study._runner)]
    assert [outcome for outcome in outcomes if outcome.status != "kept"] == []
    effect = study["H1"]
    assert abs(effect.estimate - 3) < effect.upper - effect.lower
    assert study.decision.recommendation.verdict in ("ship", "send")


def test_every_heading_but_the_last_has_a_recipe():
    assert list(RECIPES) == re.findall(r"^## (.+)", PAGE, re.MULTILINE)[:-1]


FEATURES = {
    "adjust": 'hypotheses.H1.adjust = ["history"]',
    "additive": 'hypotheses.H1.adjustment = "additive"',
    "cuped": 'hypotheses.H1.cuped = "history"',
    "received": 'hypotheses.H1.received = "opened"',
    "bootstrap": "hypotheses.H1.bootstrap = true",
    "randomization": 'hypotheses.H1.method = "randomization"',
    "ratio": 'hypotheses.H1.metric = "m"\nmetrics.m = { kind = "ratio", numerator = "spend", denominator = "orders" }',
    "quantile": 'hypotheses.H1.metric = "m"\nmetrics.m = { kind = "quantile", column = "spend", quantile = 0.5 }',
    "proportion": 'hypotheses.H1.metric = "m"\nmetrics.m = { kind = "proportion", column = "bought" }',
    "cap": "metrics.revenue.cap = 35",
    "cluster": 'design.cluster = "store"',
    "cluster_errors": 'design.cluster_errors = "store"',
    "block": 'design.block = "area"',
    "segments": 'segments = { metric = "revenue", dimensions = ["region"] }',
    "looks": "looks = { units = 1_200, at = [0.5, 1] }",
    "one-sided": 'hypotheses.H1.alternative = "better"',
    "cost": "decision.cost = 0.5",
}
REFUSED = {
    "quantile": "adjust additive cuped received bootstrap cluster cluster_errors block randomization cost",
    "randomization": "adjust additive ratio cluster cluster_errors looks",
    "cluster_errors": "cluster",
    "cost": "ratio",
}
KINDS = {"ratio", "quantile", "proportion"}
PAIRS = [(a, b) for at, a in enumerate(FEATURES) for b in list(FEATURES)[at + 1 :] if not {a, b} <= KINDS]


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_any_two_features_agree_with_the_second_computation_or_are_refused_as_the_page_says(run, first, second):
    rows = designs.trial(600, assign=designs.by_store if "cluster" in (first, second) else None)
    tables = f"{FEATURES[first]}\n{FEATURES[second]}\nbootstrap.resamples = 400"
    if second in REFUSED.get(first, "").split() or first in REFUSED.get(second, "").split():
        with pytest.raises(ReadoutError, match=r"expected|cannot be"):
            run(rows, tables)
        return
    runner = run(rows, tables)._runner
    runner.order.remove("calibration")  # the slowest stage, which the recipes above cover
    made = [it for it in commitments.of_study(runner) if it.kind in ("second", "segments-second")]
    assert {it.run(runner).model_dump()["note"] for it in made} == {None}
