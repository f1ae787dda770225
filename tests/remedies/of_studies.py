"""Tables that can be read, but do not fit each other or the plan."""

import hashlib

import numpy as np
import pandas as pd

from fixtures import offers
from readout import Study
from readout.worlds.population import earlier_rows
from tests.remedies.following import CSV, ROWS, Case, Remedy, effect, with_cell
from tests.remedies.of_files import DROP, SOUND, TEXT, WITHOUT_THE_CELL, no_value

# An hour apart, so that a zone that is wrong by an hour moves a unit or an order across a limit.
SENT = pd.Series(pd.date_range("2026-03-01 00:30", periods=len(ROWS), freq="h", tz="UTC"))
ORDERED = SENT + pd.Timedelta(hours=23.5)
ORDERS = "orders.csv"
LOG = """
data.assigned_at = "sent"
metrics.revenue.column = "total"
events.orders.path = "orders.csv"
events.orders.time = "at"
events.orders.columns.total = { take = "sum", of = "amount", days = 1 }
"""
EVENTS = LOG + "events.orders.complete_through = 2026-03-31\n"


def in_paris(times):
    return times.dt.tz_convert("Europe/Paris")


def on_the_wall(times):
    return in_paris(times).dt.tz_localize(None)


def sent(times=SENT, ids=ROWS.customer_id):
    return ROWS.assign(customer_id=ids, sent=times)


def orders(times=ORDERED, ids=ROWS.customer_id):
    """Each customer's spend as one order."""
    return pd.DataFrame({"customer_id": ids, "at": times, "amount": ROWS.spend})


def logs(events, units=None):
    return {CSV: sent() if units is None else units, ORDERS: events}


def zone(table="data"):
    return Remedy(rf'under \[{table}\] in plan.toml, as in `(timezone = "Europe/Paris")`', f"{table}.PRINTED")


def before(time):
    return f'exclusions = [{{ name = "early", when = {{ column = "sent", below = {time} }} }}]'


def _respelled(name, says, ids, damaged):
    return Case(name, logs(orders(ids=damaged), sent(ids=ids)), [Remedy(says, files={ORDERS: orders(ids=ids)})], EVENTS)


FROM_TEN = effect(ROWS[SENT.ge("2026-03-01T10:00:00Z")])
LONG_IDS = 10**17 + ROWS.customer_id * 123_456_789_123
CODES = "c" + ROWS.customer_id.astype(str)
ONE_AT_ZERO = effect(with_cell(0.0).astype({"spend": float}))
HALF_ZONED = in_paris(SENT).astype(str).where(ROWS.index % 2 == 1, on_the_wall(SENT).astype(str))
SAME_DAY = orders(SENT.dt.strftime("%F"))
SIZES = pd.Series(["12", "14", "12", "XL", None] * 8)
CHOICES = pd.Series(["1", "1,2"] * 20)
BOUGHT = orders().assign(amount=ROWS.bought)
WITH_A_SIZE = EVENTS.replace("days = 1", 'days = 1, where = { column = "size", missing = false }')

