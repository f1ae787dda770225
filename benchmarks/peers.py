"""The same work on readout and on the fastest set-up of each peer, through the calls that the manual shows.

Usage: python benchmarks/peers.py [CASE...], with tea-tasting 2 (which needs Python 3.12), pyfixest and lifelines.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import peer_scripts
import worlds
from measure import PYTEST, apart, compare, measure, record, timed
from users import DIMENSIONS, write_study

import readout

ROUNDS, RESAMPLES = 5, 10_000
SET_UPS = ("scanned", "loaded")
METRICS = ["minutes", "converted", "revenue"]
LOOK = {"arm": "variant", "control": "v0", "cuped": {"minutes": "minutes_before"}}
CUT = {"metrics": METRICS, "segments": list(DIMENSIONS)}


def written(writer, *arguments, **options):
    apart(writer, Path.cwd(), *arguments, **options)
    return Path.cwd()


def script(function, set_ups=SET_UPS):
    run = partial(measure, sys.executable, peer_scripts.__file__, function.__name__, folder=Path.cwd())
    return {f"tea-tasting, {it}": partial(run, it) for it in set_ups}


def warm(function):
    return {f"tea-tasting, {it}": partial(timed, partial(function, it)) for it in SET_UPS}


def pytest():
    return partial(measure, *PYTEST, folder=Path.cwd())


def study(folder="."):
    return partial(timed, lambda: readout.Study(folder).estimates())


def look(file, **arguments):
    return partial(timed, lambda: readout.analyze(file, **arguments).estimates())


def large():
    record(written(write_study, 10_000_000))
    compare("10 million rows", ROUNDS, pytest=pytest(), **script(peer_scripts.three_metrics))
    code = f"import readout; readout.analyze('users.parquet', **{LOOK | CUT}).estimates()"
    whole = partial(measure, sys.executable, "-c", code, folder=Path.cwd())
    compare("10 million rows, whole process", ROUNDS, analyze=whole, **script(peer_scripts.three_metrics_cut))
    ours = look("users.parquet", **LOOK, **CUT)
    compare("10 million rows, warm", ROUNDS, analyze=ours, **warm(peer_scripts.three_metrics_cut))


def wide():
    record(written(write_study, 100_000, suffix="csv", metrics=100))
    compare("100 metrics", ROUNDS, pytest=pytest(), **script(peer_scripts.hundred_metrics))
    ours = look("users.csv", **LOOK, metrics=[*METRICS, *(f"m{at}" for at in range(97))])
    compare("100 metrics, warm", ROUNDS, analyze=ours, **warm(peer_scripts.hundred_metrics_uncut))


def events():
    record(written(worlds.write_logs, 1_000_000, 20_000_000))
    compare("20 million events", ROUNDS, pytest=pytest(), **script(peer_scripts.events, ["after DuckDB's SQL"]))


def clusters():
    import pandas as pd

    written(worlds.write_clusters, 5_000_000, 20_000, 200)
    design = {"arm": "variant", "control": "v0", "cluster": "cluster", "block": "block"}
    ours = look("users.parquet", **design, metrics="y", adjust=[f"x{at}" for at in range(5)])
    rows = pd.read_parquet("users.parquet").assign(arm=lambda it: (it.variant == "v1").astype(int))
    compare("20,000 clusters, warm", 3, analyze=ours, pyfixest=partial(timed, partial(peer_scripts.clustered, rows)))


def survival():
    import pandas as pd

    for times, whole_days in {"in whole days": True, "all different": False}.items():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            record(written(worlds.write_churn, 1_000_000, whole_days=whole_days))
            rows = pd.read_parquet("users.parquet").assign(arm=lambda it: (it.variant == "v1").astype(int))
            # Censored at the plan's horizon, so that the two fit the same model.
            rows = rows[["arm"]].assign(days=rows.days.clip(upper=180), left=rows.left * (rows.days <= 180))
            theirs = partial(timed, partial(peer_scripts.cox, rows))
            compare(f"1 million times to an event, {times}, warm", 2, Study=study(), lifelines=theirs)


def bootstraps():
    import polars as pl

    for kind, column in {"98% zeros": "revenue", "dense": "minutes"}.items():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            plan = written(write_study, 42_000) / "plan.toml"
            head = plan.read_text().partition("[decision]")[0]
            asked = f'[metrics.m]\nkind = "mean"\ncolumn = "{column}"\n[hypotheses.H1]\nmetric = "m"\ntreatment = "v1"'
            plan.write_text(f"{head}{asked}\nbootstrap = true\n[bootstrap]\nresamples = {RESAMPLES}")
            record(plan.parent)
            plain = Path(tempfile.mkdtemp(dir=folder))
            shutil.copy("users.parquet", plain)
            (plain / "plan.toml").write_text(head + asked)
            ours = {"Study": study(), "Study, with no bootstrap": study(record(plain))}
            rows = pl.read_parquet("users.parquet")
            peers = {
                f"{it.__name__.removeprefix('bootstrap_')}, batches of {batch}": partial(
                    it, rows, column, RESAMPLES, batch
                )
                for it in (peer_scripts.bootstrap_scipy, peer_scripts.bootstrap_tea_tasting)
                for batch in (4, 100)
            }
            theirs = {name: partial(timed, work) for name, work in peers.items()}
            compare(f"A bootstrap of 42,000 units, {kind}, warm", ROUNDS, **ours, **theirs)


def in_scratch(case):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        case()


if __name__ == "__main__":
    for case in (large, wide, events, clusters, survival, bootstraps):
        if case.__name__ in (sys.argv[1:] or [case.__name__]):
            apart(in_scratch, case)
