"""The estimators as a textbook gives them, on a frame of rows: `y`, `treated`, `block`, and maybe `d` and `cluster`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, stats

from readout.plan.inference import Hypothesis, Metric
from readout.results.effects import Effect
from readout.results.estimates import Estimate

Figures = dict[str, float]
ALTERNATIVES = {0: "two-sided", 1: "greater", -1: "less"}


def two_arms(rows: pd.DataFrame, treatment: str, versus: str) -> pd.DataFrame:
    pair = rows[rows.arm.isin([treatment, versus])]
    return pair.assign(treated=pair.arm == treatment)


def _weighted(rows: pd.DataFrame) -> pd.DataFrame:
    """The blocks that hold both arms, with each row's weight in its arm's mean."""
    block = rows.groupby("block", observed=True).treated
    size, treated = block.transform("size"), block.transform("sum")
    both = (treated > 0) & (treated < size)
    return rows.assign(weight=size / both.sum() / treated.where(rows.treated, size - treated))[both]


def _means(rows: pd.DataFrame, values: pd.Series) -> tuple[float, float]:
    weighted = rows.weight * values
    return float(weighted[rows.treated].sum()), float(weighted[~rows.treated].sum())


def _error(rows: pd.DataFrame, values: pd.Series) -> float:
    """The standard error of a weighted difference in means."""
    rows = rows.assign(value=values, signed=rows.weight.where(rows.treated, -rows.weight))
    cell = rows.groupby(["block", "treated"], observed=True)
    size, residual = cell.value.transform("size"), rows.value - cell.value.transform("mean")
    if "cluster" in rows:
        own = rows.groupby(["cluster", "treated"], observed=True).value.transform("size")
    else:
        own = pd.Series(1, rows.index)
    if (own == size).any():
        parts = (rows.signed * (rows.value - rows.value.mean())).groupby(rows.block, observed=True).sum()
        return float(stats.sem(parts) * len(parts))
    scores = rows.signed * residual / np.sqrt(1 - own / size)
    return float(np.linalg.norm(scores.groupby(rows.cluster, observed=True).sum() if "cluster" in rows else scores))


def _difference(rows: pd.DataFrame, values: pd.Series, method: str, level: float, side: int = 0) -> Figures:
    if "cluster" in rows or rows.block.nunique() > 1 or method not in ("welch", "skew-corrected"):
        return {"estimate": float(np.subtract(*_means(rows, values))), "se": _error(rows, values)}
    first, second = (values[arm].to_numpy() - values.iloc[0] for arm in (rows.treated, ~rows.treated))
    estimate, se = first.mean() - second.mean(), np.hypot(stats.sem(first), stats.sem(second))
    spreads = [(arm.mean(), arm.std(ddof=1), len(arm)) for arm in (first, second)]
    welch = stats.ttest_ind_from_stats(*spreads[0], *spreads[1], equal_var=False, alternative=ALTERNATIVES[side])
    df = se**4 / sum(stats.sem(arm) ** 4 / (len(arm) - 1) for arm in (first, second))
    centred = np.concatenate([first - first.mean(), second - second.mean()])
    shares = np.array([1 / len(first), 1 / len(second)])
    gamma = stats.skew(centred) * (shares[0] ** 2 - shares[1] ** 2) / shares.sum() ** 1.5 * (method != "welch")
    thirds = [np.mean((arm - arm.mean()) ** 3) / len(arm) ** 2 for arm in (first, second)]
    own = (thirds[0] - thirds[1]) / (first.var() / len(first) + second.var() / len(second)) ** 1.5
    # The limit that skew pulls in gets no more of it than the arms' own shapes show.
    low, high = sorted([gamma, sorted([0, own, gamma])[1]])
    lower, upper = (
        estimate - se * optimize.brentq(_hall, -1e9, 1e9, (skew, q), maxiter=500)
        for skew, q in zip((low, high), stats.t.interval(level, df)[::-1], strict=True)
    )
    tails = {1: stats.t.sf(_hall(estimate / se, low), df), -1: stats.t.cdf(_hall(estimate / se, high), df)}
    p = welch.pvalue if method == "welch" else tails[side] if side else min(1, 2 * min(tails.values()))
    found = {"estimate": estimate, "se": se, "df": df, "lower": lower, "upper": upper, "p_value": p}
    return found | {"low_skew": low, "high_skew": high}


def _hall(t: Any, gamma: Any, target: float = 0) -> Any:
    return t + gamma * t**2 / 3 + gamma**2 * t**3 / 27 + gamma / 6 - target


def _linear_part(rows: pd.DataFrame, column: str = "y") -> tuple[pd.Series, float, float]:
    """Values whose means are each arm's metric, and that vary as the metric does."""
    first, second = _means(rows, rows[column])
    if "d" not in rows:
        return rows[column], first, second
    bottoms = _means(rows, rows.d)
    first, second = first / bottoms[0], second / bottoms[1]
    ratio, bottom = np.where(rows.treated, first, second), np.where(rows.treated, *bottoms)
    return ratio + (rows[column] - ratio * rows.d) / bottom, first, second


def _proportions(rows: pd.DataFrame, level: float, side: int) -> Figures:
    from statsmodels.stats.proportion import confint_proportions_2indep, proportions_ztest

    counts, sizes = (rows.groupby("treated").y.agg(how).to_numpy()[::-1] for how in ("sum", "size"))
    limits = confint_proportions_2indep(counts[0], sizes[0], counts[1], sizes[1], method="newcomb", alpha=1 - level)
    figures = {"estimate": np.subtract(*(counts / sizes)), "lower": limits[0], "upper": limits[1]}
    if 0 < counts.sum() < sizes.sum():
        figures["p_value"] = proportions_ztest(counts, sizes, alternative=("two-sided", "larger", "smaller")[side])[1]
    return figures


