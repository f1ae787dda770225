"""`readout score` and `readout release --data` on many new rows, as whole processes. It fails above 1.5 GB.

Usage: python benchmarks/scoring.py [ROWS]. Ten million, the default, write 2 GB to a temporary folder.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measure import PYTEST, measure

READOUT = (sys.executable, "-m", "readout")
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
    duckdb.sql(customers(rows, "new")).write_parquet(f"{folder}/new.parquet")
    duckdb.sql(customers(rows, "new")).write_csv(f"{folder}/new.csv")
    Path(folder, "plan.toml").write_text(PLAN)


if __name__ == "__main__":
    rows, peaks = int(sys.argv[1]) if sys.argv[1:] else 10**7, []
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write, folder, rows).result()
        measure(*READOUT, "lock", folder=folder)
        measure(*PYTEST, "--record", folder=folder)
        for command in (
            "score new.csv --out scores.csv",
            "score new.parquet --out scores.parquet",
            "release --to mailer --data new.csv --hold-back 0.1",
        ):
            cost = measure(*READOUT, *command.split(), folder=folder)
            peaks.append(cost.megabytes)
            print(f"{rows:,} rows, readout {command}: {cost}", flush=True)
    sys.exit("That is above 1.5 GB." if max(peaks) > MOST_MEGABYTES else 0)
