"""The same work on readout, tea-tasting 2 and SciPy, within one process. tea-tasting 2 needs Python 3.12.

Usage: python benchmarks/peers.py
"""

import tempfile
import tomllib
from dataclasses import replace
from functools import partial

import duckdb
import numpy as np
import polars as pl
import tea_tasting as tt
from measure import compare, timed
from scipy import stats
from users import DIMENSIONS, write_study

from readout.analysis.effects import effects
from readout.analysis.segments import segments
from readout.data.assembly import Tables
from readout.data.units import Units
from readout.plan.load import from_tables, load
from readout.stats.bootstrap import Percentiles, resampled_means
from readout.stats.sample_ratio import sample_ratio

RESAMPLES = 10_000


def bootstrap(folder, column):
    """An interval for the difference in means, from rows that are loaded already."""
    tables = tomllib.loads((folder / "plan.toml").read_text())
    del tables["segments"], tables["decision"]
    tables["metrics"] = {column: tables["metrics"][column]}
    tables["hypotheses"] = {"H1": {"metric": column, "treatment": "v1", "bootstrap": True}}
    rows = pl.read_parquet(folder / "users.parquet", columns=["user", "variant", column])
    units = Units.of(Tables(from_tables(tables), folder, (), {"data": rows}))
    arms = [rows.filter(variant=arm)[column].to_numpy() for arm in ("v1", "v0")]

    def ours():
        rng = np.random.default_rng(1)
        first, second = (resampled_means(arm[arm != 0, None], len(arm), RESAMPLES, rng)[:, 0] for arm in arms)
        Percentiles(arms[0].mean() - arms[1].mean(), first - second).limits(0.05)

    def by_scipy(batch):
        def difference(first, second, axis):
            return first.mean(axis) - second.mean(axis)

        stats.bootstrap(arms, difference, n_resamples=RESAMPLES, batch=batch, method="percentile", rng=1)

    def by_tea_tasting(batch):
        metric = tt.Bootstrap(column, np.mean, n_resamples=RESAMPLES, batch=batch, method="percentile", rng=1)
        tt.Experiment(it=metric).analyze(rows)

    peers = {"scipy": by_scipy, "tea-tasting": by_tea_tasting}
    stage = partial(timed, lambda: effects(replace(units)))
    return {"readout": partial(timed, ours), "readout, with its scans and every other estimate": stage} | {
        f"{name}, batches of {batch}": partial(timed, partial(peer, batch))
        for name, peer in peers.items()
        for batch in (4, 100)
    }


def analysis(folder):
    """Sample ratio, three metrics, CUPED and effects by four dimensions, from a Parquet file that has been opened."""
    plan, file = load(folder / "plan.toml"), folder / "users.parquet"
    opened = Units.of(Tables(plan, folder, (), {}))

    def ours():
        units = replace(opened)  # with nothing cached
        sample_ratio(np.array([list(units.counts(units.arm).values())]), np.array([[0.5, 0.5]]))
        effects(units)
        segments(units, plan.segments)

    whole = tt.Experiment(
        sample_ratio=tt.SampleRatio(),
        minutes=tt.Mean("minutes"),
        cuped=tt.Mean("minutes", "minutes_before"),
        converted=tt.Proportion("converted"),
        revenue=tt.Mean("revenue"),
    )

    def by_filters(rows):
        whole.analyze(rows)
        for name, levels in DIMENSIONS.items():
            for level in levels:
                part = (
                    rows.lazy().filter(pl.col(name) == level)
                    if hasattr(rows, "lazy")
                    else rows.filter(f"{name} = '{level}'")
                )
                tt.Experiment(minutes=tt.Mean("minutes")).analyze(part)

    def by_cells(rows):
        """One scan a dimension, with each level's arms as variants of their own."""
        whole.analyze(rows)
        for name, levels in DIMENSIONS.items():
            cell = pl.col(name).cast(pl.Enum(levels)).to_physical() * 2 + (pl.col("variant") == "v1")
            tt.Experiment(minutes=tt.Mean("minutes")).analyze(
                rows.lazy().select("minutes", variant=cell), all_variants=True
            )

    # The second has a head start that readout does not get: the file is decoded, and its labels coded, before timing.
    labels = {name: pl.Enum(levels) for name, levels in (DIMENSIONS | {"variant": ["v0", "v1"]}).items()}
    backends = {"Polars scan": pl.scan_parquet(file), "Polars preloaded": pl.read_parquet(file).cast(labels)}
    contenders = {f"tea-tasting, {name}, by cells": partial(by_cells, rows) for name, rows in backends.items()}
    backends["DuckDB"] = duckdb.read_parquet(str(file))
    contenders |= {f"tea-tasting, {name}, by filters": partial(by_filters, rows) for name, rows in backends.items()}
    return {name: partial(timed, work) for name, work in ({"readout": ours} | contenders).items()}


with tempfile.TemporaryDirectory() as scratch:
    small = write_study(f"{scratch}/small", 42_000)
    compare("Bootstrap of 42,000 units, 98% zeros", 3, **bootstrap(small, "revenue"))
    compare("Bootstrap of 42,000 units, dense", 3, **bootstrap(small, "minutes"))
    compare("10 million rows", 5, **analysis(write_study(f"{scratch}/large", 10_000_000)))
