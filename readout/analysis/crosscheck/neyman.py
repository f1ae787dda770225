"""Block-weighted means with no covariates, and the design's own variance of them. Neyman (1923)."""

from functools import cached_property

import numpy as np

from readout.analysis.crosscheck.delta_method import Estimator, Fit, Statistic, satterthwaite
from readout.analysis.crosscheck.sample import Sample
from readout.analysis.crosscheck.sandwich import Sandwich
from readout.analysis.crosscheck.variables import Array


class Neyman(Estimator):
    """With `greenwood` a cell's variance is over n, not n − 1, which makes that of pseudo-values Greenwood's.

    The degrees of freedom stay Welch's, and so do the arms' shares of the variance.
    """

    def __init__(self, sample: Sample, *, greenwood: bool = False) -> None:
        self.sample, self._greenwood = sample, greenwood
        # By cell, a row's weight in the contrast. A lone block has no variance within it to go by.
        self._weights = np.where(sample.lone, 0, sample.shares)[:, None] * sample.contrast / np.maximum(sample.n, 1)

    def _arm_means(self, values: Array) -> Array:
        return np.asarray(self.sample.shares @ self.sample.cell_means(values))

    def _fit(self, statistic: Statistic, variables: list[Array]) -> Fit:
        """The statistic errs as the contrast of the means of its linear part does."""
        sample, skews, scores, arms = self.sample, (0.0, 0.0), None, None
        slopes = statistic.gradient.T / sample.contrast
        linear = np.sum([slope[sample.arm] * y for slope, y in zip(slopes, variables, strict=True)], 0)
        means = sample.cell_means(linear)
        residuals = linear - means.take(sample.cell)
        if sample.cluster is None:
            squared = residuals * residuals
            squares, cubes = sample.totals(squared), sample.totals(squared * residuals)
            dfs = np.maximum(sample.n - 1, 1)
            variances = self._weights**2 * sample.n * squares / dfs
            skews = self._skews(squares, cubes)
        else:
            weights, df = self._cr2
            scores = np.bincount(sample.cluster, weights * residuals)
            variances, dfs = np.array([scores @ scores]), np.array([df])
        if sample.lone.any():
            variance, df = self._between_blocks(means @ sample.contrast)
            variances, dfs, scores = np.append(variances, variance), np.append(dfs, df), None
        se, df = satterthwaite(variances, dfs)
        if sample.cluster is None and len(sample.n) == 1 and not sample.lone.any():
            if self._greenwood and se:
                variances = variances * (self._weights**2 * squares).sum() / se**2
            se, arms = np.sqrt(variances.sum()), self._variance_functions(squares[0], cubes[0], variances[0])
        return Fit(statistic.value, se, df, skews, scores, arms)

    @cached_property
    def _cr2(self) -> tuple[Array, float]:
        """Each row's corrected weight in the regression on cells, and Bell and McCaffrey's degrees of freedom."""
        sample = self.sample
        sandwich = Sandwich(sample.cell, np.empty((len(sample.cell), 0)), sample.cluster)
        weights = sandwich.corrected(self._weights.take(sample.cell))
        return weights, sandwich.bell_mccaffrey(weights)

    def _between_blocks(self, effects: Array) -> tuple[float, float]:
        """The matched-pairs variance of the lone blocks, and its degrees of freedom."""
        shares, lone = self.sample.shares, self.sample.lone
        unbiasing = np.minimum(1 - shares, 1 - 2 * shares + shares @ shares)
        variance = ((shares * (effects - shares @ effects)) ** 2 / unbiasing)[lone].sum()
        return variance, max((shares[lone] ** 2).sum() ** 2 / (shares[lone] ** 4).sum() - 1, 1)

    def _variance_functions(self, squares: Array, cubes: Array, variances: Array) -> Array:
        """From each arm's sums of its residuals' powers."""

        def shape(n: int, square: float, cube: float) -> float:
            second, third = square / n, cube / n
            if n < 3 or not third:
                return 0.0
            normal_variance = 6 * (n - 2) / ((n + 1) * (n + 3))
            return float(third / second * max(1 - 4 * normal_variance * second**3 / third**2, 0))

        contrast, sums = self.sample.contrast, np.column_stack([self.sample.n[0], squares, cubes])
        shapes = np.array([sorted([shape(*own), shape(*sums.sum(0))]) for own in sums])
        return np.column_stack([variances / contrast**2, shapes / self.sample.n.T, 0 * contrast, contrast])

    def _skews(self, squares: Array, cubes: Array) -> tuple[float, float]:
        """From a shape pooled over each block's arms. The limit that skew pulls in gets no more than each arm's own."""
        n, weights = self.sample.n, self._weights

        def skewness(second: Array, third: Array) -> float:
            variance = (weights**2 * second).sum()
            return float((weights**3 * third).sum() / variance**1.5) if variance else 0.0

        pooled = skewness(*(it.sum(1, keepdims=True) * n / n.sum(1, keepdims=True) for it in (squares, cubes)))
        agreed = sorted([0, skewness(squares, cubes), pooled])[1]
        return min(pooled, agreed), max(pooled, agreed)
