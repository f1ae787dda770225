"""What an analyst would write on each peer, in the fastest set-ups found. Each imports only what it needs.

As a whole process: python benchmarks/peer_scripts.py FUNCTION SET_UP, in the folder that has the data.
"""

import sys

DIMENSIONS = {
    "platform": ["android", "ios", "web"],
    "region": ["east", "north", "south", "west"],
    "plan": ["free", "paid"],
    "channel": ["ads", "direct", "mail", "search", "social"],
}


def _users(file, set_up):
    import polars as pl

    scan = pl.scan_csv(file) if file.endswith(".csv") else pl.scan_parquet(file)
    labels = {name: pl.Enum(levels) for name, levels in (DIMENSIONS | {"variant": ["v0", "v1"]}).items()}
    return scan.cast(labels) if set_up == "scanned" else scan.drop("user").cast(labels).collect()


def _by_segment(rows, metrics):
    """One scan a dimension, with each level's arms as variants of their own. Filtering level by level is slower."""
    import polars as pl
    import tea_tasting as tt

    for name, levels in DIMENSIONS.items():
        cell = pl.col(name).to_physical() * 2 + pl.col("variant").to_physical()
        cells = rows.lazy().select(*metrics, variant=cell)
        aggregates = tt.aggr.read_aggregates(
            cells, "variant", has_count=True, mean_cols=tuple(metrics), var_cols=tuple(metrics), cov_cols=()
        )
        for level in range(len(levels)):
            for metric in metrics.values():
                metric.analyze(aggregates, 2 * level, 2 * level + 1)


def three_metrics(set_up, cut=("minutes",)):
    """Sample ratio, three metrics, CUPED, and the effects on `cut` by four dimensions."""
    import tea_tasting as tt

    rows = _users("users.parquet", set_up)
    metrics = {name: tt.Mean(name) for name in ("minutes", "converted", "revenue")}
    tt.Experiment(metrics | {"ratio": tt.SampleRatio(), "cuped": tt.Mean("minutes", "minutes_before")}).analyze(rows)
    _by_segment(rows, {name: metrics[name] for name in cut})


def three_metrics_cut(set_up):
    """The same with every metric by segment, as `readout.analyze` gives them."""
    three_metrics(set_up, ("minutes", "converted", "revenue"))


def hundred_metrics(set_up, segments=True):
    import tea_tasting as tt

    rows = _users("users.csv", set_up)
    metrics = {name: tt.Mean(name) for name in ("minutes", "converted", "revenue", *(f"m{at}" for at in range(97)))}
    tt.Experiment(metrics | {"ratio": tt.SampleRatio(), "cuped": tt.Mean("minutes", "minutes_before")}).analyze(rows)
    if segments:
        _by_segment(rows, {"minutes": metrics["minutes"]})


def hundred_metrics_uncut(set_up):
    hundred_metrics(set_up, segments=False)


EVENTS = """
SELECT variant, coalesce(spend, 0) AS spend, coalesce(orders, 0) AS orders, (spend IS NOT NULL)::INT AS bought,
    coalesce(spend_before, 0) AS spend_before
FROM 'users.parquet' LEFT JOIN (
    SELECT user,
        sum(amount) FILTER (ordered_at >= assigned_at AND ordered_at < assigned_at + INTERVAL 14 DAY) AS spend,
        count(*) FILTER (ordered_at >= assigned_at AND ordered_at < assigned_at + INTERVAL 14 DAY) AS orders,
        sum(amount) FILTER (ordered_at >= assigned_at - INTERVAL 14 DAY AND ordered_at < assigned_at) AS spend_before
    FROM 'orders.parquet' JOIN 'users.parquet' USING (user) GROUP BY user
) USING (user)
"""


def events(_set_up):
    import duckdb
    import tea_tasting as tt

    metrics = {"spend": tt.Mean("spend", "spend_before"), "bought": tt.Mean("bought")}
    metrics |= {"order_value": tt.RatioOfMeans("spend", "orders"), "ratio": tt.SampleRatio()}
    tt.Experiment(metrics).analyze(duckdb.sql(EVENTS).pl())


def clustered(rows):
    import pyfixest

    pyfixest.feols("y ~ arm + x0 + x1 + x2 + x3 + x4 | block", rows, vcov={"CRV1": "cluster"}, lean=True).tidy()


def cox(rows):
    import lifelines

    lifelines.CoxPHFitter().fit(rows, "days", "left")


def bootstrap_scipy(rows, column, resamples, batch):
    from scipy import stats

    def difference(first, second, axis):
        return first.mean(axis) - second.mean(axis)

    arms = [rows.filter(variant=arm)[column].to_numpy() for arm in ("v1", "v0")]
    stats.bootstrap(arms, difference, n_resamples=resamples, batch=batch, method="percentile", rng=1)


def bootstrap_tea_tasting(rows, column, resamples, batch):
    import numpy as np
    import tea_tasting as tt

    metric = tt.Bootstrap(column, np.mean, n_resamples=resamples, batch=batch, method="percentile", rng=1)
    tt.Experiment(it=metric).analyze(rows)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
