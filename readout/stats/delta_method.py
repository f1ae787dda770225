"""The delta method: a smooth function of the arms' means errs as the contrast in means of its linear part does."""

import numpy as np

from readout.stats import sandwich
from readout.stats.designs import Design
from readout.stats.fits import Studentized
from readout.stats.moments import Array, Moments
from readout.stats.regression import Regression
from readout.stats.statistics import TWO_ARMS, Statistic, Weights
from readout.stats.variance import Variance, design_variance

STEP = 2.0**-200
# A standard error this small, as a share of the means that it is of, is their rounding.
ROUNDING = 1e-12


def gradient(statistic: Statistic, offsets: Array, origin: Array, contrast: Weights = TWO_ARMS) -> Array:
    """By (..., arm, variable), over each arm's weight, so that a plain contrast of means has ones in all.

    A step along the imaginary axis gives the derivative exactly, with no formula to get wrong (Squire and Trapp 1998).
    """
    found = np.zeros_like(offsets)
    with np.errstate(all="ignore"):
        for arm, variable in np.ndindex(offsets.shape[-2:]):
            nudged = offsets.astype(complex)
            nudged[..., arm, variable] += STEP * 1j
            found[..., arm, variable] = statistic(nudged, origin).imag / STEP / contrast[arm]
    return found


def delta_method(design: Design, cells: Moments, statistic: Statistic) -> Studentized:
    """The statistic with the design's own standard error, from moments by (..., cell, arm)."""
    offsets = design.arm_offsets(cells)
    slopes = gradient(statistic, offsets, cells.origin, design.contrast)
    with np.errstate(all="ignore"):
        if design.cluster is None:
            variance = design_variance(design, cells, slopes)
        else:
            # Clusters that cross blocks have no closed form.
            variance = sandwich.cr2(Regression(design, cells, len(cells.origin)), slopes)
        return studentized(statistic(offsets, cells.origin), variance, slopes * offsets, design.contrast)


def studentized(estimate: Array, variance: Variance, terms: Array, contrast: Weights) -> Studentized:
    """`terms` are the gradient times the means. They may cancel, as in revenue per order at one fixed price."""
    se, noise = np.sqrt(variance.value), ROUNDING * (np.abs(terms).sum(-1) * np.abs(contrast)).sum(-1)
    estimate = np.where(np.isfinite(estimate), estimate, np.nan)
    estimate, se = np.where(np.maximum(np.abs(estimate), se) < noise, 0, estimate), np.where(se < noise, 0, se)
    return Studentized(estimate, se, variance.df, variance.skew, variance.own_skew, scores=variance.scores)
