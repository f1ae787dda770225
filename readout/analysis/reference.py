"""The estimators as a textbook gives them, on a frame of rows: `y`, `treated`, `block`, and maybe `d` and `cluster`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, sparse, stats

from readout.plan.inference import Hypothesis, Metric
from readout.results.effects import Attempt, Effect
from readout.results.estimates import Estimate

Figures = dict[str, float]
ALTERNATIVES = {0: "two-sided", 1: "greater", -1: "less"}


def _totals(groups: Any, values: Any = None) -> Any:
    """For each row, its group's sum or size."""
    return np.bincount(groups, values)[groups]


def two_arms(rows: pd.DataFrame, treatment: str, versus: str, *, by_all_arms: bool) -> pd.DataFrame:
    """The blocks that hold both arms, with each row's cell, that cell's size, and the row's weight in its arm."""
    block, treated, compared = (
        rows.block.to_numpy(),
        (rows.arm == treatment).to_numpy(),
        rows.arm.isin([treatment, versus]).to_numpy(),
    )
    cell = 2 * block + treated
    size, n = _totals(block, compared), _totals(cell, compared)
    keep = compared & (n < size)
    weight = (_totals(block) if by_all_arms else size)[keep] / n[keep]
    rows = rows[keep].assign(
        treated=treated[keep], cell=cell[keep], n=n[keep], weight=weight / weight[treated[keep]].sum()
    )
    own = _totals(2 * rows.cluster.to_numpy() + treated[keep]) if "cluster" in rows else 1
    return pd.DataFrame(rows.assign(own=own, signed=np.where(rows.treated, rows.weight, -rows.weight)))


def _means(rows: pd.DataFrame, values: pd.Series) -> tuple[float, float]:
    second, first = np.bincount(rows.treated, rows.weight * values, minlength=2).tolist()
    return first, second


def _gap(rows: pd.DataFrame, values: pd.Series) -> float:
    return float(np.subtract(*_means(rows, values - values.iloc[0])))


def _spread(rows: pd.DataFrame, values: pd.Series) -> tuple[float, float, float, float]:
    """Of a weighted difference in means: its error, degrees of freedom, and skew with pooled and with own shapes."""
    block, cell, n, signed, treated = (rows[it].to_numpy() for it in ("block", "cell", "n", "signed", "treated"))
    value = values.to_numpy() - np.where(treated, values.iloc[treated.argmax()], values.iloc[treated.argmin()])
    residual = value - _totals(cell, value) / n
    lone = _totals(block, rows.own.to_numpy() == n) > 0
    parts, skews = _between_blocks(rows.assign(value=value, lone=lone)) if lone.any() else [], [0.0, 0.0]
    if "cluster" in rows and not lone.all():
        parts.append(_between_clusters(rows.assign(residual=residual)[~lone]))
    elif not lone.all():
        signed, squares, sizes = np.where(lone, 0, signed), residual * residual, np.bincount(cell)
        parts += zip(
            (np.bincount(cell, signed * signed * squares) * sizes)[sizes > 1] / (sizes[sizes > 1] - 1),
            sizes[sizes > 1] - 1,
            strict=True,
        )
        for at, shape in enumerate((block, cell)):
            second, third = (_totals(shape, power) / _totals(shape) for power in (squares, squares * residual))
            spread = (signed * signed * second).sum()
            skews[at] = (signed * signed * signed * third).sum() / spread**1.5 if spread else 0.0
    variances, freedoms = np.array(parts).T
    total = variances.sum()
    return np.sqrt(total), total**2 / (variances**2 / freedoms).sum() if total else np.nan, skews[0], skews[1]


def _between_blocks(rows: pd.DataFrame) -> list[tuple[float, float]]:
    blocks = rows.assign(part=rows.signed * rows.value).groupby("block")
    weight, part, single = blocks.weight.sum() / 2, blocks.part.sum(), blocks.lone.any()
    kept = np.minimum(1 - weight, 1 - 2 * weight + (weight**2).sum())
    count = (weight[single] ** 2).sum() ** 2 / (weight[single] ** 4).sum()
    return [(((part - weight * part.sum()) ** 2 / kept)[single].sum(), max(count - 1, 1))]


def _between_clusters(rows: pd.DataFrame) -> tuple[float, float]:
    """CR2, and Satterthwaite's degrees of freedom from the covariance of the clusters' scores under equal noise."""
    cluster, cell = rows.cluster.to_numpy(), rows.cell.to_numpy()
    pull = (rows.signed / np.sqrt(1 - rows.own / rows.n)).to_numpy()
    variance = float((np.bincount(cluster, pull * rows.residual) ** 2).sum())
    loading = sparse.csr_array((pull / np.sqrt(rows.n.to_numpy()), (cluster, cell)))
    diagonal, own = np.bincount(cluster, pull**2), (loading**2).sum(1)
    return variance, (diagonal - own).sum() ** 2 / (
        (diagonal**2 - 2 * diagonal * own).sum() + ((loading.T @ loading) ** 2).sum()
    )


