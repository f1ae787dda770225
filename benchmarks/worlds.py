"""Simulated studies of other shapes than users.py has: logs of events, clusters in blocks, and times to an event."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import write_table

DAY = 86_400_000_000
START = np.datetime64("2026-03-01", "us").astype(np.int64)
HEAD = """
format = 1
title = "Benchmark"
seed = 1
design = { arm = "variant", control = "v0", allocation = { v0 = 1, v1 = 1 }%s }
"""
EVENTS = """
data = { path = "users.parquet", unit = "user", assigned_at = "assigned_at" }
[events.orders]
path = "orders.parquet"
time = "ordered_at"
[events.orders.columns]
spend = { take = "sum", of = "amount", days = 14 }
orders = { take = "count", days = 14 }
bought = { take = "any", days = 14 }
spend_before = { take = "sum", of = "amount", days = [-14, 0] }
[metrics]
spend = { kind = "mean", column = "spend" }
bought = { kind = "proportion", column = "bought" }
order_value = { kind = "ratio", numerator = "spend", denominator = "orders" }
[hypotheses]
H1 = { metric = "spend", treatment = "v1", cuped = "spend_before" }
H2 = { metric = "bought", treatment = "v1" }
H3 = { metric = "order_value", treatment = "v1" }
"""
CLUSTERS = """
data = { path = "users.parquet", unit = "user" }
metrics.y = { kind = "mean", column = "y" }
hypotheses.H1 = { metric = "y", treatment = "v1", adjust = ["x0", "x1", "x2", "x3", "x4"] }
"""
CHURN = """
data = { path = "users.parquet", unit = "user" }
metrics.churn = { kind = "time-to-event", time = "days", event = "left", horizon = 180 }
hypotheses.H1 = { metric = "churn", treatment = "v1" }
"""


def _write(folder, plan, design="", **tables):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "plan.toml").write_text(HEAD % design + plan)
    for name, columns in tables.items():
        write_table(pa.table(columns), Path(folder, f"{name}.parquet"))


def _users(rng, arm):
    return {"user": rng.permutation(len(arm)), "variant": pa.array(["v0", "v1"]).take(arm)}


def _times(micros):
    return pa.array(START + micros, pa.timestamp("us"))


def write_logs(folder, users, events):
    """Two weeks of enrolment, and six of orders in time order."""
    rng = np.random.default_rng(1)
    units = _users(rng, rng.integers(0, 2, users)) | {"assigned_at": _times(rng.integers(0, 14 * DAY, users))}
    keenness = rng.gamma(1, 1, users)
    orders = {
        "user": rng.choice(users, events, p=keenness / keenness.sum()),
        "ordered_at": _times(np.sort(rng.integers(-14 * DAY, 29 * DAY, events))),
        "amount": rng.lognormal(3, 1, events).round(2),
    }
    _write(folder, EVENTS, users=units, orders=orders)


def write_clusters(folder, rows, clusters, blocks):
    rng = np.random.default_rng(1)
    cluster = rng.integers(0, clusters, rows)
    covariates = {f"x{at}": rng.normal(size=rows) for at in range(5)}
    y = sum(covariates.values()) + rng.normal(10, 1, rows) + rng.normal(size=clusters)[cluster] + 0.1 * (cluster % 2)
    units = _users(rng, cluster % 2) | {"cluster": cluster, "block": cluster * blocks // clusters, "y": y}
    _write(folder, CLUSTERS, ', block = "block", cluster = "cluster"', users=units | covariates)


def write_churn(folder, rows, *, whole_days=True):
    rng = np.random.default_rng(1)
    arm = rng.integers(0, 2, rows)
    lasts, followed = rng.exponential(200 + 5 * arm), rng.uniform(30, 400, rows)
    days = np.minimum(lasts, followed)
    outcomes = {"days": np.ceil(days) if whole_days else days, "left": (lasts <= followed).astype(np.int64)}
    _write(folder, CHURN, users=_users(rng, arm) | outcomes)
