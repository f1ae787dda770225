"""A metric, a contrast and an adjustment, fitted to a sample under its design. Methods make their intervals of this."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from readout.analysis.adjustments import Adjustment
from readout.analysis.contrasts import Contrast
from readout.analysis.metrics import Metric
from readout.analysis.samples import Sample, SecondScan
from readout.stats import sandwich
from readout.stats.delta_method import delta_method, gradient, studentized
from readout.stats.fits import Studentized
from readout.stats.regression import Regression
from readout.stats.statistics import Statistic
from readout.stats.variance import Variance


class Model:
    def __init__(self, sample: Sample, metric: Metric, contrast: Contrast, adjustment: Adjustment) -> None:
        self.sample, self.metric, self.contrast, self.adjustment = sample, metric, contrast, adjustment
        self.variables = metric.variables + adjustment.covariates
        all_arms = sample.moments(self.variables)
        self.cells, self.design = contrast.cells(all_arms), sample.design.over(all_arms)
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
        if not (self.regression and self._standardization):
            return lambda: self.delta_method(self.metric.effect)
        means = self._standardization.means(self.design.arm_offsets(self.cells))
        origin = self.cells.origin[: len(self.metric.variables)]
        with np.errstate(all="ignore"):
            estimate = self.metric.effect(means, origin)
        variance = self._sandwich(self.regression, gradient(self.metric.effect, means, origin))
        return lambda: studentized(estimate, variance())

    def _sandwich(self, regression: Regression, slopes: np.ndarray) -> Callable[[], Variance]:
        if self.design.clustered:
            return lambda: sandwich.cr2(regression, slopes)
        scan = SecondScan(regression, slopes, self.metric.variables, self.adjustment.covariates, self.contrast)
        sums = self.sample.second_scan(scan)
        return lambda: sandwich.hc2(regression, slopes, *sums())
