"""The percentile bootstrap as a method: the effect in each resample of the arms' means, drawn by the design."""

from dataclasses import dataclass, field

import numpy as np

from readout.analysis.methods import Method
from readout.analysis.metrics import Variables
from readout.analysis.model import Model
from readout.analysis.samples import Sample
from readout.stats import statistics
from readout.stats.bootstrap import Percentiles, resampled_means
from readout.stats.designs import Design
from readout.stats.fits import Fit
from readout.stats.moments import Array, Moments, divide, sum_by
from readout.stats.statistics import Statistic


@dataclass(frozen=True)
class Bootstrap(Method):
    """Efron (1979), for one sample. After covariate adjustment the slopes stay as they were fitted."""

    resamples: int
    seed: int
    buckets: int | None = None
    by_arm: bool = True
    """Whether each arm was drawn apart from the others: the design has no blocks, and no cluster holds two arms."""
    _arms: dict[tuple[Variables, int], Array] = field(default_factory=dict, compare=False)
    name = "bootstrap"

    def name_for(self, model: Model) -> str:
        return f"bucketed {self.name}" if self.buckets else self.name

    def fit(self, model: Model) -> Percentiles:
        return self._resampled(model, model.effect)

    def lift(self, model: Model, effect: Fit) -> tuple[Fit, str]:
        return self._resampled(model, statistics.lift(model.effect, model.baseline)), self.name_for(model)

    def _resampled(self, model: Model, statistic: Statistic) -> Percentiles:
        effect, offsets = model.adjusted(statistic), model.design.arm_offsets(model.cells)
        if self.by_arm:
            means = np.stack([self._of_arm(model, arm) for arm in model.contrast.arms], -2) - model.cells.origin
        else:
            influence = self._influence(model, offsets)
            rng = np.random.default_rng([self.seed, *model.contrast.arms])
            errors = resampled_means(influence - influence.mean(0), len(influence), self.resamples, rng) * len(
                influence
            )
            means = offsets + errors.reshape(self.resamples, *offsets.shape)
        with np.errstate(all="ignore"):
            estimate, replicates = effect(offsets, model.cells.origin), effect(means, model.cells.origin)
        return Percentiles(estimate, np.where(np.isfinite(replicates), replicates, np.nan))

    def _sample(self, model: Model) -> Sample:
        return model.sample.in_buckets(model.variables, self.buckets) if self.buckets else model.sample

    def _of_arm(self, model: Model, arm: int) -> Array:
        """By (resample, variable), the means of one arm. Every hypothesis on that arm shares them."""
        if (model.variables, arm) not in self._arms:
            sample, rng = self._sample(model), np.random.default_rng([self.seed, arm])
            cells = sample.moments(model.variables)[:, arm]
            if sample.design.clustered:
                present = cells[cells.n > 0]
                totals = np.column_stack([present.mean * present.n[:, None], present.n])
                drawn = resampled_means(totals, len(totals), self.resamples, rng)
                means = divide(drawn[:, :-1], drawn[:, -1:])
            else:
                means = resampled_means(sample.nonzero(model.variables, arm), int(cells.n.sum()), self.resamples, rng)
            self._arms[model.variables, arm] = means
        return self._arms[model.variables, arm]

    def _influence(self, model: Model, offsets: Array) -> Array:
        sample = self._sample(model)
        if sample.design.clustered:
            design, cells = sample.design, model.contrast.cells(sample.moments(model.variables))
            n, means = cells.n, cells.offset
        else:
            rows = sample.rows(model.variables, model.contrast)
            order = np.argsort(rows.block, kind="stable")
            design, n = Design.of_clusters(rows.block[order]), np.eye(len(model.contrast.arms))[rows.arm[order]]
            means = (rows.values[order] - model.cells.origin)[:, None, :]
        blocks, weights = model.design.blocks(model.cells), model.design.block_weights(model.cells)
        # A block with no unit in either arm has no rows.
        kept = slice(None) if sample.design.clustered else np.unique(rows.block)
        return influence_values(design, n.astype(float), means, blocks[kept], weights[kept], offsets)


def influence_values(design: Design, n: Array, means: Array, blocks: Moments, weights: Array, offsets: Array) -> Array:
    """What each unit or cluster adds to the error of the arms' stratified means, by (draw, arm and variable).

    Each is centred on its own block's arm and enlarged for its leverage, as in a residual bootstrap (Davison and
    Hinkley 1997, 6.2), so blocks of any size keep their variance. A block with a single draw of an arm is drawn whole.
    """
    block = design.block_of(len(n))
    singletons = design.by_block((n > 0).astype(int)).min(-1) == 1
    share = np.where(singletons[block, None], 0, n / np.maximum(blocks.n, 1)[block])
    scale = np.nan_to_num(divide(weights[block, None] * share, np.sqrt(1 - share)))
    values = scale[..., None] * (means - blocks.offset[block])
    first = np.unique(block, return_index=True)[1][singletons]
    whole = divide(weights, np.sqrt(1 - weights))[singletons, None, None] * (blocks.offset[singletons] - offsets)
    values[first] = whole
    values = values.reshape(len(values), -1)
    values = values if design.cluster is None else sum_by(design.cluster, values, 0)
    return np.asarray(values[values.any(-1)] if values.any() else values[:1])
