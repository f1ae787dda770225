"""Intervals and tests. The named methods are statsmodels' or SciPy's, which are imported when a plan needs them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from readout.analysis.crosscheck.delta_method import Fit, satterthwaite
from readout.analysis.crosscheck.variables import Array

# By the names of an Estimate's fields.
Figures = dict[str, float]
# The bisections leave a bracket of 1%, and each false position gains two digits.
BISECTIONS, FALSE_POSITIONS, WIDEST_BRACKET = 14, 4, 2.0**200


def standard_error(fit: Fit) -> Figures:
    return {"estimate": fit.estimate, "se": fit.se, "df": fit.df}


def t_interval(fit: Fit, skew_corrected: bool, level: float, side: int) -> Figures:
    """Limits and p-value on Student's t, after Hall's transformation if `skew_corrected`. `side` is −1, 0 or 1."""
    if (skews := fit.skews if skew_corrected else (0, 0)) is None:
        return standard_error(fit)
    (low, high), t, critical = skews, np.divide(fit.estimate, fit.se), special.stdtrit(fit.df, (1 + level) / 2)
    above, below = special.stdtr(fit.df, [-_hall(t, low), _hall(t, high)])
    return standard_error(fit) | {
        "lower": fit.estimate - fit.se * _inverse_hall(critical, low),
        "upper": fit.estimate - fit.se * _inverse_hall(-critical, high),
        "p_value": (min(1, 2 * min(above, below)), above, below)[side],
    }


def as_binomial(fit: Fit, outcome: Array, arm: Array) -> Fit:
    """With the binomial variance, normal limits, and the variance function that gives Wilson's interval."""
    n = np.bincount(arm)
    p = np.bincount(arm, outcome) / n
    arms = np.column_stack([p * (1 - p) / n, (1 - 2 * p) / n, (1 - 2 * p) / n, 1 / n, [-1, 1]])
    return replace(fit, se=np.sqrt(arms[:, 0].sum()), df=np.inf, arms=arms)


def score_hull(fit: Fit, level: float, side: int) -> Figures:
    """The outer limits of the skew-corrected interval and Newcombe's combination of the arms' score intervals."""
    if fit.arms is None or fit.skews is None or not fit.se > 0:
        return standard_error(fit)
    arms, fit = fit.arms, replace(fit, skews=_limited(fit.skews))
    corrected, critical = t_interval(fit, True, level, side), special.stdtrit(fit.df, (1 + level) / 2)
    t = _distance(fit, np.array(fit.estimate), hull=True)
    above, below = special.stdtr(fit.df, [-t, t])
    return standard_error(fit) | {
        "lower": min(corrected["lower"], fit.estimate - _score_reach(arms, critical, -1)),
        "upper": max(corrected["upper"], fit.estimate + _score_reach(arms, critical, 1)),
        "p_value": (min(1, 2 * min(above, below)), above, below)[side],
    }


def _limited(skews: tuple[float, float]) -> tuple[float, float]:
    return np.maximum(skews[0], -0.3), np.minimum(skews[1], 0.3)


def _score_reach(arms: Array, critical: Any, way: Any) -> Any:
    """Each arm's d solves d² = q² (v + slope d − curvature d²). A mean of negative weight moves against the effect."""
    total = 0
    for variance, least, most, curvature, weight in arms:
        a, b = 1 + critical**2 * curvature, critical**2 * np.where(way * weight > 0, most, -least)
        total += (weight * (b + np.sqrt(b**2 + 4 * a * critical**2 * variance)) / (2 * a)) ** 2
    return np.sqrt(total)


def _distance(fit: Fit, gap: Array, *, hull: bool) -> Array:
    """The critical value at which a limit lies this far below the estimate. The score interval's is searched for."""
    low, high = _limited(fit.skews or (0, 0)) if hull else fit.skews or (0, 0)
    corrected = _hall(gap / fit.se, low).clip(min=0) + _hall(gap / fit.se, high).clip(max=0)
    if not hull or fit.arms is None:
        return np.asarray(corrected)
    arms, way, size = fit.arms, -np.sign(gap), np.abs(gap)
    most = np.abs(corrected) * (corrected * gap > 0)
    return np.asarray(np.sign(gap) * _root(lambda critical: _score_reach(arms, critical, way) - size, most))


