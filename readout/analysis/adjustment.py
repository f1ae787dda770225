"""Estimates that use covariates: Lin's regression and CUPED."""

from collections.abc import Sequence

import numpy as np

from readout.data import variables
from readout.data.summing import Group
from readout.data.units import Units
from readout.errors import DataError, listed
from readout.stats import statistics
from readout.stats.fits import Studentized
from readout.stats.lin import Regression
from readout.stats.moments import Moments, divide

MOST_TERMS = 100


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


def lin(units: Units, group: Group, regression: Regression, pair: list[int]) -> Studentized:
    """The second pass of a regression of the group's first variable on the rest, in the two arms."""
    residuals, variances = [], []
    for side, arm in enumerate(pair):
        within = units.where(units.arm == units.plan.design.arms[arm])
        residual, part = regression.terms(side, group[0].values, [variable.values for variable in group[1:]])
        computed = [(variable,) for variable in within.computed({"residual": residual, "part": part})]
        first, second = (moments[0, 0] for moments in within.moments(computed, by_arm=False).moments.values())
        residuals.append(first.sums)
        variances.append(second.mean[0] * second.n)
    return regression.fit(Moments(np.array(residuals), np.zeros(1)), np.array(variances))


def cuped(cells: Moments, pair: list[int]) -> tuple[statistics.Level, float, list[float]]:
    """From the moments of (outcome, covariate) in all arms: the adjusted level, theta, and each arm's reduction."""
    arms = cells.pooled(0)
    theta = float(statistics.cuped_theta(arms.pooled(0)))
    left = divide(arms.along(np.array([1, -theta])).square, arms.along(np.array([1.0, 0.0])).square)
    shares = divide(arms.n[pair], arms.n[pair].sum())
    return statistics.adjusted(np.array([theta]), shares), theta, (1 - left).tolist()
