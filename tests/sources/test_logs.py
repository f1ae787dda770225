"""Ordinary logs that invite a wrong number. Expected values are worked out in the test, or by pandas."""

import uuid

import numpy as np
import pandas as pd
import pytest

from fixtures import offers
from fixtures.project import Project
from fixtures.rehearsals import outcomes
from readout import ReadoutError, Study

ROWS = offers.customers(400).drop(columns="spend")
OFFERED = (ROWS.group == "offer").to_numpy()
START = pd.Timestamp("2026-03-01")
ORDERS = 'events.orders = { path = "orders.csv", columns.spend = { take = "%s", of = "amount" } }\n'
SUM = ORDERS % "sum"


def flags(study):
    return {key: it.note for key, it in outcomes(study._runner).items() if it.status in ("flagged", "broken")}


def difference(values):
    return np.nanmean(values[OFFERED]) - np.nanmean(values[~OFFERED])


def ids_of(kind, rng, n):
    if kind == "uuid":
        return np.array([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(n)])
    if kind == "short, in both cases":
        letters = np.array(list("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"))
        return rng.permutation(np.unique(["".join(it) for it in rng.choice(letters, (2 * n, 3))]))[:n]
    first = {"16 digits": 10**15, "19 digits": 10**18, "16 digits in a row": 4 * 10**15}[kind]
    steps = rng.permutation(n) if "row" in kind else rng.integers(0, 8 * first, n)
    return (first + steps).astype(str)


DAMAGE = {
    "capitals": str.upper,
    "cut": lambda it: it[:15].ljust(len(it), "0"),
    "rounded": lambda it: str(round(int(it), 15 - len(it))),
    "through a float": lambda it: str(int(float(it))),
    "scientific": lambda it: f"{int(it):.5E}",
}
DAMAGED = [
    ("uuid", "capitals"),
    ("short, in both cases", "capitals"),
    ("16 digits", "cut"),
    ("16 digits in a row", "cut"),
    ("19 digits", "rounded"),
    ("19 digits", "through a float"),
    ("16 digits", "scientific"),
]


@pytest.mark.parametrize("others", [0, 4_000])
@pytest.mark.parametrize(("kind", "damage"), DAMAGED)
def test_respelled_ids_halt_and_other_peoples_do_not(run, kind, damage, others):
    rng = np.random.default_rng(0)
    ids, bought = ids_of(kind, rng, 400 + others), np.r_[rng.random(400) < 0.3 + 0.2 * OFFERED, np.ones(others, bool)]
    rows, orders = ROWS.assign(customer_id=ids[:400]), pd.DataFrame({"customer_id": ids[bought], "amount": 20})
    sound = run({"data": rows, "events.orders": orders}, SUM)
    assert sound["H1"].estimate == pytest.approx(difference(20 * bought[:400]))
    assert sound.gates.events[0].unknown == others
    damaged = orders.assign(customer_id=orders.customer_id.map(DAMAGE[damage]))
    with pytest.raises(ReadoutError, match="Export both tables"):
        run({"data": rows, "events.orders": damaged}, SUM)["H1"]


@pytest.mark.parametrize("damage", ["cut", "scientific"])
def test_ids_that_were_damaged_among_the_units_halt_too(run, damage):
    ids = ids_of("16 digits", np.random.default_rng(0), 400)
    tables = {"data": ROWS.assign(customer_id=list(map(DAMAGE[damage], ids)))}
    with pytest.raises(ReadoutError, match="with the ids as text"):
        run(tables | {"events.orders": pd.DataFrame({"customer_id": ids[::3], "amount": 1})}, SUM)["H1"]


