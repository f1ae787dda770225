"""Each recipe of docs/designs.md, with every standard commitment, on a world whose effect on spend is 3."""

import re
from itertools import combinations

import numpy as np
import pytest

from fixtures import designs, public_data
from readout import ReadoutError, commitments
from readout.analysis.effects import effects
from readout.data.engines.embedded import Embedded

PAGE = (public_data.ROOT / "docs" / "designs.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^## (.+)\n(?:(?!## ).*\n)*?```toml\n((?:.*\n)*?)```", PAGE, re.MULTILINE))
ROWS = {
    "Clusters": lambda: designs.trial(assign=designs.by_store),
    "A ramp": lambda: designs.trial(assign=designs.ramped),
    "Factorial designs": lambda: designs.factorial(designs.trial(), np.random.default_rng(1)),
    "A switchback": designs.switchback,
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_keeps_its_commitments_and_finds_the_effect(run, name):
    study = run(ROWS.get(name, designs.trial)(), RECIPES[name])
    outcomes = [it.run(study._runner) for it in commitments.of_study(study._runner)]
    assert [outcome for outcome in outcomes if outcome.status != "kept"] == []
    effect = study["H1.absolute" if name == "The relative scale" else "H1"]
    assert abs(effect.estimate - 3) < effect.upper - effect.lower
    assert study.decision.recommendation.verdict in (
        ["no recommendation"] if name == "No decision" else ["ship", "send"]
    )


def test_a_switchbacks_burn_in_removes_the_carry_over(run):
    """For a sixth of each hour the arm is the last hour's, which differs half of the time or a little more."""
    recipe = RECIPES["A switchback"] + "[bootstrap]\nresamples = 200"
    plans = recipe, re.sub(r"(?s)\[\[exclusions.*?\n\n", "", recipe)
    found = [[run(designs.switchback(10, seed), it)["H1"].estimate for it in plans] for seed in range(6)]
    with_it, without = np.mean(found, 0)
    # One estimate's standard error is about 0.1.
    assert with_it == pytest.approx(10, abs=4 * 0.1 / np.sqrt(6))
    assert without < 10 - 10 / 6 + 0.2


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
    "time": 'hypotheses.H1.metric = "m"\n'
    'metrics.m = { kind = "time-to-event", time = "days", event = "left", horizon = 99 }',
    "index": 'hypotheses.H1.metric = "m"\n'
    'metrics.m = { kind = "index", columns = ["spend", "wait"], reverse = ["wait"] }',
    "where": 'hypotheses.H1.where = { column = "region", is_not = "north" }',
    "interaction": 'hypotheses.H1.interaction = "member"',
    "slope": 'hypotheses.H1.interaction = "history"',
    "contrast": "hypotheses.H1.contrast = { offer = 0.5, both = 0.5, reminder = -0.5, control = -0.5 }\n"
    "design.allocation = { control = 1, offer = 1, reminder = 1, both = 1 }",
    "relative": 'hypotheses.H1.scale = "relative"',
    "cap": "metrics.revenue.cap = 35",
    "cluster": 'design.cluster = "store"',
    "cluster_errors": 'design.cluster_errors = "store"',
    "block": 'design.block = "area"',
    "segments": 'segments = { metric = "revenue", dimensions = ["region"] }',
    "looks": "looks = { units = 1_200, at = [0.5, 1] }",
    "one-sided": 'hypotheses.H1.alternative = "better"',
    "cost": "decision.cost = 0.5",
}


@pytest.mark.parametrize("features", ["ratio cuped cluster", "time segments", "adjust interaction block", "index cap"])
def test_sums_in_memory_are_the_engines_to_the_last_bit(run, monkeypatch, features):
    rows = designs.trial(600, assign=designs.by_store if "cluster" in features else None)
    rows = rows.assign(spend=rows.spend.mask(rows.index % 7 == 0), history=rows.history.mask(rows.index % 9 == 0))
    tables = "\n".join([*map(FEATURES.get, features.split()), 'metrics.revenue.missing = "drop"'])
    tables = tables.replace("{ kind", '{ missing = "drop", kind')
    in_memory = effects(run(rows, tables)._runner.computation.units)
    monkeypatch.setattr(Embedded, "in_process", False)
    assert effects(run(rows, tables)._runner.computation.units) == in_memory
    assert in_memory["H1"].main.se > 0


REFUSED = {
    "quantile": "adjust additive cuped received bootstrap cluster cluster_errors block randomization cost contrast",
    "randomization": "adjust additive ratio time cluster_errors looks contrast relative",
    "interaction": "quantile randomization received bootstrap relative cost",
    "slope": "quantile randomization received bootstrap relative cost ratio",
    "contrast": "received",
    "index": "relative",
    "cluster_errors": "cluster",
    "cost": "ratio",
}
ALTERNATIVES = [{"ratio", "quantile", "proportion", "time", "index"}, {"interaction", "slope"}]
PAIRS = [pair for pair in combinations(FEATURES, 2) if not any(set(pair) <= it for it in ALTERNATIVES)]


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_any_two_features_agree_with_the_second_computation_or_are_refused_as_the_page_says(run, first, second):
    rows = designs.trial(600, assign=designs.by_store if "cluster" in (first, second) else None)
    if "contrast" in (first, second):
        rows = designs.factorial(
            rows, np.random.default_rng(1), "store" if "cluster" in (first, second) else "customer_id"
        )
    tables = f"{FEATURES[first]}\n{FEATURES[second]}\nbootstrap.resamples = 400"
    if second in REFUSED.get(first, "").split() or first in REFUSED.get(second, "").split():
        with pytest.raises(ReadoutError, match=r"expected|cannot be"):
            run(rows, tables).effects  # noqa: B018
        return
    runner = run(rows, tables)._runner
    runner.order.remove("calibration")  # the slowest stage, which the recipes above cover
    made = [it for it in commitments.of_study(runner) if it.kind in ("second", "segments-second")]
    assert {it.run(runner).model_dump()["note"] for it in made} == {None}
