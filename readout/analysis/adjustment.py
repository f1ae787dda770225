"""Estimates that use covariates: Lin's regression and CUPED."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from readout.data import variables
from readout.data.summing import Group, Variable
from readout.data.units import Units
from readout.errors import DataError, listed
from readout.stats import statistics
from readout.stats.fits import Studentized
from readout.stats.lin import Regression, variance_part
from readout.stats.moments import Array, Moments, divide

MOST_TERMS = 100
# Each adds columns to the query, of which PostgreSQL allows only so many.
FITS_A_PASS = 100


def covariate_terms(units: Units, columns: Sequence[str]) -> Group:
    terms = tuple(term.variable for term in variables.terms(units, columns))
    if len(terms) > MOST_TERMS:
        raise DataError.at(
            f"the adjustment for {listed(columns)}",
            expected=f"at most {MOST_TERMS} numeric columns and levels in all",
            found=f"{len(terms):,}",
            remedy="Group levels with `cases` under [derived], or adjust for fewer columns.",
        )
    return terms


# A regression of a group's first variable on the rest, in two arms.
Problem = tuple[Group, tuple[int, int]]


def lin(
    units: Units, moments: Mapping[Group, Moments], problems: Iterable[Problem]
) -> dict[Problem, tuple[Studentized, Regression]]:
    """Regressions on the same covariates and rows share their leverages, and so their second pass."""
    regressions = {(group, pair): Regression.of(moments[group][:, list(pair)].pooled(0)) for group, pair in problems}
    alike: dict[tuple[int, Group, Group], list[tuple[Problem, int]]] = {}
    for group, pair in regressions:
        for side, arm in enumerate(pair):
            alike.setdefault((arm, group[1:], () if group[0].complete else group[:1]), []).append(((group, pair), side))
    sums: dict[tuple[Problem, int], tuple[Array, Array]] = {}
    for (arm, covariates, _), sides in alike.items():
        fits = [(regressions[problem], side, problem[0][0]) for problem, side in sides]
        for at in range(0, len(fits), FITS_A_PASS):
            passed = _second_pass(units.of_arm(arm), covariates, fits[at : at + FITS_A_PASS])
            sums.update(zip(sides[at:], passed, strict=False))
    found = {}
    for problem, regression in regressions.items():
        residuals, variances = map(np.array, zip(sums[problem, 0], sums[problem, 1], strict=True))
        found[problem] = regression.fit(Moments(residuals, np.zeros(1)), variances), regression
    return found


def _second_pass(
    units: Units, covariates: Group, fits: list[tuple[Regression, int, Variable]]
) -> list[tuple[Array, Array]]:
    """For each fit in one arm, the sums of its residuals' powers, and its variance."""
    first, side, _ = fits[0]
    units, centred = units.holding(first.centred(side, [it.values for it in covariates]))
    units, white = units.holding(first.whitened(side, centred))
    units, (leverage, *residuals) = units.holding(
        [first.leverage(side, white), *(it.residual(side, outcome.values, centred) for it, side, outcome in fits)]
    )
    units, pulled = units.holding(
        [it.pull(side, centred) * residual for (it, side, _), residual in zip(fits, residuals, strict=True)]
    )
    terms = [*residuals, *(variance_part(it, leverage) for it in pulled)]
    groups = [(it,) for it in units.computed({str(at): term for at, term in enumerate(terms)})]
    found = [moments[0, 0] for moments in units.moments(groups, by_arm=False).moments.values()]
    return [(residual.sums, part.mean[0] * part.n) for residual, part in zip(found, found[len(fits) :], strict=False)]


def pooled_residuals(units: Units, groups: Sequence[Group]) -> dict[Group, Group]:
    """What each group's covariates leave of its outcome, with the arms pooled and never read."""
    residuals = {}
    for group, moments in units.moments(groups, by_arm=False).moments.items() if groups else ():
        regression = Regression.of(moments[0])
        centred = regression.centred(0, [it.values for it in group[1:]])
        residuals[group] = regression.residual(0, group[0].values, centred)
    named = {f"{group[0].name} given {[it.name for it in group[1:]]}": values for group, values in residuals.items()}
    return {group: (it,) for group, it in zip(residuals, units.computed(named), strict=True)}


def cuped(cells: Moments, pair: list[int]) -> tuple[statistics.Level, float, list[float]]:
    """From the moments of (outcome, covariate) in all arms: the adjusted level, theta, and each arm's reduction."""
    arms = cells.pooled(0)
    theta = float(statistics.cuped_theta(arms.pooled(0)))
    left = divide(arms.along(np.array([1, -theta])).square, arms.along(np.array([1.0, 0.0])).square)
    shares = divide(arms.n[pair], arms.n[pair].sum())
    return statistics.adjusted(np.array([theta]), shares), theta, (1 - left).tolist()
