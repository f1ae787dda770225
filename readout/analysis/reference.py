"""The estimators as a textbook gives them, on rows."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import optimize, stats

from readout.analysis.reference_rows import Rows
from readout.plan.inference import Hypothesis, Metric
from readout.results.effects import Effect
from readout.results.estimates import Attempt, Estimate
from readout.stats.moments import Array

Figures = dict[str, float]
# Of the two arms' rows: the outcome `y`, and maybe its denominator `d`, `x`, `pre`, `raw` and `took`.
Values = Mapping[str, Array]


def _difference(rows: Rows, values: Array, method: str, level: float, side: int = 0) -> Figures:
    estimate, (se, df, gamma, own) = rows.gap(values), rows.spread(values)
    if method == "randomization" or not se > 0:
        return {"estimate": estimate}
    if method == "welch" and len(rows.n) == 1:
        welch = stats.ttest_ind(*(values[arm] - values[0] for arm in (rows.treated, ~rows.treated)), equal_var=False)
        se, df = (estimate / welch.statistic if abs(welch.statistic) > 1e-3 else se), welch.df
    # The limit that skew pulls in gets no more of it than the arms' own shapes show.
    low, high = sorted([gamma, sorted([0, own, gamma])[1]]) if method == "skew-corrected" else (0, 0)
    critical = stats.t.isf((1 - level) / 2, df)
    lower, upper = (
        estimate - se * optimize.brentq(_hall, -1e9, 1e9, (float(skew), float(q)), maxiter=500)
        for skew, q in ((low, critical), (high, -critical))
    )
    above, below = stats.t.sf([_hall(estimate / se, low), -_hall(estimate / se, high)], df)
    p = {0: min(1, 2 * min(above, below)), 1: above, -1: below}[side]
    found = {"estimate": estimate, "se": se, "df": df, "lower": lower, "upper": upper, "p_value": p}
    return found | {"low_skew": low, "high_skew": high}


def _hall(t: Any, gamma: Any, target: float = 0) -> Any:
    return t + gamma * t * t / 3 + gamma * gamma * t * t * t / 27 + gamma / 6 - target


def _linear_part(rows: Rows, values: Values) -> tuple[Array, float, float]:
    """Values whose means are each arm's metric, and that vary as the metric does."""
    first, second = rows.means(values["y"])
    if "d" not in values:
        return values["y"], first, second
    bottoms = rows.means(values["d"])
    first, second = first / bottoms[0], second / bottoms[1]
    ratio = rows.by_arm(first, second)
    return ratio + (values["y"] - ratio * values["d"]) / rows.by_arm(*bottoms), first, second


def _proportions(rows: Rows, outcome: Array, level: float, side: int) -> Figures:
    from statsmodels.stats.proportion import confint_proportions_2indep, proportions_ztest

    counts, sizes = np.bincount(rows.treated, outcome)[::-1], np.bincount(rows.treated)[::-1]
    limits = confint_proportions_2indep(counts[0], sizes[0], counts[1], sizes[1], method="newcomb", alpha=1 - level)
    figures = {"estimate": np.subtract(*(counts / sizes)), "lower": limits[0], "upper": limits[1]}
    if 0 < counts.sum() < sizes.sum():
        figures["p_value"] = proportions_ztest(counts, sizes, alternative=("two-sided", "larger", "smaller")[side])[1]
    return figures


def _lin(treated: Array, outcome: Array, covariates: Array) -> Figures:
    """By least squares in each arm, on the principal axes of its covariates."""
    from statsmodels.regression.linear_model import OLS

    spreads = covariates.std(0)
    scaled = (covariates - covariates.mean(0)) / np.where(np.ptp(covariates, axis=0) > 0, spreads, np.inf)
    arms = [(scaled[arm], outcome[arm] - outcome[0]) for arm in (treated, ~treated)]
    centred = [np.column_stack([x - x.mean(0), y - y.mean()]) for x, y in arms]
    # Axes and shared slopes need only the triangle of each arm's QR factors.
    triangles = [np.asarray(np.linalg.qr(it, mode="r")) for it in centred]
    both = np.vstack(triangles)
    least = 1e-7 * np.sqrt(len(scaled))
    # What an arm's own rows leave open, such as a level that it lacks, is settled by slopes shared between the arms.
    shared = np.linalg.lstsq(both[:, :-1], both[:, -1], rcond=1e-7)[0] if both[:, :-1].any() else 0 * spreads
    estimate, parts = 0.0, []
    for sign, (x, y), within, triangle in zip((1, -1), arms, centred, triangles, strict=True):
        _, spread, turn = np.linalg.svd(triangle[:, :-1], full_matrices=False)
        spread, turn = spread[spread > least], turn[spread > least]
        if (spread < 1e4 * least).any():
            return {}  # columns so nearly alike that either keeping or dropping one is right
        axes, at_pooled_means = within[:, :-1] @ (turn.T / spread), np.r_[1, turn @ -x.mean(0) / spread]
        fit = OLS(y - x @ shared, np.column_stack([np.ones(len(y)), axes]), hasconst=True).fit()
        leverage = 1 / len(y) + np.einsum("ij,ij->i", axes, axes)
        scores = (at_pooled_means @ fit.model.pinv_wexog * fit.resid)[leverage < 1 - 1e-9]
        estimate += sign * at_pooled_means @ fit.params
        parts.append(((scores**2 / (1 - leverage[leverage < 1 - 1e-9])).sum(), len(y) - 1 - len(spread)))
    variances, freedoms = np.array(parts).T
    total = variances.sum()
    return {"estimate": estimate, "se": np.sqrt(total), "df": total**2 / (variances**2 / freedoms).sum()}