def _lin(rows: pd.DataFrame) -> Figures:
    from statsmodels.regression.linear_model import OLS

    covariates = rows.filter(regex=r"^x\d+$")
    scaled = ((covariates - covariates.mean()) / covariates.std()).fillna(0).to_numpy()
    estimate = variance = 0.0
    for sign, arm in ((1, rows.treated.to_numpy()), (-1, ~rows.treated.to_numpy())):
        centred = scaled[arm] - scaled[arm].mean(0)
        if np.linalg.matrix_rank(centred, rtol=1e-6) < np.linalg.matrix_rank(scaled, rtol=1e-6):
            return {}  # a level is absent from this arm, and any value for it is as good as another
        axes, spread, turn = np.linalg.svd(centred, full_matrices=False)
        kept = spread > 1e-6 * spread.max()
        design = np.column_stack([np.ones(len(axes)), axes[:, kept]])
        at_pooled_means = np.r_[1, turn[kept] @ -scaled[arm].mean(0) / spread[kept]]
        fit = OLS(rows.y[arm].to_numpy() - rows.y.iloc[0], design).fit()
        leverage = 1 / len(axes) + (axes[:, kept] ** 2).sum(1)
        scores = (at_pooled_means @ fit.model.pinv_wexog * fit.resid)[leverage < 1 - 1e-9]
        estimate += sign * at_pooled_means @ fit.params
        variance += (scores**2 / (1 - leverage[leverage < 1 - 1e-9])).sum()
    return {"estimate": estimate, "se": np.sqrt(variance)}


def of_hypothesis(
    it: Hypothesis, metric: Metric, effect: Effect, rows: pd.DataFrame, everyone: pd.DataFrame
) -> Iterator[tuple[Estimate, Figures]]:
    plain = effect.unadjusted or effect.main
    if not isinstance(plain, Estimate):
        return
    rows, level = _weighted(rows), plain.level
    side = {"two-sided": 0, "better": 1, "worse": -1}[it.alternative] * metric.direction
    if metric.quantile:
        quantiles = rows.groupby("treated").y.quantile(metric.quantile)
        yield plain, {"estimate": quantiles[True] - quantiles[False]}
        return
    values, first, second = _linear_part(rows)
    figures = (
        _proportions(rows, level, side)
        if it.method == "newcombe"
        else _difference(rows, values, it.method, level, side)
    )
    if metric.kind == "proportion":
        figures |= {end: np.clip(figures[end], -1, 1) for end in ("lower", "upper") if end in figures}
    yield plain, figures
    if it.adjust and isinstance(effect.main, Estimate):
        yield effect.main, _lin(rows)
    elif isinstance(effect.lift, Estimate):
        relative = values * np.where(rows.treated, 1, first / second) / abs(second)
        yield effect.lift, {"estimate": (first - second) / abs(second), "se": _error(rows, relative)}
    if isinstance(effect.cuped, Estimate):
        theta = stats.linregress(everyone.pre, everyone.y).slope if everyone.pre.nunique() > 1 else 0
        yield effect.cuped, _difference(rows, rows.y - theta * rows.pre, "", level)
    if isinstance(effect.uncapped, Estimate):
        yield effect.uncapped, _difference(rows, rows.raw, it.method, level, side)
    if isinstance(effect.cace, Estimate):
        uptake = float(np.subtract(*_means(rows, rows.took)))
        wald = (first - second) / uptake
        yield effect.cace, {"estimate": wald, "se": _error(rows, (rows.y - wald * rows.took) / uptake)}


def of_segment(rows: pd.DataFrame, method: str, level: float) -> Figures:
    if method != "hc3":
        rows = _weighted(rows)
        figures = _difference(rows, _linear_part(rows)[0], method, level)
        return {name: figures[name] for name in ("estimate", "se", "df", "low_skew", "high_skew") if name in figures}
    from statsmodels.regression.linear_model import OLS

    design = np.column_stack([np.ones(len(rows)), rows.treated])
    fit = OLS(rows.y.to_numpy() - rows.y.iloc[0], design).fit(cov_type="HC3")
    return {"estimate": fit.params[1], "se": fit.bse[1]}


def equal_effects(levels: list[Figures], method: str) -> float:
    effects, errors = (np.array([level[name] for level in levels]) for name in ("estimate", "se"))
    if method == "hc3":
        contrast = np.diff(np.eye(len(levels)), axis=0)
        gaps = contrast @ effects
        return float(stats.chi2.sf(gaps @ np.linalg.solve(contrast * errors**2 @ contrast.T, gaps), len(gaps)))
    from statsmodels.stats.oneway import anova_generic

    sizes = np.array([level["df"] for level in levels]) + 1
    welch = anova_generic(effects, errors**2 * sizes, sizes, use_var="unequal")
    low, high = (np.array([level[name] for level in levels]) for name in ("low_skew", "high_skew"))

    def distance(common: float) -> float:
        t = (effects - common) / errors
        return float((np.maximum(_hall(t, low), 0) ** 2 + np.minimum(_hall(t, high), 0) ** 2).sum())

    grid = np.linspace((effects - errors).min(), (effects + errors).max(), 2_001)
    start, step = min(grid, key=distance), grid[1] - grid[0]
    least = optimize.minimize_scalar(lambda at: distance(start + at * step), bounds=(-1, 1), options={"xatol": 1e-9})
    plain = (((effects - np.average(effects, weights=errors**-2)) / errors) ** 2).sum()
    return float(stats.f.sf(welch.statistic * least.fun / plain, *welch.df)) if plain else 1.0
