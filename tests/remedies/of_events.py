"""Faults in event tables, times and conditions."""

import pandas as pd

from tests.remedies.following import CSV, ROWS, Case, Remedy, effect, with_cell
from tests.remedies.of_files import no_value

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

CASES = [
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