def _root(rising: Callable[[Array], Array], most: Array) -> Array:
    """Below `most`, or else `most`. Bisection is of the logarithm, since the root may be any share of it."""
    low, high = most / WIDEST_BRACKET, most
    at_low, at_high = rising(low), rising(high)
    for step in range(BISECTIONS + FALSE_POSITIONS):
        if step < BISECTIONS:
            middle = np.sqrt(low * high)
        else:
            share = np.fmin(at_low / (at_low - at_high), 1).clip(min=0)
            middle = low + (high - low) * np.where(at_high < 0, 1, share)
        short = (value := rising(middle)) < 0
        low, at_low = np.where(short, middle, low), np.where(short, value, at_low)
        high, at_high = np.where(short, high, middle), np.where(short, at_high, value)
    return np.asarray(middle)


def _hall(t: Any, skew: Any) -> Any:
    """Hall's (1992) monotone cubic."""
    return t + skew * t**2 / 3 + skew**2 * t**2 * t / 27 + skew / 6


def _inverse_hall(target: float, skew: float) -> float:
    if abs(skew) < 1e-8:
        return target
    return float(3 / skew * (np.cbrt(1 + skew * (target - skew / 6)) - 1))


def welch(treated: Array, control: Array, level: float, side: int) -> Figures:
    """Welch's (1947) test, by SciPy."""
    from scipy.stats import ttest_ind

    arms = treated - control[0], control - control[0]
    test = ttest_ind(*arms, equal_var=False)
    lower, upper = test.confidence_interval(level)
    p = ttest_ind(*arms, equal_var=False, alternative=("", "greater", "less")[side]).pvalue if side else test.pvalue
    return {"df": test.df, "lower": lower, "upper": upper, "p_value": p}


def newcombe(treated: Array, control: Array, level: float, side: int) -> Figures:
    """Newcombe's (1998) hybrid score interval and the pooled z-test, by statsmodels."""
    from statsmodels.stats.proportion import confint_proportions_2indep, proportions_ztest

    counts, sizes = np.array([treated.sum(), control.sum()]), np.array([len(treated), len(control)])
    limits = confint_proportions_2indep(counts[0], sizes[0], counts[1], sizes[1], method="newcomb", alpha=1 - level)
    figures = {"estimate": treated.mean() - control.mean(), "lower": limits[0], "upper": limits[1]}
    if 0 < counts.sum() < sizes.sum():
        figures["p_value"] = proportions_ztest(counts, sizes, alternative=("two-sided", "larger", "smaller")[side])[1]
    return figures


def hc3(outcome: Array, arm: Array) -> Fit:
    """The difference in means with MacKinnon and White's (1985) HC3 error, by statsmodels."""
    from statsmodels.regression.linear_model import OLS

    fit = OLS(outcome - outcome[0], np.column_stack([np.ones(len(arm)), arm]), hasconst=True).fit(cov_type="HC3")
    return Fit(fit.params[1], fit.bse[1], np.inf)


def equal_effects(levels: Sequence[Fit], method: str, shared_clusters: bool) -> float | None:
    """The p-value that all levels have one effect. None where the fits lack what the test needs."""
    effects, errors, dfs = np.array([(it.estimate, it.se, it.df) for it in levels]).T
    if method == "score-hull" and any(it.arms is None for it in levels):
        return None
    if method == "cr2" and any(it.scores is None for it in levels):
        return None
    if shared_clusters:
        return _hotelling(effects, dfs, [it.scores for it in levels])
    if method == "hc3":
        return float(special.chdtrc(len(levels) - 1, _wald(effects, np.diag(errors**2))))
    return _welch_anova(levels, hull=method == "score-hull") if all(it.skews for it in levels) else None


