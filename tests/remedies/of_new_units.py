"""Files of new units that cannot be scored. The ranking is a column, so the right scores are its cells."""

import pandas as pd

from fixtures import offers
from readout.workflow.scoring import score_table
from tests.remedies.following import CSV, Case, Remedy, with_cell
from tests.remedies.of_holdouts import BY_COLUMN, HELD

NEW = offers.customers(10, seed=1)[["customer_id", "history"]]


def mean_score(bench, **reading):
    return score_table(bench.variant()._runner, bench.folder / "new.csv", "everyone", reading).score.mean()


def unscored(name, rows, *remedies):
    return Case(name, {CSV: HELD, "new.csv": rows}, list(remedies), BY_COLUMN, right=NEW.history.mean(), ask=mean_score)


def mended(says):
    return Remedy(says, files={"new.csv": NEW})


CASES = [
    unscored("no new units", NEW[:0], mended("Export the data again")),
    unscored("a new unit twice", pd.concat([NEW, NEW[:1]]), mended("Keep one row of each")),
    unscored("new units without a feature", NEW.rename(columns={"history": "past"}), mended("rename the column")),
    unscored(
        "a gap in a new unit's feature",
        with_cell(None, "history", NEW),
        mended("Fill them in"),
        Remedy("remove those rows", files={"new.csv": NEW.drop(3)}, right=NEW.drop(3).history.mean()),
    ),
]
