"""Data that an analysis cannot be run on."""

import numpy as np
import pandas as pd

from fixtures import offers
from tests.remedies.following import CSV, ROWS, Case, Remedy, effect, with_cell
from tests.remedies.of_events import EVENTS, ONE_AT_ZERO, logs, orders
from tests.remedies.of_files import DROP, WITHOUT_THE_CELL, no_value

MANY = offers.customers(120).assign(
    town=lambda rows: "t" + (rows.index % 12).astype(str), store=lambda rows: rows.index // 4
)
NORTH = MANY.town.isin(["t0", "t1", "t2", "t3", "t4", "t5"])
GROUPS = """
derived.area.cases = [{ label = "north", when = { column = "town", one_of = ["t0", "t1", "t2", "t3", "t4", "t5"] } }]
derived.area.otherwise = "south"
"""
LOSSES = ROWS.assign(spend=ROWS.spend - 100)
ADDITIVE = 'hypotheses.H1.adjustment = "additive"\n'


def ancova(rows, *terms):
    design = np.column_stack([rows.group == "offer", np.ones(len(rows)), *terms]).astype(float)
    return np.linalg.lstsq(design, rows.spend, rcond=None)[0][0]


def _in_the_north(bench):
    estimates = bench.variant().estimates()
    return estimates.estimate[estimates.index.str.contains("^segment.*north")].iloc[0]


# Each store has two units in each arm, so blocks leave the difference in means as it is.
BLOCKED = MANY.assign(group=np.where(MANY.index % 4 < 2, "offer", "control"))
BLOCKED = BLOCKED.assign(chain=BLOCKED.store // 2, visits=BLOCKED.index % 7)
STORES = pd.get_dummies(BLOCKED.store)

CASES = [
    Case(
        "word in a variant's table",
        {},
        [no_value()],
        DROP,
        right=WITHOUT_THE_CELL,
        ask=lambda bench: bench.variant(with_cell("n/a"))["H1"].estimate,
    ),
    Case(
        "huge code in an event",
        logs(with_cell(-1e99, "amount", orders())),
        [Remedy(r"found (.*)\.\n.*under \[events.orders\]", 'events.orders.missing_values = ["PRINTED"]')],
        EVENTS,
        right=ONE_AT_ZERO,
    ),
    Case(
        "cap below zero",
        {CSV: LOSSES},
        [
            Remedy("Replace `cap_quantile` with `cap`", "metrics.revenue.cap = 5", right=effect(LOSSES)),
            Remedy("or remove it", right=effect(LOSSES)),
        ],
        mistake="metrics.revenue.cap_quantile = 0.9",
    ),
    Case(
        "too many levels",
        {CSV: MANY},
        [
            Remedy(
                r"Group its values with `cases` under \[derived\]",
                GROUPS + 'segments = { metric = "revenue", dimensions = ["area"] }',
                right=effect(MANY[NORTH]),
                ask=_in_the_north,
            ),
            Remedy("or leave it out", right=effect(MANY)),
        ],
        mistake='segments = { metric = "revenue", dimensions = ["town"] }',
        patches={"readout.data.units.MOST_LEVELS": 10},
    ),
    Case(
        "too many terms",
        {CSV: MANY},
        [
            Remedy(
                r"Group levels with `cases` under \[derived\]",
                GROUPS + 'hypotheses.H1.adjust = ["area", "history"]',
                right=ancova(MANY, NORTH, MANY.history),
            ),
            Remedy("adjust for fewer columns", 'hypotheses.H1.adjust = ["history"]', right=ancova(MANY, MANY.history)),
        ],
        ADDITIVE,
        'hypotheses.H1.adjust = ["town", "history"]',
        patches={"readout.analysis.planned.MOST_TERMS": 10},
    ),
    Case(
        "too many sums",
        {CSV: BLOCKED.assign(predicted=20 + 0.05 * BLOCKED.history + 0.1 * BLOCKED.visits)},
        [
            Remedy(
                "Adjust for fewer columns",
                'hypotheses.H1.adjust = ["history"]',
                right=ancova(BLOCKED, BLOCKED.history, STORES),
            ),
            Remedy(
                "or for one prediction",
                'hypotheses.H1.adjust = ["predicted"]',
                right=ancova(BLOCKED, 0.05 * BLOCKED.history + 0.1 * BLOCKED.visits, STORES),
            ),
        ],
        ADDITIVE + 'design.block = "store"',
        'hypotheses.H1.adjust = ["history", "visits", "region"]',
        patches={"readout.analysis.study_sample.MOST_SUMS": 100},
    ),
    Case(
        "clusters across too many blocks",
        {CSV: BLOCKED.assign(near=BLOCKED.index // 6)},
        [
            Remedy("a column that holds whole blocks", 'design.cluster_errors = "chain"'),
            Remedy("or that has fewer of them", 'design.cluster_errors = "near"'),
        ],
        'design.block = "store"',
        'design.cluster_errors = "visits"',
        effect(BLOCKED),
        patches={"readout.analysis.study_sample.MOST_BLOCKS_A_CLUSTER": 5},
    ),
]
