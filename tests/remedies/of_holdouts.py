"""Data that cannot be split, trained on or evaluated."""

import numpy as np
import pandas as pd

from fixtures import offers
from readout.workflow.scoring import score_table
from tests.remedies.following import CSV, Case, Remedy, effect, with_cell
from tests.remedies.of_analyses import GROUPS, MANY
from tests.remedies.of_events import before, on_the_wall, zone
from tests.remedies.of_files import no_value

TARGETING = """
targeting.metric = "revenue"
targeting.resamples = 200
targeting.sweep = [20, 50]
targeting.value = "hajek"
targeting.rankings.given = { method = "column", column = "history" }
"""
HELD = MANY.assign(held=(MANY.index >= 60).astype(int))
BY_COLUMN = TARGETING + 'targeting.holdout.column = "held"\n'
BY_FILE = TARGETING + 'targeting.holdout.path = "later.csv"\n'
FIRST, LATER = MANY[:60], MANY[60:]
HOURS = pd.Series(pd.date_range("2026-03-01 00:30", periods=len(MANY), freq="h", tz="UTC"))
LEARNED = 'targeting.rankings.uplift.learner = "sklearn.linear_model:LinearRegression"\n'
STORE_ARMS = HELD.assign(group=np.where(HELD.store % 2, "offer", "control"))
FEW_TO_TRAIN = MANY.assign(held=(MANY.groupby("group").cumcount() >= 3).astype(int))
TWO_CONTROLS = HELD.assign(held=HELD.held.mask((HELD.group == "control") & (HELD.groupby("group").cumcount() >= 2), 1))
CONSTANT = """
targeting.features = ["history"]
targeting.buckets = 200
targeting.policies.everyone.rule = "everyone"
targeting.rankings.uplift.learner = "sklearn.dummy:DummyRegressor"
targeting.rankings.uplift.settings.strategy = "constant"
"""


def on_the_holdout(bench):
    return bench.variant()["policy.everyone.incremental"].estimate


def sealed(bench):
    seal = bench.variant().seal
    return sum(seal.training.values()) + sum(seal.holdout.values())


def targeted(name, files, remedies, plan=BY_COLUMN, mistake="", **more):
    return Case(name, files, remedies, plan, mistake, effect(LATER), on_the_holdout, **more)


def scored(bench):
    return len(score_table(bench.variant()._runner, bench.folder / "new.csv", "top", {}))


def to_score(name, rows, *remedies):
    plan = BY_COLUMN + 'targeting.policies.top = { rule = "top", ranking = "given", k = 20 }'
    return Case(name, {CSV: HELD, "new.csv": rows}, list(remedies), plan, right=len(LATER), ask=scored)


