"""`readout score` and `readout release --data` on new rows, against a script that fits the same model and scores them.

All are whole processes, on ROWS and on a tenth as many. It fails if readout takes more than 1.5 GB.
Usage: python benchmarks/scoring.py [ROWS]. The default is ten million, which write 3 GB to a temporary folder.
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import READOUT, apart, compare, measure, record

MOST_MEGABYTES = 1_500 * 10**6 / 2**20
PLAN = """\
format = 1
title = "An offer"
seed = 1
data = { path = "study.parquet", unit = "customer" }
design = { arm = "arm", control = "control", allocation = { control = 1, offer = 1 } }
derived.basket = { quotient = ["history", "orders"] }
metrics.revenue = { kind = "mean", column = "spend" }
hypotheses.H1 = { metric = "revenue", treatment = "offer" }
decision = { cost = 1.0 }

[targeting]
metric = "revenue"
features = ["age", "recency", "history", "orders", "basket", "region", "channel"]
resamples = 200
policies.top = { rule = "top", k = 20 }
audience = { policy = "top", by = "region", suppress = "opted_out" }
"""
# The plan's default ranking. It checks no record, keeps no holdout, and holds all rows in memory.
SCRIPT = """
import sys
import numpy as np, pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

def features(rows):
    numbers = rows[["age", "recency", "history", "orders"]].assign(basket=rows.history / rows.orders)
    return numbers.join(rows[["region", "channel"]].astype("category"))

source, out = sys.argv[1:]
study = pd.read_parquet("study.parquet")
new = pd.read_csv(source, engine="pyarrow") if source.endswith(".csv") else pd.read_parquet(source)
settings = dict(learning_rate=0.05, max_depth=3, min_samples_leaf=100, early_stopping=False)
treated, control = (
    HistGradientBoostingRegressor(**settings).fit(features(rows), rows.spend)
    for rows in (study[study.arm == "offer"], study[study.arm == "control"])
)
old, x = features(study), features(new)
threshold = np.quantile(treated.predict(old) - control.predict(old), 0.8)
score = treated.predict(x) - control.predict(x)
scores = new[["customer"]].assign(score=score, arm=np.where(score >= threshold, "offer", "control"))
scores.to_csv(out, index=False) if out.endswith(".csv") else scores.to_parquet(out)
"""


def write(folder, rows):
    """The study's 50,000 customers, and new ones with ids of text."""
    import duckdb

    def customers(count, prefix):
        return f"""
            SELECT '{prefix}-' || range AS customer, 18 + hash(range, 1) % 60 AS age, hash(range, 2) % 365 AS recency,
                hash(range, 3) % 50000 / 100 AS history, 1 + hash(range, 4) % 9 AS orders,
                'region ' || hash(range, 5) % 12 AS region, ['web', 'phone', 'shop'][1 + range % 3] AS channel,
                (hash(range, 6) % 50 = 0)::INT AS opted_out
            FROM range({count})
        """

    arms = f"SELECT *, if(random() < 0.5, 'offer', 'control') AS arm FROM ({customers(50_000, 'old')})"
    duckdb.sql("SELECT setseed(0.1)").fetchall()
    study = duckdb.sql(f"SELECT *, 20 * random() + (arm = 'offer')::INT * history / 200 AS spend FROM ({arms})")
    study.write_parquet(f"{folder}/study.parquet")
    for count in (rows // 10, rows):
        duckdb.sql(customers(count, "new")).write_parquet(f"{folder}/new-{count}.parquet")
        duckdb.sql(customers(count, "new")).write_csv(f"{folder}/new-{count}.csv")
    Path(folder, "plan.toml").write_text(PLAN)


def compared(folder, rows):
    """Returns the most megabytes that any of readout's commands took."""

    def readout(*arguments):
        return partial(measure, *READOUT, *arguments, folder=folder)

    peaks = []
    for suffix in ("parquet", "csv"):
        new = f"new-{rows}.{suffix}"
        ours = {"readout score": readout("score", new, "--out", f"scores-{rows}.{suffix}")}
        if suffix == "csv":
            ours["readout release"] = readout("release", "--to", "mailer", "--data", new, "--hold-back", "0.1")
        script = partial(measure, sys.executable, "-c", SCRIPT, new, f"script.{suffix}", folder=folder)
        costs = compare(f"{rows:,} new rows of {suffix}", 1, **ours, **{"pandas and scikit-learn": script})
        peaks += [costs[name].megabytes for name in ours]
    return max(peaks)


def main(folder, rows):
    apart(write, folder, rows)
    record(folder)
    shutil.copytree(folder / "snapshots", folder / "unreleased")
    compared(folder, rows // 10)
    # A second release would also be checked against the first.
    shutil.rmtree(folder / "snapshots")
    (folder / "unreleased").rename(folder / "snapshots")
    sys.exit("That is above 1.5 GB." if compared(folder, rows) > MOST_MEGABYTES else 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 10**7)
