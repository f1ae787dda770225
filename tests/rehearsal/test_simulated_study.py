"""The one simulated study passes every gate of its plan and reaches a decision, in every design."""

import pytest

from fixtures.rehearsals import outcomes, rehearsing

PLAIN = "rehearsal.columns.y = { mean = 10, sd = 4, effect = 1 }\n"
SMALL = "rehearsal.units = 600\n" + PLAIN
LINEAR = """
targeting = { metric = "y", features = ["age"], folds = 2, resamples = 100, %s }
decision.cost = 0.1
""".replace("%s }", '%s, rankings.uplift.learner = "sklearn.linear_model:LinearRegression" }')
PLANS = {
    "levels, ranges and derived columns": """
        gates = { rows = 900, balance = ["age", "tier", "band", "cell", "score"] }
        columns.y = { min = 0, max = 12 }
        columns.age = { min = 18, max = 90 }
        columns.tier.levels = ["gold", "silver"]
        columns.band.levels = ["young", "old"]
        derived.band = { cases = [{ label = "young", when = { column = "age", below = 40 } }], otherwise = "old" }
        derived.cell.cross = ["tier", "dose"]
        derived.score.quotient = ["age", "dose"]
        columns.dose = { type = "number", levels = [0.5, 1.5] }
        segments = { metric = "y", dimensions = ["band", "cell", "region"] }
        rehearsal.columns.y = { mean = 9, sd = 2, effect = 1 }""",
    "a funnel of implications": """
        metrics.clicks = { kind = "proportion", column = "click" }
        metrics.orders = { kind = "proportion", column = "order" }
        gates.implications = [
            { if = { column = "order", is = 0 }, then = { column = "y", is = 0 } },
            { if = { column = "order", is = 1 }, then = { column = "click", is = 1 } },
            { if = { column = "plan", is = "free" }, then = { column = "seats", at_most = 1 } },
            { if = { column = "plan", is = "free" }, then = { column = "order", is = 0 } },
        ]
        rehearsal.units = 3000
        rehearsal.columns.click = { rate = 0.3, lift = -0.2 }
        rehearsal.columns.order = { rate = 0.1, lift = 0.3 }
        rehearsal.columns.y = { mean = 4, sd = 15, shape = "skewed", lift = 0.5 }""",
    "exclusions": SMALL
    + """
        data.assigned_at = "at"
        exclusions = [
            { name = "bots", when = { column = "bot", is = true } },
            { name = "staff", when = [{ column = "domain", one_of = ["staff", "qa"] }] },
            { name = "refunded", when = { column = "refund_id", missing = false } },
            { name = "early", when = { column = "at", below = "2026-03-01" } },
            { name = "other arms", when = { column = "arm", not_one_of = ["control", "offer"] } },
            { name = "repeats", repeats = "keep-first" },
        ]""",
    "events": """
        data.assigned_at = "at"
        events.log = { path = "log.csv", time = "t", complete_through = "2026-01-01" }
        metrics.orders = { kind = "mean", column = "orders" }
        metrics.seen = { kind = "proportion", column = "seen" }
        rehearsal.units = 2000
        rehearsal.columns.orders = { mean = 0.5, lift = 0.2 }
        rehearsal.columns.y = { mean = 20, sd = 45, lift = 0.2 }
        rehearsal.columns.seen.rate = 0.7
    """.replace(
        '"2026-01-01" }',
        """"2026-01-01", columns = { \
            orders = { take = "count", where = { column = "kind", is = "order" }, days = 7 }, \
            y = { take = "sum", of = "amount", where = { column = "kind", is = "order" }, days = 7 }, \
            seen = { take = "any", where = { column = "kind", is = "view" } } } }""",
    ),
    "a derived outcome": SMALL + 'derived.y.difference = ["after", "before"]',
    "an outcome derived from stated ones": """
        derived.y.sum = ["web", "shop"]
        rehearsal.units = 600
        rehearsal.columns = { web = { mean = 3, sd = 1, effect = 1 }, shop = { mean = 5, sd = 2 } }""",
    "a rating": """
        columns.y = { type = "number", levels = [1, 2, 3, 4, 5] }
        rehearsal.units = 600
        rehearsal.columns.y = { mean = 3.8, sd = 1.1, effect = 0.2 }""",
    "missing outcomes and a cap": """
        metrics.y = { kind = "mean", column = "y", missing = "drop", cap_quantile = 0.99 }
        hypotheses.H1.bootstrap = true
        bootstrap.resamples = 500
        rehearsal.units = 2000
        rehearsal.columns.y = { mean = 5, sd = 9, rate = 0.4, missing = 0.1, lift = 0.3 }""",
    "clusters in pairs": SMALL
    + """
        design = { cluster = "school", block = "pair" }
        rehearsal.clusters = 30
        rehearsal.icc = 0.1
        rehearsal.cluster_size_cv = 0.5
        rehearsal.block_size = 2""",
    "clustered errors": SMALL + 'design.cluster_errors = "village"\nrehearsal.clusters = 30',
    "clustered errors in pairs": PLAIN
    + """
        design = { cluster_errors = "village", block = "pair" }
        hypotheses.H1.adjust = "age"
        rehearsal.units = 6000
        rehearsal.clusters = 10
        rehearsal.block_size = 2""",
    "errors clustered by block": SMALL
    + """
        design = { cluster_errors = "village", block = "village" }
        hypotheses.H1.adjustment = "additive"
        rehearsal.clusters = 12
        rehearsal.blocks = 12""",
    "segments with clusters, covariates and two metrics": SMALL
    + """
        design = { cluster = "school", block = "region" }
        metrics.z = { kind = "ratio", numerator = "y", denominator = "n" }
        hypotheses.H1 = { adjust = "age", adjustment = "additive" }
        segments = { metric = ["y", "z"], dimensions = ["tier"], adjust = ["height"], cuped = "before" }
        rehearsal.columns.n = { mean = 5, sd = 1, correlation.y = 0.3 }
        rehearsal.clusters = 40
        rehearsal.icc = 0.1
        rehearsal.blocks = 2""",
    "an adjusted ramp of three arms over looks": PLAIN
    + """
        design.allocation = { control = 1, offer = 1, other = 1 }
        design.block = "week"
        design.block_allocation.first = { control = 1, offer = 1, other = 4 }
        hypotheses.H1.adjust = "age"
        looks = { units = 300, at = [0.5, 1] }
        rehearsal.blocks = { first = 1, later = 2 }""",
    "a ramp": SMALL
    + """
        design = { block = "week", block_allocation.first = { control = 9, offer = 1 } }
        rehearsal.blocks = { first = 1, later = 2 }""",
    "an unknown allocation": SMALL
    + """
        design = { allocation = "unknown", arms = ["control", "offer"] }
        rehearsal.allocation = { control = 1, offer = 3 }""",
    "compliers": SMALL
    + """
        hypotheses.H1.received = "opened"
        gates.implications = [{ if = { column = "arm", is = "control" }, then = { column = "opened", is = 0 } }]
        rehearsal.columns.opened = { rate = 0, effect = 0.5 }""",
    "a quantile over looks": PLAIN
    + """
        metrics.y = { kind = "quantile", column = "y", quantile = 0.9 }
        looks = { units = 2000, at = [0.5, 1] }""",
    "adjustment over looks": PLAIN
    + """
        hypotheses.H1.adjust = ["age", "region"]
        columns.region.levels = ["north", "south"]
        looks = { units = 200, method = "anytime" }
        rehearsal.looks = 3""",
    "a marked holdout": SMALL + LINEAR % 'holdout.column = "held", truth.effect = "tau"',
    "a holdout in a second file": SMALL + "gates.rows = 600" + LINEAR % 'holdout.path = "later.csv"',
}