CASES = [
    to_score("nothing to score", LATER[:0], Remedy("Export the data again", files={"new.csv": LATER})),
    to_score("an id to score twice", pd.concat([LATER, LATER[:1]]), Remedy("Keep one row", files={"new.csv": LATER})),
    to_score(
        "a unit to score with no id",
        with_cell(None, "customer_id", LATER, at=70),
        Remedy("Fill them in", files={"new.csv": LATER}),
        Remedy("remove those rows", files={"new.csv": LATER.drop(70)}, right=len(LATER) - 1),
    ),
    targeted(
        "word in the holdout's file",
        {CSV: FIRST, "later.csv": with_cell("n/a", rows=LATER, at=70)},
        [no_value(right=effect(LATER.drop(70)))],
        BY_FILE + 'metrics.revenue.missing = "drop"',
    ),
    targeted(
        "some offsets in the holdout's file",
        {
            CSV: FIRST.assign(sent=HOURS),
            "later.csv": with_cell(on_the_wall(HOURS)[70], "sent", LATER.assign(sent=HOURS), at=70),
        },
        [zone()],
        BY_FILE + before("2026-03-01T10:00:00Z"),
    ),
    targeted(
        "offsets in one of two files",
        {CSV: FIRST.assign(sent=HOURS), "later.csv": LATER.assign(sent=on_the_wall(HOURS))},
        [
            Remedy("Export both files with offsets", files={"later.csv": LATER.assign(sent=HOURS)}),
            Remedy("or both without", files={CSV: FIRST.assign(sent=on_the_wall(HOURS))}),
        ],
        BY_FILE + 'data.assigned_at = "sent"',
    ),
    targeted(
        "too many to permute",
        {CSV: MANY},
        [Remedy('Use (method = "hash")', "targeting.holdout.PRINTED", right=len(MANY), ask=sealed)],
        TARGETING,
        'targeting.holdout.method = "permutation"',
        patches={"readout.data.split.MOST_PERMUTED_UNITS": 100},
    ),
    targeted(
        "too many to resample",
        {CSV: HELD},
        [Remedy(r"Add `(buckets = .*)` under \[targeting\]", "targeting.PRINTED")],
        patches={"readout.data.split.MOST_RESAMPLED_UNITS": 50},
    ),
    targeted(
        "cluster on both sides",
        {CSV: with_cell(1, "held", STORE_ARMS)},
        [
            Remedy(
                "Hold out whole clusters",
                'targeting.holdout.column = "held"',
                {CSV: STORE_ARMS},
                effect(STORE_ARMS[60:]),
            ),
            Remedy("let `share` draw the holdout", "targeting.holdout.share = 0.6", right=len(MANY), ask=sealed),
        ],
        TARGETING + 'design.cluster = "store"',
        'targeting.holdout.column = "held"',
    ),
    targeted(
        "unit without a score",
        {CSV: with_cell(None, "history", HELD, at=70)},
        [
            Remedy("Give those units a score", files={CSV: HELD}),
            Remedy(
                "or exclude them",
                'exclusions = [{ name = "unscored", when = { column = "history", missing = true } }]',
                right=effect(LATER.drop(70)),
            ),
        ],
    ),
    targeted(
        "scores that are words",
        {CSV: HELD.assign(history=HELD.region, score=HELD.history)},
        [Remedy("Name a column of numbers", 'targeting.rankings.given = { method = "column", column = "score" }')],
        BY_COLUMN.replace('targeting.rankings.given = { method = "column", column = "history" }', ""),
        'targeting.rankings.given = { method = "column", column = "history" }',
    ),
    targeted(
        "feature with too many levels",
        {CSV: HELD},
        [
            Remedy(r"Group its values under \[derived\]", GROUPS + 'targeting.features = ["area"]'),
            Remedy(r"leave it out of \[targeting\]", 'targeting.features = ["history"]'),
        ],
        BY_COLUMN + LEARNED + "targeting.folds = 2",
        'targeting.features = ["history", "town"]',
        patches={"readout.targeting.features.MOST_LEVELS": 10},
    ),
    targeted(
        "small holdout",
        {CSV: MANY},
        [
            Remedy("Hold out a larger share", "targeting.holdout.share = 0.5", right=len(MANY), ask=sealed),
            Remedy("collect more data", "targeting.holdout.share = 0.05", {CSV: offers.customers(600)}, 600, sealed),
        ],
        TARGETING,
        "targeting.holdout.share = 0.05",
    ),
    targeted(
        "fewer training rows than folds",
        {CSV: FEW_TO_TRAIN},
        [
            Remedy("Use fewer `folds`", "targeting.folds = 2", right=effect(FEW_TO_TRAIN[FEW_TO_TRAIN.held == 1])),
            Remedy("a smaller holdout", files={CSV: HELD}),
        ],
    ),
    targeted(
        "an arm in one fold",
        {CSV: TWO_CONTROLS},
        [Remedy("a smaller holdout", files={CSV: HELD})],
        BY_COLUMN + LEARNED + 'targeting.features = ["history"]\ntargeting.folds = 2',
    ),
    targeted(
        "one training row",
        {CSV: MANY.assign(held=(MANY.groupby("group").cumcount() >= 1).astype(int))},
        [Remedy("a smaller holdout", files={CSV: HELD})],
    ),
]
