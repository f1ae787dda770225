"""Data that breaks a halting gate."""

import pandas as pd
import pytest

from fixtures import offers
from readout import HaltError
from tests.remedies.following import CSV, ROWS, Case, Remedy, effect, with_cell
from tests.remedies.of_events import LOG, ONE_AT_ZERO, ORDERS, SENT, logs, orders
from tests.remedies.of_files import SOUND, WITHOUT_THE_CELL


def tested(bench):
    with pytest.raises(HaltError) as halt:
        bench.variant()["H1"]
    return str(halt.value)


def recording(bench):
    """A gate that more data may yet mend is not due until then."""
    project = bench.project()
    bench.readout("lock", within=project.folder)
    return project.pytest("--record").failed().output


def gate(name, files, remedies, plan="", mistake="", provoke=tested):
    return Case(name, files, remedies, plan, mistake, provoke=provoke)


def excluding(rule):
    return f'exclusions = [{{ name = "left out", {rule} }}]\n'


OTHER_ARM = {"control": "offer", "offer": "control"}
CROSSED = pd.concat([ROWS, ROWS.loc[[3]].assign(group=OTHER_ARM[ROWS.group[3]], spend=99)])
MANY = offers.customers(120)
LOST = MANY[(MANY.group == "control") | (MANY.index % 6 == 0)]
TOLERANT = "gates.max_crossover = 0.05\n"
AFTERWARDS = orders(SENT + pd.Timedelta(days=2)).assign(amount=ROWS.history)

CASES = [
    gate(
        "part of the sample",
        {CSV: ROWS[:30]},
        [Remedy("Wait for the sample to finish", files=SOUND), Remedy("Wait for the sample to grow", files=SOUND)],
        "gates = { rows = 40, min_units = 40 }",
        provoke=recording,
    ),
    gate(
        "open windows",
        logs(orders()),
        [
            Remedy("Wait for the windows to end", files={ORDERS: pd.concat([orders(), AFTERWARDS])}),
            Remedy("say in `complete_through` how far", "events.orders.complete_through = 2026-03-31"),
        ],
        LOG,
        provoke=recording,
    ),
    gate(
        "arm spelled otherwise",
        {CSV: ROWS.replace("control", "holdback")},
        [
            Remedy(
                r"Spell the arms under \[design\] as the data does",
                'design.control = "holdback"\ndesign.allocation = { holdback = 1, offer = 1 }',
            )
        ],
    ),
    gate(
        "unplanned arm",
        {CSV: with_cell("staff", "group")},
        [
            Remedy(
                r"add an \[\[exclusions\]\] rule for the other rows",
                excluding('when = { column = "group", is = "staff" }'),
                right=WITHOUT_THE_CELL,
            )
        ],
    ),
    gate(
        "empty arm",
        {CSV: with_cell(None, "group")},
        [
            Remedy('Fill in "group"', files=SOUND),
            Remedy(r"rule with (when = \{.*\})", excluding("PRINTED"), right=WITHOUT_THE_CELL),
        ],
    ),
    gate(
        "empty id",
        {CSV: with_cell(None, "customer_id")},
        [
            Remedy('Fill in "customer_id"', files=SOUND),
            Remedy(r"rule with (when = \{.*\})", excluding("PRINTED"), right=WITHOUT_THE_CELL),
        ],
    ),
    gate(
        "repeated id",
        {CSV: pd.concat([ROWS, ROWS.loc[[3]].assign(spend=99)])},
        [
            Remedy("Mend the export, or add", files=SOUND),
            Remedy('rule with (repeats = "keep-first")', excluding("PRINTED")),
        ],
    ),
    gate(
        "id in two arms",
        {CSV: CROSSED},
        [
            Remedy(r"Find the fault in assignment or logging\. To go on", files=SOUND),
            Remedy(
                r'raise `max_crossover` under \[gates\].*(repeats = "drop-crossovers")',
                TOLERANT + excluding("PRINTED"),
                right=WITHOUT_THE_CELL,
            ),
            Remedy('"drop-crossovers" or ("keep-first")', TOLERANT + excluding("repeats = PRINTED")),
        ],
    ),
    gate(
        "empty outcome",
        {CSV: with_cell(None)},
        [
            Remedy("Fill them in", files=SOUND),
            Remedy(
                "exclude those rows", excluding('when = { column = "spend", missing = true }'), right=WITHOUT_THE_CELL
            ),
            Remedy('give the metric (missing = "drop")', "metrics.revenue.PRINTED", right=WITHOUT_THE_CELL),
            Remedy('missing = "drop" or ("zero")', "metrics.revenue.missing = PRINTED", right=ONE_AT_ZERO),
        ],
    ),
    gate(
        "rows of one arm lost",
        {CSV: LOST},
        [Remedy(r"Find the fault in assignment or logging\. No effect", files={CSV: MANY}, right=effect(MANY))],
    ),
    gate(
        "value out of range",
        {CSV: with_cell(-5.0)},
        [
            Remedy("Mend the export, or change", "columns.spend.min = 0", SOUND),
            Remedy("or change the plan", "columns.spend.min = -5", right=effect(with_cell(-5.0))),
        ],
        mistake="columns.spend.min = 0",
    ),
]