def _difference(rows: pd.DataFrame, values: pd.Series, method: str, level: float, side: int = 0) -> Figures:
    estimate, (se, df, gamma, own) = _gap(rows, values), _spread(rows, values)
    if method == "randomization" or not se > 0:
        return {"estimate": estimate}
    if method == "welch" and np.ptp(rows.block) == 0:
        arms = (values[arm] - values.iloc[0] for arm in (rows.treated, ~rows.treated))
        welch = stats.ttest_ind(*arms, equal_var=False, alternative=ALTERNATIVES[side])
        se, df = (estimate / welch.statistic if abs(welch.statistic) > 1e-3 else se), welch.df
    # The limit that skew pulls in gets no more of it than the arms' own shapes show.
    low, high = sorted([gamma, sorted([0, own, gamma])[1]]) if method == "skew-corrected" else (0, 0)
    lower, upper = (
        estimate - se * optimize.brentq(_hall, -1e9, 1e9, (skew, q), maxiter=500)
        for skew, q in zip((low, high), stats.t.interval(level, df)[::-1], strict=True)
    )
    tails = {1: stats.t.sf(_hall(estimate / se, low), df), -1: stats.t.cdf(_hall(estimate / se, high), df)}
    p = tails[side] if side else min(1, 2 * min(tails.values()))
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
    treated, least = rows.treated.to_numpy(), 1e-7 * np.linalg.norm(scaled, 2)
    # What an arm's own rows leave open, such as a level that it lacks, is settled by slopes shared between the arms.
    left = rows.y.to_numpy() - rows.y.iloc[0]
    left = left - scaled @ np.linalg.lstsq(np.column_stack([treated, ~treated, scaled]), left, rcond=1e-7)[0][2:]
    estimate, parts = 0.0, []
    for sign, arm in ((1, treated), (-1, ~treated)):
        axes, spread, turn = np.linalg.svd(scaled[arm] - scaled[arm].mean(0), full_matrices=False)
        kept = spread > least
        if (spread[kept] < 1e4 * least).any():
            return {}  # columns so nearly alike that either keeping or dropping one is right
        design = np.column_stack([np.ones(len(axes)), axes[:, kept]])
        at_pooled_means = np.r_[1, turn[kept] @ -scaled[arm].mean(0) / spread[kept]]
        fit = OLS(left[arm], design).fit()
        leverage = 1 / len(axes) + (axes[:, kept] ** 2).sum(1)
        scores = (at_pooled_means @ fit.model.pinv_wexog * fit.resid)[leverage < 1 - 1e-9]
        estimate += sign * at_pooled_means @ fit.params
        parts.append(((scores**2 / (1 - leverage[leverage < 1 - 1e-9])).sum(), fit.df_resid))
    variances, freedoms = np.array(parts).T
    return {
        "estimate": estimate,
        "se": np.sqrt(variances.sum()),
        "df": variances.sum() ** 2 / (variances**2 / freedoms).sum(),
    }


def of_hypothesis(
    it: Hypothesis, metric: Metric, effect: Effect, rows: pd.DataFrame, everyone: pd.DataFrame, family: int
) -> Iterator[tuple[Attempt | None, Figures]]:
    """`family` is how many hypotheses share this one's error rate."""
    plain = effect.unadjusted or effect.main
    if not isinstance(plain, Estimate):
        return
    level, side = plain.level, {"two-sided": 0, "better": 1, "worse": -1}[it.alternative] * metric.direction
    if metric.quantile:
        quantiles = rows.groupby("treated").y.quantile(metric.quantile)
        yield plain, {"estimate": quantiles[True] - quantiles[False]}
        return
    values, first, second = _linear_part(rows)

    def unadjusted(level: float) -> Figures:
        if plain.method == "newcombe":
            return _proportions(rows, level, side)
        figures = _difference(rows, values, it.method, level, side)
        ends = ("lower", "upper") if metric.kind == "proportion" else ()
        return figures | {end: np.clip(figures[end], -1, 1) for end in ends if end in figures}

    yield plain, unadjusted(level)
    gap, centred = _gap(rows, values), rows.y - rows.y.iloc[0]
    if it.adjust and isinstance(effect.main, Estimate):
        yield effect.main, _lin(rows)
    elif not it.adjust:
        if effect.simultaneous:
            yield effect.simultaneous, unadjusted(1 - (1 - level) / family)
        if isinstance(effect.lift, Estimate):
            relative = (values - values.iloc[0]) * np.where(rows.treated, 1, first / second) / abs(second)
            yield effect.lift, {"estimate": gap / abs(second), "se": _spread(rows, relative)[0]}
    if isinstance(effect.cuped, Estimate):
        theta = stats.linregress(everyone.pre, everyone.y - rows.y.iloc[0]).slope if everyone.pre.nunique() > 1 else 0
        method = effect.cuped.method.removeprefix("cuped ")
        figures = _difference(rows, centred - theta * (rows.pre - rows.pre.iloc[0]), method, level, side)
        yield effect.cuped, {name: figures[name] for name in ("estimate", "se", "df") if name in figures}
    if isinstance(effect.uncapped, Estimate):
        yield effect.uncapped, _difference(rows, rows.raw, it.method, level, side)
    if isinstance(effect.cace, Estimate):
        uptake = _gap(rows, rows.took)
        yield (
            effect.cace,
            {"estimate": gap / uptake, "se": _spread(rows, (centred - gap / uptake * rows.took) / uptake)[0]},
        )


def of_segment(rows: pd.DataFrame, method: str, level: float) -> Figures:
    if method != "hc3":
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