def test_every_event_is_counted_once_and_an_empty_amount_erases_nothing(run):
    rows = ROWS.assign(at=START, staff=ROWS.customer_id == 3)
    hour, late = START + pd.Timedelta(hours=1), START + pd.Timedelta(days=9, hours=1)
    first = ROWS.customer_id[OFFERED].iloc[-1]
    fates = {
        "unknown": [(999, hour, 1, "paid"), (None, hour, 1, "paid")],
        "not_analysed": [(3, hour, 1, "paid")] * 3,
        "outside": [(first, late, 1, "paid")] * 4,
        "unmatched": [(first, hour, 1, "void")] * 5,
        "no_amount": [(first, hour, None, "paid")] * 6,
        "used": [(first, hour, 10, "paid")] * 7,
    }
    orders = pd.DataFrame([it for some in fates.values() for it in some], columns=["customer_id", "t", "amount", "is"])
    tables = """
    data.assigned_at = "at"
    exclusions = [{ name = "staff", when = { column = "staff", is = 1 } }, { name = "again", repeats = "keep-first" }]
    events.orders.path = "orders.csv"
    events.orders.time = "t"
    events.orders.columns.spend = { take = "sum", of = "amount", days = 7, where = { column = "is", is = "paid" } }
    """
    frames = {"data": pd.concat([rows, rows[::2].assign(at=hour)]), "events.orders": orders}
    study = run(frames, tables)
    (counts,) = study.gates.events
    assert counts.model_dump(include={*fates, "read"}) == {"read": 27} | {name: len(it) for name, it in fates.items()}
    assert study.units().spend.sum() == 70
    assert 'missing = "zero"' in flags(study)["amounts"]
    told = run(frames, tables + 'metrics.revenue.missing = "zero"')
    assert (told.units().spend.sum(), "amounts" in flags(told)) == (70, False)


def test_a_missed_measurement_is_not_a_zero(run):
    rng = np.random.default_rng(0)
    score = np.where(rng.random(400) < np.where(OFFERED, 0.3, 0.05), np.nan, rng.normal(50 + 3 * OFFERED, 8))
    visits = ROWS.assign(amount=score, t=START).dropna()
    frames, drop = {"data": ROWS, "events.orders": visits}, 'metrics.revenue.missing = "drop"\n'
    assert 'take = "last"' in flags(run(frames, SUM + drop))["droppable"]
    mended = run(frames, (ORDERS % "last").replace("columns.", 'time = "t", columns.') + drop)
    assert mended["H1"].estimate == pytest.approx(difference(score))
    assert list(flags(mended)) == ["attrition"]


WINDOW = """
data.assigned_at = "at"
events.orders = { path = "orders.csv", time = "t", columns.spend = { take = "count", days = 7 } }
"""


@pytest.mark.parametrize(
    "strays",
    [["2099-01-01"], ["2026-03-09 06:00"], ["2026-03-07 23:00"], ["9999-12-31"] * 20, ["2026-03-20", "2027-01-01"] * 2],
)
def test_stray_events_close_no_window(run, strays):
    """The export ends at noon on 7 March, and the windows six hours later."""
    times = [*pd.date_range("2026-03-01", "2026-03-07 12:00", periods=3_000).astype(str), *strays]
    orders = pd.DataFrame({"customer_id": np.arange(len(times)) % 400, "t": times})
    gates = run({"data": ROWS.assign(at="2026-02-28 18:00"), "events.orders": orders}, WINDOW).gates
    assert [(it.key, it.faults, it.waiting) for it in gates.failed] == [("windows", 400, True)]
    assert (gates.enrolment.mature, gates.enrolment.expected_end) == (0, "2026-03-07")


def visits(rng, crossing=0):
    """A first row for each customer, and more for some, of which the offer brings twice as many."""
    rows = offers.customers(2_000).assign(at=START, visit=1)
    again = rows.loc[rows.index.repeat(rng.poisson(np.where(rows.group == "offer", 2, 1)))]
    other = rows[:crossing].assign(group=rows.group[:crossing].map({"offer": "control", "control": "offer"}))
    later = pd.concat([again, other]).assign(at=START + pd.Timedelta(hours=1), spend=0.0, visit=2)
    return rows, pd.concat([later, rows])


