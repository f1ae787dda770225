"""A/A runs of a whole study: the e-mail file's real customers and spend, in arms drawn afresh, under the defaults.

The plan has no cost, so no effect lies exactly on the line between acting and not.
Run `python -m simulations.email_aa RUNS` to write the table again. A run takes a few seconds.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from fixtures import public_data, studies
from readout.results.decision import ACCEPTED
from simulations.marks import stream

TABLE = Path(__file__).parent / "tables" / "whole_study" / "email_aa.csv"
TREATED_PERCENT = (50, 90, 99)
FEATURES = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]
TABLES = {
    "segments": {"metric": "y", "dimensions": ["channel", "zip_code", "newbie"]},
    "targeting": {"metric": "y", "features": FEATURES},
}


def customers():
    return pd.read_csv(public_data.find("hillstrom.csv")).rename(columns={"spend": "y"})[["y", *FEATURES]]


def one_run(rows, percent, number):
    """What the study says."""
    treated = stream("A/A", percent, number).random(len(rows)) < percent / 100
    plan = studies.plan_of(seed=number, design={"allocation": {"control": 100 - percent, "offer": percent}}, **TABLES)
    done = studies.computed(plan, rows.assign(arm=np.where(treated, "offer", "control")))
    chosen = done.decision.recommendation
    return {
        "blanket": chosen.verdict in ACCEPTED and not chosen.targeted,
        "policy": chosen.verdict in ACCEPTED and chosen.targeted,
        "interaction": any(it.rejected for it in done.segments.interactions),
        "withheld": done.decision["offer"].verdict == "withheld",
    }


def main(runs):
    rows, found = customers(), []
    for number in range(runs):
        found += [{"treated_percent": it, "runs": 1} | one_run(rows, it, number) for it in TREATED_PERCENT]
        pd.DataFrame(found).groupby("treated_percent").sum().to_csv(TABLE)


if __name__ == "__main__":
    main(int(sys.argv[1]))