def cuped_slope(covariate: Array, outcome: Array) -> float:
    return float(stats.linregress(covariate, outcome - outcome[0]).slope) if np.ptp(covariate) > 0 else 0.0


def of_hypothesis(
    it: Hypothesis, metric: Metric, effect: Effect, rows: Rows, values: Values, theta: float, family: int
) -> Iterator[tuple[Attempt | None, Figures]]:
    """`theta` is CUPED's slope, and `family` is how many hypotheses share this one's error rate."""
    plain, outcome = effect.unadjusted or effect.main, values["y"]
    if not isinstance(plain, Estimate):
        return
    level, side = plain.level, {"two-sided": 0, "better": 1, "worse": -1}[it.alternative] * metric.direction
    if metric.quantile:
        first, second = (np.quantile(outcome[arm], metric.quantile) for arm in (rows.treated, ~rows.treated))
        yield plain, {"estimate": first - second}
        return
    linear, first, second = _linear_part(rows, values)

    def unadjusted(level: float) -> Figures:
        if plain.method == "newcombe":
            return _proportions(rows, outcome, level, side)
        figures = _difference(rows, linear, it.method, level, side)
        ends = ("lower", "upper") if metric.kind == "proportion" else ()
        return figures | {end: np.clip(figures[end], -1, 1) for end in ends if end in figures}

    yield plain, unadjusted(level)
    gap, centred = rows.gap(linear), outcome - outcome[0]
    if it.adjust and isinstance(effect.main, Estimate):
        yield effect.main, _lin(rows.treated, outcome, values["x"])
    elif not it.adjust:
        if effect.simultaneous:
            yield effect.simultaneous, unadjusted(1 - (1 - level) / family)
        if isinstance(effect.lift, Estimate):
            relative = (linear - linear[0]) * rows.by_arm(1, first / second) / abs(second)
            yield effect.lift, {"estimate": gap / abs(second), "se": rows.spread(relative)[0]}
    if isinstance(effect.cuped, Estimate):
        method = effect.cuped.method.removeprefix("cuped ")
        figures = _difference(rows, centred - theta * (values["pre"] - values["pre"][0]), method, level, side)
        yield effect.cuped, {name: figures[name] for name in ("estimate", "se", "df") if name in figures}
    if isinstance(effect.uncapped, Estimate):
        yield effect.uncapped, _difference(rows, values["raw"], it.method, level, side)
    if isinstance(effect.cace, Estimate):
        uptake = rows.gap(values["took"])
        residual = (centred - gap / uptake * values["took"]) / uptake
        yield effect.cace, {"estimate": gap / uptake, "se": rows.spread(residual)[0]}


def of_segment(rows: Rows, values: Values, method: str, level: float) -> Figures:
    if method != "hc3":
        figures = _difference(rows, _linear_part(rows, values)[0], method, level)
        return {name: figures[name] for name in ("estimate", "se", "df", "low_skew", "high_skew") if name in figures}
    from statsmodels.regression.linear_model import OLS

    design = np.column_stack([np.ones(len(rows.treated)), rows.treated])
    fit = OLS(values["y"] - values["y"][0], design).fit(cov_type="HC3")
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

    def distance(common: Array) -> Array:
        t = (effects - np.asarray(common)[..., None]) / errors
        return np.asarray((np.maximum(_hall(t, low), 0) ** 2 + np.minimum(_hall(t, high), 0) ** 2).sum(-1))

    grid = np.unique(effects + errors * np.linspace(-10, 10, 2_000 // len(levels) + 3)[:, None])
    best = int(distance(grid).argmin())
    low_end, high_end = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    least = optimize.minimize_scalar(
        lambda at: distance(low_end + at * (high_end - low_end)), bounds=(0, 1), options={"xatol": 1e-9}
    )
    plain = (((effects - np.average(effects, weights=errors**-2)) / errors) ** 2).sum()
    return float(stats.f.sf(welch.statistic * least.fun / plain, *welch.df)) if plain else 1.0