def exclusions(*rules):
    named = (f'{{ name = "rule {at}", {rule} }}' for at, rule in enumerate(rules))
    return f'data.assigned_at = "at"\nexclusions = [{", ".join(named)}]\n'


WEST, FIRST = 'when = { column = "region", is = "west" }', 'repeats = "keep-first"'


@pytest.mark.parametrize("rules", [(WEST, FIRST), (FIRST, WEST), ('when = { column = "visit", above = 1 }', WEST)])
def test_repeat_rows_are_not_attrition_and_are_not_counted_by_arm(run, rules):
    rows, log = visits(np.random.default_rng(0))
    study = run(log, exclusions(*rules))
    assert flags(study) == {}
    flow = study.flow().drop(columns="p_value")
    assert flow.loc["loaded"].tolist() == [1_000, 1_000]
    assert (
        flow.loc[f"rule {rules.index(WEST)}"].tolist() == (-pd.crosstab(rows.region, rows.group).loc["west"]).tolist()
    )
    assert study.gates.repeats == len(log) - 2_000


def test_the_attrition_flag_holds_its_level_on_an_exposure_log(run):
    """Users who come back often weigh heavily among rows. 60 A/A tests at 1% should flag no more than 3."""
    flagged = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        rows = ROWS.assign(spend=1.0, at=START, group=rng.permutation(ROWS.group))
        log = rows.loc[rows.index.repeat(rng.geometric(0.1, len(rows)))]
        flagged += any(it.flagged for it in run(log, exclusions(WEST, FIRST)).gates.flow)
    assert flagged <= 3


@pytest.mark.parametrize(("rule", "dropped"), [(FIRST, 0), ('repeats = "drop-crossovers"', 1)])
def test_crossovers_are_counted_before_any_exclusion(run, rule, dropped):
    for crossing, more in ((20, ""), (21, "gates.max_crossover = 0.02")):
        rows, log = visits(np.random.default_rng(0), crossing)
        study = run(log, exclusions(rule) + more)
        assert flags(study) == {"one-arm": f"Found {crossing} ids in more than one arm, of 2,000."}
        expected = rows[crossing * dropped :].groupby("group").spend.mean().diff().offer
        assert study["H1"].estimate == pytest.approx(expected)
    assert "raise `max_crossover`" in flags(run(log, exclusions(rule)))["one-arm"]
    with pytest.raises(ReadoutError, match="21 ids in more than one arm"):
        run(log, exclusions(rule))["H1"]


