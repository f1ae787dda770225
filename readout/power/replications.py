"""Many replications of one comparison at once, through the estimators that studies run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from readout.analysis.adjustments import UNADJUSTED, Lin
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import Estimation, estimate
from readout.analysis.methods import method_named
from readout.analysis.metrics import Metric
from readout.analysis.model import Model
from readout.analysis.samples import ArraySample, Sample, SummarySample
from readout.plan.inference import Hypothesis
from readout.power.cells import Cells
from readout.power.outcomes import Outcomes
from readout.power.sampling import FEW, KNOTS, OrderStatistics, picks
from readout.stats.designs import Design
from readout.stats.fits import Fit, Studentized
from readout.stats.moments import Array, Moments
from readout.stats.quantiles import Ordered, Quantiles
from readout.stats.randomization import Randomization

MOST_TERMS_ON_ROWS, MOST_RANDOMIZED, ASSIGNMENTS = 8, 100, 1_000


@dataclass(frozen=True)
class Replications:
    it: Hypothesis
    pools: tuple[Outcomes, Outcomes]
    """The treatment's, and that of the arm that it is compared with."""
    terms: Array | None
    cells: Cells
    count: int
    chunk: int

    @property
    def _pair(self) -> list[int]:
        return [self.pools[0].population.plan.design.arms.index(arm) for arm in (self.it.treatment, self.it.versus)]

    def fits(self) -> Iterator[Fit]:
        """One for each look."""
        sizes = self.cells.draws[-1].sum(0)[self._pair]
        if self.it.method == "order-statistic":
            return self._quantiles()
        if self.it.method == "randomization" and sizes.sum() <= MOST_RANDOMIZED:
            return self._randomized()
        if self.terms is not None and sizes.max() <= FEW and self.terms.shape[1] <= MOST_TERMS_ON_ROWS:
            return self._lin_on_rows(self.terms)
        return self._from_moments()

    def _steps(self, arm: int) -> Iterator[tuple[Array, Generator]]:
        """What each look adds to each cell. Every metric gets the same random numbers, and so the same units."""
        for look, added in enumerate(np.diff(self.cells.draws[..., arm], axis=0, prepend=0)):
            yield added, np.random.default_rng([self.pools[0].population.plan.seed, 6, arm, look, self.chunk])

    def _estimated(self, sample: Sample, terms: int = 0) -> Estimation:
        """The sample's variables are numbered: the metric's, and then the covariates."""
        stated, name = self.pools[0].metric, "skew-corrected" if self.it.method == "randomization" else self.it.method
        outcomes = len(stated.columns)
        adjustment = Lin(tuple(range(outcomes, outcomes + terms))) if terms else UNADJUSTED
        method = method_named(name, self.pools[0].population.plan)
        return estimate(sample, Metric(stated.definition, tuple(range(outcomes))), Contrast(), adjustment, method)

    def _from_moments(self) -> Iterator[Fit]:
        (used, design), sums = self.cells.holding(self._pair), np.zeros(1)
        for steps in zip(*map(self._steps, self._pair), strict=True):
            added = [
                pool.bundles.sums(n[used], self.count, rng) for pool, (n, rng) in zip(self.pools, steps, strict=True)
            ]
            sums = sums + np.stack(added, -2)
            sample = SummarySample(design, Moments(sums, self.pools[0].origin))
            yield (
                self._estimated(sample).fit
                if self.terms is None
                else self._lin_on_prediction(sample, self.terms.shape[1])
            )

    def _lin_on_prediction(self, sample: SummarySample, terms: int) -> Studentized:
        """In a large sample, many covariates adjust as their best prediction does, but for noise in their slopes."""
        model = Model(sample, Metric(self.pools[0].metric.definition, (0,)), Contrast(), Lin((1,)))
        fit, size = model.delta_method(model.metric.effect), sample.cells.n.sum(-2).min(-1)
        free = np.where(size > terms + 2, size - terms - 2, np.nan)
        return self._widened(fit if self.it.method == "skew-corrected" else fit.plain(), (size - 3) / free, terms)

    def _widened(self, fit: Studentized, by: Array | float, terms: int) -> Studentized:
        """Covariates also fit an earlier file of few units better than they will fit new ones."""
        distinct, truth = self.pools[0].population.distinct, self.pools[0].level - self.pools[1].level
        factor = np.sqrt(by * distinct / max(distinct - terms, 1))
        return replace(fit, estimate=truth + (fit.estimate - truth) * factor, se=fit.se * factor)

    def _rows(self, pool: Outcomes, arm: int) -> Iterator[Array]:
        """By (replication, unit), the positions in the pool of the units so far that have a value."""
        present, so_far = np.flatnonzero(pool.present), np.zeros((self.count, 0), int)
        for added, rng in self._steps(arm):
            count = round(added.sum() * pool.present.mean())
            so_far = np.concatenate([so_far, present[picks(rng, len(present), self.count, count)]], -1)
            yield so_far

    def _lin_on_rows(self, terms: Array) -> Iterator[Fit]:
        for rows in zip(*map(self._rows, self.pools, self._pair), strict=True):
            outcome = np.concatenate([pool.values[at, 0] for pool, at in zip(self.pools, rows, strict=True)], -1)
            columns = dict(enumerate([outcome, *terms.T[:, np.concatenate(rows, -1)]]))
            arm = np.repeat([0, 1], [at.shape[-1] for at in rows])
            fit = self._estimated(ArraySample(Design(), np.zeros_like(arm), arm, columns), terms.shape[1]).fit
            assert isinstance(fit, Studentized)
            yield self._widened(fit, 1.0, terms.shape[1])

    def _randomized(self) -> Iterator[Fit]:
        plan, outcomes, blocks = self.pools[0].population.plan, [], []
        for pool, arm in zip(self.pools, self._pair, strict=True):
            rows, block = next(self._rows(pool, arm)), np.repeat(self.cells.blocks, self.cells.draws[-1, :, arm])
            outcomes.append(pool.within_blocks[rows, 0])
            blocks.append(block[np.linspace(0, len(block) - 1, rows.shape[1]).round().astype(int)])
        treated = np.repeat([True, False], [len(it) for it in blocks])
        resamples = min(plan.bootstrap.resamples, ASSIGNMENTS)
        yield Randomization.of(np.concatenate(outcomes, -1), treated, np.concatenate(blocks), resamples, plan.seed)

    def _quantiles(self) -> Iterator[Fit]:
        for arms in zip(*map(self._ordered, self.pools, self._pair), strict=True):
            yield Quantiles(arms, self.pools[0].metric.quantile or 0)

    def _ordered(self, pool: Outcomes, arm: int) -> Iterator[Ordered]:
        share = pool.metric.quantile or 0
        sizes = np.maximum(np.rint(self.cells.draws[..., arm].sum(-1) * pool.present.mean()).astype(int), 1)
        if sizes[-1] <= FEW and sizes[0] > 1:
            yield from (np.sort(pool.values[rows, 0], -1) for rows in self._rows(pool, arm))
            return
        walk = np.zeros((self.count, KNOTS + 2))
        for size, added, (_, rng) in zip(sizes, np.diff(sizes, prepend=0), self._steps(arm), strict=True):
            walk = walk + np.sqrt(added) * rng.normal(size=walk.shape)
            yield OrderStatistics.of(pool.ascending, int(size), share, int(sizes[0]), walk / np.sqrt(size))
