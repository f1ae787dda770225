"""The delta method: a smooth function of two arms' means errs as the difference in means of its linear part does."""

import numpy as np

from readout.stats import sandwich
from readout.stats.designs import Design
from readout.stats.fits import Studentized
from readout.stats.moments import Array, Moments
from readout.stats.regression import Regression
from readout.stats.statistics import Statistic
from readout.stats.variance import Variance, design_variance

STEP = 2.0**-200


def gradient(statistic: Statistic, offsets: Array, origin: Array) -> Array:
    """By (..., arm, variable), with the second arm's sign turned, so that a plain difference has ones in both.

    A step along the imaginary axis gives the derivative exactly, with no formula to get wrong (Squire and Trapp 1998).
    """
    found = np.zeros_like(offsets)
    with np.errstate(all="ignore"):
        for arm, variable in np.ndindex(offsets.shape[-2:]):
            nudged = offsets.astype(complex)
            nudged[..., arm, variable] += STEP * 1j
            found[..., arm, variable] = (1 - 2 * arm) * statistic(nudged, origin).imag / STEP
    return found


def delta_method(design: Design, cells: Moments, statistic: Statistic) -> Studentized:
    """The statistic with the design's own standard error, from moments by (..., cell, arm)."""
    offsets = design.arm_offsets(cells)
    slopes = gradient(statistic, offsets, cells.origin)
    with np.errstate(all="ignore"):
        if design.cluster is None:
            linear, weights = cells.along(slopes[..., None, :, :]), design.block_weights(cells)
            variance = design_variance(design, linear, weights, design.singletons(cells))
        else:
            # Clusters that cross blocks have no closed form.
            variance = sandwich.cr2(Regression(design, cells, len(cells.origin)), slopes)
        return studentized(statistic(offsets, cells.origin), variance)


def studentized(estimate: Array, variance: Variance) -> Studentized:
    estimate = np.where(np.isfinite(estimate), estimate, np.nan)
    se = np.sqrt(variance.value)
    return Studentized(estimate, se, variance.df, variance.skew, variance.own_skew, scores=variance.scores)