@pytest.mark.parametrize("rule", ["difference", "quotient"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_plan_says_which_operand_is_the_outcome(run, rule, order):
    rows = offers.customers().rename(columns={"spend": "after", "history": "before"})
    derived = f"derived.spend.{rule} = {['before', 'after'][::order]}\n"
    for covariate in ("before", "after"):
        with pytest.raises(ReadoutError, match=r"measured afterwards in `outcomes` under \[data\]"):
            run(rows, derived + f'hypotheses.H1.adjust = "{covariate}"')
    told = derived + 'data.outcomes = ["after"]\n'
    assert run(rows, told + 'hypotheses.H1.adjust = "before"')["H1"].method.startswith("lin")
    with pytest.raises(ReadoutError, match='"after", which is an outcome'):
        run(rows, told + 'hypotheses.H1.adjust = "after"')


def test_only_a_window_that_ends_by_assignment_is_a_covariate(run):
    def plan(days):
        columns = f'columns.before = {{ take = "count", days = {days} }}'
        return WINDOW.replace("columns.", f"{columns}, columns.") + 'hypotheses.H1.cuped = "before"'

    frames = {"data": ROWS, "events.orders": ROWS}
    assert run(frames, plan([-28, 0])).plan.hypotheses["H1"].cuped_decides
    with pytest.raises(ReadoutError, match="which is an outcome"):
        run(frames, plan([-28, 0.01]))


def test_rows_has_the_declared_outcomes_and_units_what_was_analysed(project):
    project.edit("plan.toml", "[design]", 'outcomes = ["bought"]\n[design]')
    more = f'[[exclusions]]\nname = "west"\n{WEST}\n[derived]\ntwice.sum = ["spend", "spend"]\n'
    project.edit("plan.toml", "[metrics.revenue]", more + "[metrics.revenue]")
    study, rows = Study(project.recorded().folder), offers.customers()
    assert study.rows().bought.tolist() == rows.bought.tolist()
    assert study.units().twice.tolist() == (2 * rows.spend[rows.region != "west"]).tolist()


@pytest.mark.parametrize(
    ("caps", "limits"),
    [
        ("cap = { numerator = 30 }", (30, None)),
        ("cap = { denominator = 2 }, cap_quantile = { numerator = 0.9 }", (0.9, 2)),
        ("cap_quantile = 0.8", (0.8, 0.8)),
    ],
)
def test_a_ratios_parts_are_capped(run, caps, limits):
    rows = offers.customers().assign(orders=1 + np.arange(1_000) % 5)
    metric = f'metrics.m = {{ kind = "ratio", numerator = "spend", denominator = "orders", {caps} }}\n'
    study = run(rows, metric + 'hypotheses.H1.metric = "m"')

    def effect(parts):
        totals = parts.groupby(rows.group).sum()
        return (totals.spend / totals.orders).diff().offer

    parts = rows[["spend", "orders"]]
    at = [parts[name].quantile(it) if it and it < 1 else it or np.inf for name, it in zip(parts, limits, strict=True)]
    assert study["H1"].estimate == pytest.approx(effect(parts.clip(upper=at, axis="columns")))
    assert study["H1.uncapped"].estimate == pytest.approx(effect(parts))
    assert "second:H1" not in flags(study)


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_no_result_depends_on_the_machines_zone(tmp_path, zone):
    joined = pd.date_range("2026-02-28", periods=2_400, freq="2min", tz="UTC").as_unit("ns")
    offers.customers(2_400).assign(joined=joined).to_parquet(tmp_path / "customers.parquet")
    early = '[[exclusions]]\nname = "early"\nwhen = { column = "joined", below = 2026-03-01 }'
    project = Project(tmp_path, offers.PLAN.replace(".csv", ".parquet") + early)
    assert project.run("python", "-c", "import readout; print(readout.Study().gates.units)", TZ=zone).output == "1680\n"


LIMIT = 'exclusions = [{ name = "early", when = { column = "joined", below = %s } }]\n'
HOURS = pd.date_range("2026-02-28", periods=400, freq="h", tz="Asia/Tokyo")


@pytest.mark.parametrize(
    ("cells", "limit", "early"),
    [
        (HOURS.astype(str), "2026-03-01", 24),
        (HOURS.tz_localize(None), "2026-03-01T00:00:00Z", 33),
        ([*HOURS[:9].astype(str), *HOURS[9:].tz_localize(None).astype(str)], "2026-03-01T00:00:00Z", 33),
    ],
)
def test_times_with_and_without_an_offset_halt_until_the_zone_is_named(run, cells, limit, early):
    rows = offers.customers(400).assign(joined=cells)
    with pytest.raises(ReadoutError, match=r"under \[data\] in plan.toml, as in `timezone = "):
        run(rows, LIMIT % limit).flow()
    assert run(rows, LIMIT % limit + 'data.timezone = "Asia/Tokyo"').gates.units == 400 - early


@pytest.mark.parametrize(("zone", "advice"), [("Paris", "Europe/Paris"), ("localtime", "a time zone such as")])
def test_an_unknown_zone_is_refused(run, zone, advice):
    with pytest.raises(ReadoutError, match=advice):
        run(ROWS, f'data.timezone = "{zone}"')
