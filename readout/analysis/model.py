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
from readout.stats.delta_method import cancels, delta_method, gradient, studentized
from readout.stats.fits import Studentized
from readout.stats.moments import Array, Moments, divide, order_of
from readout.stats.regression import Regression
from readout.stats.score_hull import VarianceFunction, arm_residuals, is_skewed
from readout.stats.statistics import Statistic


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
        if self.regression:
            return self._sandwiched(self.regression, self.effect)
        if self.metric.kind.censored and self._plain:
            return self._greenwood
        if not self._blurred:
            return lambda: self.delta_method(self.effect)
        by_row = self._sandwiched(self._cell_means, self.adjusted(self.effect))
        # The scan pools the blocks, so their degrees of freedom are the closed form's.
        return by_row if len(self.cells.n) == 1 else lambda: replace(by_row(), df=self.delta_method(self.effect).df)

    @property
    def _cell_means(self) -> Regression:
        return Regression(self.design, self.cells, len(self.variables))

    @cached_property
    def _slopes(self) -> Array:
        offsets = self.design.arm_offsets(self.cells)
        return gradient(self.adjusted(self.effect), offsets, self.cells.origin, self.design.contrast)

    @property
    def _blurred(self) -> bool:
        """As where CUPED takes a running total's earlier value from it. Clusters and pairs go by means, which hold."""
        design, cells = self.design, self.cells
        if not self.sample.rescans or len(self.variables) == 1 or design.clustered or design.singletons(cells).any():
            return False
        return cancels(cells, self._slopes)

    def _greenwood(self) -> Studentized:
        """Of pseudo-values, it is their variance with n in place of n − 1."""
        arms = self.cells.pooled(-2).along(np.ones(1))
        variance = divide(arms.square * np.square(self.contrast.weights), arms.n * arms.n).sum(-1)
        return replace(self.delta_method(self.effect), se=np.sqrt(variance))

    def _sandwiched(self, regression: Regression, effect: Statistic) -> Callable[[], Studentized]:
        count, weights, means = regression.outcomes, self.contrast.weights, regression.compared
        with np.errstate(all="ignore"):
            estimate, slopes = (
                effect(means, origin := self.cells.origin[:count]),
                gradient(effect, means, origin, weights),
            )
        if self.design.clustered:
            return lambda: studentized(estimate, sandwich.cr2(regression, slopes), slopes * means, weights)
        scan = SecondScan(regression, slopes, self.variables[:count], self.variables[count:], self.contrast)
        sums = self._second_scan = self.sample.second_scan(scan)
        return lambda: studentized(estimate, sandwich.hc2(regression, slopes, *sums()), slopes * means, weights)

    @np.errstate(all="ignore")
    def variance_function(self, fit: Studentized) -> VarianceFunction:
        """For the effect as `studentized` has fitted it."""
        design, cells, weights = self.design, self.cells, self.design.contrast_weights(self.cells)
        units, scanned = design.by_block(cells.n), self._second_scan
        # With no variance, the residuals are rounding, and their shape says nothing.
        slopes, most = self._slopes, np.where(fit.se == 0, 0, np.inf)
        if not (scanned or design.clustered) and order_of(len(self.variables)) < 3:
            # So many variables have no third moments, which a scan of the residuals gives.
            scanned = self.sample.second_scan(SecondScan(self._cell_means, slopes, self.variables, (), self.contrast))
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
