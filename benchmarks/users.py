"""A simulated product experiment of any size, and a plan for it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

BATCH = 1_000_000
DIMENSIONS = {
    "platform": ["android", "ios", "web"],
    "region": ["east", "north", "south", "west"],
    "plan": ["free", "paid"],
    "channel": ["ads", "direct", "mail", "search", "social"],
}


def users(start, n, arms, extra_metrics):
    rng = np.random.default_rng([1, start])
    arm, before = rng.integers(0, arms, n), rng.gamma(2, 5, n)
    converted = rng.random(n) < 0.02 + 0.001 * (arm > 0)
    columns = {
        "user": rng.permutation(n) + start,
        "variant": pa.array([f"v{at}" for at in range(arms)]).take(arm),
        "minutes_before": before.round(2),
        "minutes": (0.6 * before + rng.gamma(2, 2, n) + 0.02 * (arm > 0)).round(2),
        "converted": converted.astype(np.int64),
        "revenue": (converted * rng.lognormal(3.5, 1, n)).round(2),
    }
    columns |= {name: pa.array(levels).take(rng.integers(0, len(levels), n)) for name, levels in DIMENSIONS.items()}
    return pa.table(columns | {f"m{at}": rng.gamma(2, 2, n).round(2) for at in range(extra_metrics)})


# What a plan may add, each on top of the three metrics.
FEATURES = {
    "Lin's adjustment": """
[hypotheses.adjusted]
metric = "minutes"
treatment = "v1"
family = "none"
adjust = ["minutes_before", "platform", "region"]
""",
    "a quantile": """
[metrics.slowest]
kind = "quantile"
column = "minutes"
quantile = 0.95
[hypotheses.slowest]
metric = "slowest"
treatment = "v1"
family = "none"
""",
    "a bucketed bootstrap": """
[hypotheses.resampled]
metric = "minutes"
treatment = "v1"
family = "none"
bootstrap = true
[bootstrap]
buckets = 2_000
""",
    "targeting": f"""
[targeting]
metric = "minutes"
features = {["minutes_before", *DIMENSIONS]}
buckets = 1_000
""",
}


def write_study(folder, rows, *, suffix="parquet", arms=2, metrics=3, feature=None):
    """A dense metric with CUPED and its effects by four dimensions; then a binary, a sparse, and more dense ones."""
    folder, extra_metrics = Path(folder), max(metrics - 3, 0)
    folder.mkdir(parents=True, exist_ok=True)
    writer_of = pyarrow.parquet.ParquetWriter if suffix == "parquet" else pyarrow.csv.CSVWriter
    with writer_of(folder / f"users.{suffix}", users(0, 1, arms, extra_metrics).schema) as writer:
        for start in range(0, rows, BATCH):
            writer.write_table(users(start, min(BATCH, rows - start), arms, extra_metrics))
    kinds = {"minutes": "mean", "converted": "proportion", "revenue": "mean"}
    kinds |= {f"m{at}": "mean" for at in range(extra_metrics)}
    lines = [
        'format = 1\ntitle = "Benchmark"\nseed = 1',
        f'[data]\npath = "users.{suffix}"\nunit = "user"',
        '[design]\narm = "variant"\ncontrol = "v0"',
        f"allocation = {{ {', '.join(f'v{at} = 1' for at in range(arms))} }}",
        '[decision]\nmetric = "minutes"',
        f'[segments]\nmetric = "minutes"\ndimensions = {list(DIMENSIONS)}',
    ]
    for name, kind in list(kinds.items())[:metrics]:
        lines.append(f'[metrics.{name}]\nkind = "{kind}"\ncolumn = "{name}"')
        for at in range(1, arms):
            lines.append(f'[hypotheses.{name}-v{at}]\nmetric = "{name}"\ntreatment = "v{at}"\nfamily = "{name}"')
            lines += ['cuped = "minutes_before"'] if name == "minutes" else []
    (folder / "plan.toml").write_text("\n".join([*lines, FEATURES.get(feature, "")]))
    return folder
