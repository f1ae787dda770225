"""How new units differ from the training rows: levels that no model has seen, and drift in each feature."""

from collections.abc import Iterator

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import stats

from readout.data.streamed_rows import covariate
from readout.data.units import Units
from readout.errors import listed
from readout.plan.columns import spelled
from readout.stats.moments import Array

# Drift is reported where it is both large and beyond chance.
LEAST_PSI, DRIFT_P = 0.1, 0.001
LEVELS_SHOWN = 5


def population_stability(counts: Array) -> tuple[float, float]:
    """The population stability index (PSI) of counts by (sample, bin), and the p-value of their G-test.

    PSI is the sum of (p - q) ln(p / q) over the two samples' shares. Half a unit in each bin keeps it finite.
    """
    counts = counts[:, counts.any(axis=0)]
    p, q = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    test = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood")
    return float(np.sum((p - q) * np.log(p / q))), float(test.pvalue)


def findings(trained: "pd.Series[float]", units: Units, *, by_level: bool, floor: int) -> Iterator[str]:
    """Of the column of `units` that is named as `trained` is. No count under `floor` is given."""
    name = str(trained.name)
    values = covariate(units, name)
    if by_level:
        known = trained.value_counts()[lambda it: it > 0]
        seen = values.is_in(known.index.tolist()).fill_null(False)
        found = {level: count for (level,), count in units.counts(nw.when(seen).then(values)).items()}
        counts = np.array([[*known, 0], [found.get(level, 0) for level in (*known.index, None)]])
        if unseen := found.get(None):
            yield _unseen(units.where(~seen), name, f"{unseen:,}" if unseen >= floor else f"fewer than {floor:,}")
        shares = counts / counts.sum(axis=1, keepdims=True)
        most = int(np.abs(shares[1] - shares[0]).argmax())
        level = f'"{spelled(known.index.tolist()[most])}" is' if most < len(known) else "unseen levels are"
        change = f"{level} {shares[1, most]:.0%} against {shares[0, most]:.0%}"
    else:
        counts, change = _by_decile(trained, units, values)
    psi, p_value = population_stability(counts)
    if psi >= LEAST_PSI and p_value < DRIFT_P:
        yield f'Drift in "{name}": {change} in the training rows (PSI {psi:.2f}). The evaluation may not hold here.'


def _unseen(units: Units, name: str, count: str) -> str:
    levels = units.frame.select(level=units.level(name)).group_by("level").agg(nw.len())
    most = units.engine.collect(levels.sort("len", "level", descending=[True, False]).head(LEVELS_SHOWN))
    examples, among = listed(most["level"].to_pylist()), f"{count} of the {units.plan.display.units}"
    return f'Unseen in "{name}": levels that no training row has, such as {examples}, in {among}.'


def _by_decile(trained: "pd.Series[float]", units: Units, values: nw.Expr) -> tuple[Array, str]:
    """Counts in bins cut at the training rows' deciles and both ends, with a last bin for empty cells."""
    present = trained.dropna().to_numpy()
    edges = np.unique(np.quantile(present, np.linspace(0, 1, 11), method="lower")) if len(present) else np.zeros(1)
    place = nw.sum_horizontal(*((values > float(edge)).cast(nw.Int32) for edge in edges))
    found = units.counts(nw.when(values.is_null()).then(len(edges) + 1).otherwise(place))
    before = [*np.bincount(np.searchsorted(edges, present), minlength=len(edges) + 1), len(trained) - len(present)]
    counts = np.array([before, [found.get((at,), 0) for at in range(len(before))]])
    empty = counts[:, -1] / counts.sum(axis=1)
    if abs(empty[1] - empty[0]) > 0.01 or empty.max() == 1:
        return counts, f"{empty[1]:.0%} of cells are empty against {empty[0]:.0%}"
    mean = units.engine.row(units.frame, {"mean": values.mean()})["mean"]
    return counts, f"the mean is {mean:.4g} against {present.mean():.4g}"
