"""Faults that a command meets: in pinned files, drafts and earlier data."""

import hashlib

from fixtures import offers
from readout import Study
from readout.worlds.population import earlier_rows
from tests.remedies.following import CSV, ROWS, Case, Remedy
from tests.remedies.of_files import SOUND, TEXT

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


CASES = [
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