TABLES = [
    Case("some times with offsets", {CSV: sent(HALF_ZONED)}, [zone()], before("2026-03-01T10:00:00Z"), right=FROM_TEN),
    Case(
        "offset in the plan", {CSV: sent(on_the_wall(SENT))}, [zone()], before("2026-03-01T10:00:00Z"), right=FROM_TEN
    ),
    Case("offset in the cells", {CSV: sent(in_paris(SENT))}, [zone()], before("2026-03-01T11:00:00"), right=FROM_TEN),
    Case("events without offsets", logs(orders(on_the_wall(ORDERED))), [zone("events.orders")], EVENTS),
    Case("units without offsets", logs(orders(SENT), sent(on_the_wall(SENT))), [zone()], EVENTS),
    Case(
        "event without a time",
        logs(with_cell(None, "at", orders())),
        [
            Remedy("Fill them in", files={ORDERS: orders()}),
            Remedy("or remove them", files={ORDERS: orders().drop(3)}, right=ONE_AT_ZERO),
        ],
        EVENTS,
    ),
    Case(
        "word in an event", logs(with_cell("n/a", "amount", orders())), [no_value("events.orders", ONE_AT_ZERO)], EVENTS
    ),
    Case(
        "category of events that is mostly numbers",
        logs(orders().assign(size=SIZES)),
        [Remedy("put a letter before each of its values", files={ORDERS: orders().assign(size="s" + SIZES)})],
        WITH_A_SIZE,
        right=effect(ROWS.assign(spend=ROWS.spend.where(SIZES.notna(), 0))),
    ),
    Case(
        "events with lists of choices",
        logs(BOUGHT.assign(size=CHOICES)),
        [
            Remedy("put a letter before each of its values", files={ORDERS: BOUGHT.assign(size="s" + CHOICES)}),
            Remedy(
                r'set `(decimal = ",")` under \[events.orders\]',
                "events.orders.PRINTED",
            ),
        ],
        WITH_A_SIZE,
        right=effect(ROWS, "bought"),
    ),
    Case(
        "events on the day of assignment",
        logs(
            pd.concat([SAME_DAY, orders((SENT + pd.Timedelta(days=1)).dt.strftime("%F")).assign(amount=ROWS.history)])
        ),
        [
            Remedy(r'Set `(same_day = "after")`', "events.orders.PRINTED"),
            Remedy(
                r'or `("before")` under \[events.orders\]',
                "events.orders.same_day = PRINTED",
                right=effect(ROWS, "history"),
            ),
        ],
        EVENTS + 'data.timezone = "UTC"',
    ),
    _respelled("ids in scientific notation", "with the ids as text", LONG_IDS, LONG_IDS.map("{:.5E}".format)),
    _respelled("ids rounded", "with the ids as text", LONG_IDS, LONG_IDS // 1_000 * 1_000),
    _respelled("ids in another case", "with ids spelled alike", CODES, CODES.str.upper()),
    _respelled("ids with a prefix", "that both tables spell ids alike", ROWS.customer_id, CODES),
    Case(
        "orders from too late",
        logs(orders()),
        [Remedy("as `complete_from`", "events.orders.complete_from = 2026-03-01")],
        EVENTS,
        "events.orders.complete_from = 2026-03-02",
    ),
    Case(
        "ids of orders",
        logs(orders().assign(buyer=ROWS.customer_id, customer_id=ROWS.customer_id + 500)),
        [Remedy("Check `unit`", 'events.orders.unit = "buyer"')],
        EVENTS,
    ),
    Case(
        "condition in another case",
        {},
        [
            Remedy(
                r'only (".*")\.\nSpell it in plan.toml as the data does',
                'exclusions = [{ name = "west", when = { column = "region", is = PRINTED } }]',
            )
        ],
        mistake='exclusions = [{ name = "west", when = { column = "region", is = "West" } }]',
        right=effect(ROWS[ROWS.region != "west"]),
    ),
]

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

ANALYSES = [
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


HOLDOUTS = [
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

DIGEST = hashlib.sha256(TEXT.encode()).hexdigest()
PINNED = f'data.sha256 = "{DIGEST}"\n'
PUBLISHED = PINNED + 'data.url = "ADDRESS/published.csv"'
EARLIER = offers.customers(30, seed=1)


def counted(bench):
    return sum(bench.study().gates.arms.values())


def fetched(bench):
    folder = bench.project().folder
    bench.readout("fetch", within=folder)
    return sum(Study(folder).gates.arms.values())


def drafted(bench):
    bench.readout("init", CSV, "--into", "draft", within=bench.folder)
    return sum(Study(bench.folder / "draft").gates.arms.values())


def earlier_spend(bench):
    """A whole rehearsal takes seconds, so this stops at the rows that it draws from."""
    return earlier_rows(bench.variant().plan, bench.folder, []).spend.mean()


COMMANDS = [
    Case(
        "another file than the pinned one",
        {CSV: ROWS[2:]},
        [
            Remedy("Use the pinned file", PINNED, {CSV: TEXT}, len(ROWS)),
            Remedy(r"found (\w+)\.\n.*change `sha256`", 'data.sha256 = "PRINTED"', right=len(ROWS) - 2),
        ],
        mistake=PINNED,
        ask=counted,
    ),
    Case(
        "not fetched",
        {CSV: None, "published.csv": TEXT},
        [Remedy("Run `readout fetch`", ask=fetched)],
        PUBLISHED,
        right=len(ROWS),
        ask=counted,
    ),
    Case(
        "no download",
        {CSV: None},
        [
            Remedy("Check the connection", files={"published.csv": TEXT}),
            Remedy("download the file yourself to customers.csv", files={CSV: TEXT}),
        ],
        PUBLISHED,
        right=len(ROWS),
        ask=fetched,
    ),
    Case(
        "changed at its source",
        {CSV: None, "published.csv": ROWS[2:]},
        [Remedy("Ask its publisher for the pinned one", files={CSV: TEXT})],
        PUBLISHED,
        right=len(ROWS),
        ask=fetched,
    ),
    Case(
        "nothing to draft from",
        {CSV: "a,a\na,a\n"},
        [Remedy("Add a header row", files=SOUND)],
        right=len(ROWS),
        ask=drafted,
    ),
    Case(
        "rehearsal on the study's own file",
        {"earlier.csv": EARLIER},
        [Remedy("Name another file", 'rehearsal.earlier = "earlier.csv"')],
        mistake=f'rehearsal.earlier = "{CSV}"',
        right=EARLIER.spend.mean(),
        ask=earlier_spend,
    ),
    Case(
        "rehearsal on a copy of the pinned file",
        {"earlier.csv": TEXT},
        [Remedy("Name another file", files={"earlier.csv": EARLIER})],
        PINNED + 'rehearsal.earlier = "earlier.csv"',
        right=EARLIER.spend.mean(),
        ask=earlier_spend,
    ),
    Case(
        "earlier file with other names",
        {"earlier.csv": EARLIER.rename(columns={"spend": "takings"})},
        [Remedy("Check the file's header", files={"earlier.csv": EARLIER})],
        'rehearsal.earlier = "earlier.csv"',
        right=EARLIER.spend.mean(),
        ask=earlier_spend,
    ),
]

CASES = TABLES + ANALYSES + HOLDOUTS + COMMANDS