def difference(higher: Fit, lower: Fit, shared_clusters: bool) -> Figures:
    """One level's effect less the other's. Clusters that lie in both levels give the two a covariance."""
    figures = {"estimate": higher.estimate - lower.estimate}
    if not shared_clusters:
        se, df = satterthwaite(np.square([higher.se, lower.se]), np.array([higher.df, lower.df]))
        return figures | {"se": se, "df": df}
    if higher.scores is None or lower.scores is None:
        return figures
    return figures | {"se": float(np.linalg.norm([1, -1] @ _padded([higher.scores, lower.scores])))}


def _padded(scores: list[Any]) -> Array:
    """By (level, cluster)."""
    return np.array([np.pad(it, (0, max(map(len, scores)) - len(it))) for it in scores])


def _hotelling(effects: Array, dfs: Array, scores: list[Any]) -> float | None:
    """Wald's test with the covariance of the clusters' scores, on the harmonic mean of the levels' df."""
    padded = _padded(scores)
    directions = padded / np.linalg.norm(padded, axis=1, keepdims=True)
    # Fewer clusters than levels leave no test, and shared clusters that carry no weight leave two.
    if not 1e-6 < np.linalg.eigvalsh(directions @ directions.T)[0] < 1 - 1e-9:
        return None
    q, eta = len(effects) - 1, 1 / np.mean(1 / dfs)
    return float(special.fdtrc(q, eta - q + 1, _wald(effects, padded @ padded.T) * (eta - q + 1) / (eta * q)))


def _wald(effects: Array, covariance: Array) -> float:
    contrasts = np.diff(np.eye(len(effects)), axis=0)
    gaps = contrasts @ effects
    return float(gaps @ np.linalg.solve(contrasts @ covariance @ contrasts.T, gaps))


def _welch_anova(levels: Sequence[Fit], *, hull: bool) -> float:
    """Welch's (1951) F, with the least sum of skew-corrected t² in place of the plain one."""
    effects, errors, dfs = np.array([(it.estimate, it.se, it.df) for it in levels]).T
    k, grid = len(levels), np.unique(effects + errors * np.linspace(-10, 10, 2_000 // len(levels) + 3)[:, None])
    # A sum over many levels is smooth, and needs fewer points.
    grid = grid[:: max(len(grid) * k // 40_000, 1)]
    # All levels as one fit, whose figures are by (level, 1).
    low, high = np.array([it.skews for it in levels]).T[..., None]
    arms = np.moveaxis(np.array([it.arms for it in levels]), 0, -1)[..., None] if hull else None
    stacked = Fit(effects[:, None], errors[:, None], dfs[:, None], (low, high), arms=arms)
    for _ in range(5):
        sums = (_distance(stacked, effects[:, None] - grid, hull=hull) ** 2).sum(0)
        best = int(sums.argmin())
        grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 65)
    if np.isinf(dfs).all():
        return float(special.chdtrc(k - 1, sums[best]))
    correction = ((1 - errors**-2 / (errors**-2).sum()) ** 2 / dfs).sum() / (k * k - 1)
    return float(special.fdtrc(k - 1, 1 / (3 * correction), sums[best] / (k - 1) / (1 + 2 * (k - 2) * correction)))


def lee_bounds(treated: Array, control: Array) -> list[float]:
    """Lee's (2009) two trimmed differences, from each arm's outcomes with NaN for those that are missing."""
    kept = [np.sort(it[~np.isnan(it)]) for it in (treated, control)]
    rates = [len(kept[0]) / len(treated), len(kept[1]) / len(control)]
    counts = [
        int(len(it) * (1 - min(rates) / rate) + 1e-9) if rate else 0 for it, rate in zip(kept, rates, strict=True)
    ]
    low = [it[: len(it) - count].mean() if len(it) else np.nan for it, count in zip(kept, counts, strict=True)]
    high = [it[count:].mean() if len(it) else np.nan for it, count in zip(kept, counts, strict=True)]
    return [low[0] - high[1], high[0] - low[1]]
