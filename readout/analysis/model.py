"""A metric, a contrast and an adjustment, fitted to a sample under its design. Methods make their intervals of this."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from readout.analysis.adjustments import Adjustment
from readout.analysis.contrasts import Contrast
from readout.analysis.metrics import Metric
from readout.analysis.samples import Sample, SecondScan
from readout.stats import sandwich, statistics
from readout.stats.cancellation import Orthogonalized, cancels, gram_schmidt
from readout.stats.delta_method import delta_method, gradient, studentized
from readout.stats.fits import Studentized
from readout.stats.moments import Array, Moments, divide, order_of
from readout.stats.regression import Regression
from readout.stats.score_hull import VarianceFunction, arm_residuals, is_skewed
from readout.stats.statistics import Statistic
from readout.stats.variance import Variance


class Model:
    def __init__(self, sample: Sample, metric: Metric, contrast: Contrast, adjustment: Adjustment) -> None:
        self.sample, self.metric, self.contrast, self.adjustment = sample, metric, contrast, adjustment
        self.variables = metric.variables + adjustment.covariates
        all_arms = sample.moments(self.variables)
        self.cells, self.design = contrast.cells(all_arms), sample.design.over(all_arms, contrast.weights)
        self.effect = metric.statistic or statistics.difference(metric.kind.level, contrast.weights)
        self.baseline = statistics.baseline(metric.kind.level, contrast.weights)
        self._second_scan: Callable[[], tuple[Moments, Array]] | None = None
        self.regression = adjustment.regression(self.design, self.cells)
        if self.regression:
            self.design = self.regression.design
        self._standardization = (
            self.regression.standardization if self.regression else adjustment.standardization(all_arms, contrast)
        )
        # A regression has its residuals by row already, and clusters go by their means, which keep their digits.
        if sample.recombines and len(self.variables) > 1 and not (self.regression or self.design.clustered):
            self.cells = self._orthogonalized()

    def adjusted(self, statistic: Statistic) -> Statistic:
        """A statistic of the metric's means, as one of all the variables' means."""
        return self._standardization.applied(statistic) if self._standardization else statistic

    def delta_method(self, statistic: Statistic) -> Studentized:
        """Of the metric's adjusted means, with the slopes taken as known."""
        return delta_method(self.design, self.cells, self.adjusted(statistic))

    @cached_property
    def studentized(self) -> Callable[[], Studentized]:
        """The effect with its robust standard error. It comes when called for, as a second scan's sums do."""
        if self.metric.ends_early_in(self.contrast.arms):
            return lambda: replace(fit := self.delta_method(self.effect), se=np.full_like(fit.se, np.nan))
        if not self.regression:
            return (
                self._greenwood if self.metric.kind.censored and self._plain else lambda: self.delta_method(self.effect)
            )
        means, origin = self.regression.compared, self.cells.origin[: len(self.metric.variables)]
        with np.errstate(all="ignore"):
            estimate = self.effect(means, origin)
        slopes = gradient(self.effect, means, origin, self.contrast.weights)
        variance = self._sandwich(self.regression, slopes)
        return lambda: studentized(estimate, variance(), slopes * means, self.contrast.weights)

    @cached_property
    def _slopes(self) -> Array:
        offsets = self.design.arm_offsets(self.cells)
        return gradient(self.adjusted(self.effect), offsets, self.cells.origin, self.design.contrast)

    def _orthogonalized(self) -> Moments:
        """The cells, from a second scan if the effect's linear part is a small remainder of its variables."""
        cells = self.cells
        if not cancels(cells, self._slopes[..., None, :, :]):
            return cells
        weights = gram_schmidt(cells.scatter.sum((0, 1)))
        residuals = self.contrast.cells(self.sample.recombined(self.variables, weights))
        return Orthogonalized(cells.sums, cells.origin, residuals, np.linalg.inv(weights))

    def _greenwood(self) -> Studentized:
        """Of pseudo-values, it is their variance with n in place of n − 1."""
        arms = self.cells.pooled(-2).along(np.ones(1))
        variance = divide(arms.square * np.square(self.contrast.weights), arms.n * arms.n).sum(-1)
        return replace(self.delta_method(self.effect), se=np.sqrt(variance))

    def _sandwich(self, regression: Regression, slopes: np.ndarray) -> Callable[[], Variance]:
        if self.design.clustered:
            return lambda: sandwich.cr2(regression, slopes)
        scan = SecondScan(regression, slopes, self.metric.variables, self.adjustment.covariates, self.contrast)
        sums = self._second_scan = self.sample.second_scan(scan)
        return lambda: sandwich.hc2(regression, slopes, *sums())

    @np.errstate(all="ignore")
    def variance_function(self, fit: Studentized) -> VarianceFunction:
        """For the effect as `studentized` has fitted it."""
        design, cells, weights = self.design, self.cells, self.design.contrast_weights(self.cells)
        units, scanned = design.by_block(cells.n), self._second_scan
        # With no variance, the residuals are rounding, and their shape says nothing.
        slopes, most = self._slopes, np.where(fit.se == 0, 0, np.inf)
        if not (scanned or design.clustered) and order_of(len(self.variables)) < 3:
            # So many variables have no third moments, which a scan of the residuals gives.
            means = Regression(design, cells, len(self.variables))
            scanned = self.sample.second_scan(SecondScan(means, slopes, self.variables, (), self.contrast))
        if scanned:
            return VarianceFunction.of(scanned()[0].along(np.ones(1)), units, weights, most)
        residuals, within_blocks = arm_residuals(
            design, cells.along(slopes[..., None, :, :]), design.block_weights(cells)
        )
        if design.clustered:
            # Totals of unequal clusters look skewed by chance. CR2 stands unless the outcome itself is skewed.
            residuals = replace(residuals, cube=residuals.cube * is_skewed(self.outcome_by_arm)[..., None])
        return VarianceFunction.of(residuals, units, weights, np.where(within_blocks, most, fit.se * fit.se))

    @property
    def outcome_by_arm(self) -> Moments:
        """By (..., arm), the moments of the metric's own variables."""
        return self.contrast.cells(self.sample.moments(self.metric.variables)).pooled(-2)

    @property
    def counts(self) -> tuple[Array, Array]:
        """By (..., arm), a proportion's successes and units in the blocks that hold both arms.

        Clusters count once each, which is right where an arm's units are all alike.
        """
        compared = self.design.by_cell(self.design.block_weights(self.cells)[..., None] > 0, self.cells.n.shape[-2])
        cells = Moments(self.cells.sums * compared[..., None], self.cells.origin)
        n = (cells.n > 0).sum(-2) if self.design.clustered else cells.n.sum(-2)
        return np.rint(cells.pooled(-2).mean[..., 0] * n), n

    @property
    def _plain(self) -> bool:
        """Whether it has no blocks, clusters or covariates, and is of the metric itself."""
        return not (
            self.design.clustered or self.adjustment.name or self.metric.statistic or self.cells.n.shape[-2] > 1
        )

    @property
    def binomial(self) -> bool:
        """Whether it compares two plain counts of successes."""
        return self.metric.kind.binary and self._plain and self.contrast.plain