@pytest.mark.parametrize("name", PLANS)
def test_the_simulated_study_keeps_its_commitments_and_has_figures(name):
    rehearsal = rehearsing(PLANS[name] + "\nrehearsal.replications = 200")
    found = outcomes(rehearsal.runner)
    assert {key: it.note for key, it in found.items() if it.status not in ("kept", "flagged")} == {}
    assert rehearsal.runner.result("gates").units == rehearsal.figures.units
    assert not [note for note in rehearsal.figures.notes if "left out" in note]
    (power,) = rehearsal.figures.hypotheses
    assert power.effect > 0
    assert power.mde.value > 0
    # More units are needed exactly where the assumed effect is too small to detect.
    if abs(power.effect / power.mde.value - 1) > 0.2:
        assert (power.units_needed.value > rehearsal.figures.units) == (power.effect < power.mde.value)


def test_simulated_events_add_up_to_the_stated_columns():
    arms = rehearsing(PLANS["events"].replace("2000", "100_000")).runner.result("effects").arms
    found = {(it.metric, it.treatment): it.value for it in arms}
    stated = {"orders": (0.5, 0.6), "y": (20, 24), "seen": (0.7, 0.7)}
    for metric, means in stated.items():
        assert (found[metric, "control"], found[metric, "offer"]) == pytest.approx(means, rel=0.03)


@pytest.mark.parametrize(("more", "warned"), [("top = 20", True), ("buckets = 200", False)])
def test_a_holdout_that_the_seal_would_refuse_is_known_beforehand(more, warned):
    notes = rehearsing(LINEAR % more + "rehearsal.units = 2_000_000\n" + PLAIN)._notes
    assert any("`buckets`" in note for note in notes) == warned
