"""Many simulated samples of one hypothesis's arms, each put through `estimate`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from readout.analysis.adjustments import REGRESSIONS, UNADJUSTED, Additive, Adjustment, Lin, Moderated, at_leverage
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import Estimation, estimate, estimator_for
from readout.analysis.methods import CR2, Method, RandomizationInference
from readout.analysis.metrics import Metric
from readout.analysis.samples import ArraySample, Sample, SummarySample
from readout.plan.inference import Hypothesis
from readout.plan.metrics import KINDS
from readout.power import inflation
from readout.power.cells import LARGE_BLOCK, Cells
from readout.power.outcomes import Outcomes
from readout.power.sampling import FEW, KNOTS, Bundles, OrderStatistics, picks
from readout.stats.designs import Design
from readout.stats.fits import Fit, Studentized
from readout.stats.lifts import Fieller
from readout.stats.moments import Array, Moments, divide
from readout.stats.quantiles import Ordered

MOST_RANDOMIZED, MOST_RANDOMIZED_CLUSTERS, ASSIGNMENTS = 100, 16, 1_000
# A regression is fitted in every replication up to these. Its time and memory go as cells × (terms + 1)².
MOST_SLOPES, MOST_CLUSTERS, MOST_WORK = 8, 60, 650


@dataclass(frozen=True)
class RankSample(SummarySample):
    arms: Sequence[Ordered]

    def ordered(self, metric: Metric, arm: int) -> Ordered:
        return self.arms[arm]


@dataclass(frozen=True)
class OneByOne:
    """Replications that had to be fitted singly. None is one that could not be."""

    fits: Sequence[Fit | None]

    def _each(self, pair: Callable[[Fit], tuple[Array, Array]]) -> tuple[Array, Array]:
        first, second = np.array([pair(it) if it else (np.nan, np.nan) for it in self.fits]).T
        return first, second

    @property
    def estimate(self) -> Array:
        return np.array([it.estimate if it else np.nan for it in self.fits])

    def limits(self, alpha: float) -> tuple[Array, Array]:
        return self._each(lambda it: it.limits(alpha))

    def tails(self) -> tuple[Array, Array]:
        return self._each(lambda it: it.tails())


class Fitted(NamedTuple):
    effect: Fit
    lift: Fit | None
    """Where the hypothesis is on the relative scale."""
    fewest: Array
    """By replication, the units in the smallest arm."""


@dataclass(frozen=True)
class Replications:
    """A sample's variables are numbered: the metric's columns, and then the covariates' terms."""

    hypothesis: Hypothesis
    method: Method
    arms: Sequence[Outcomes]
    """In the order of the hypothesis's weights, which ends with an arm that the treatment is compared with."""
    cells: Cells
    count: int
    chunk: int

    def fits(self) -> Iterator[Fitted]:
        """One for each look."""
        stated, cells, method = self.arms[0].metric, self.cells, self.method
        outcomes, on_rows, adjustment = len(self.arms[0].origin), False, UNADJUSTED
        kind, clustered = KINDS["mean"] if self._of_slopes else stated.definition, cells.design.clustered
        metric = Metric(kind, tuple(range(outcomes)), stated.quantile or 0.5)
        contrast = Contrast(tuple(range(len(self.arms))), cells.contrast.weights)
        method = CR2() if self._of_slopes and clustered else method
        if isinstance(method, RandomizationInference):
            exact = cells.draws[-1].sum() <= (MOST_RANDOMIZED_CLUSTERS if clustered else MOST_RANDOMIZED)
            on_rows = exact and not clustered
            method = replace(method, resamples=min(method.resamples, ASSIGNMENTS)) if exact else method.t_based
        if self._fitted is not None:
            on_rows, regression = not clustered, Moderated if self._of_slopes and self._fitted else self._regression
            adjustment = regression(tuple(range(outcomes, outcomes + self._fitted)))
        samples = self._of_ranks if metric.kind.order_statistic else self._of_rows if on_rows else self._of_moments
        for look, sample in enumerate(samples()):
            found = estimator_for(self.hypothesis)(sample, metric, contrast, adjustment, method)
            fit = _randomized(found) if isinstance(method, RandomizationInference) and clustered else found.fit
            fit = self._widened(fit, look) if isinstance(fit, Studentized) else fit
            lift = _lift(found, fit) if self.hypothesis.relative else None
            yield Fitted(fit, lift, found.model.cells.n.sum(-2).min(-1))

    @property
    def _of_slopes(self) -> bool:
        """Whether the arms are compared in their slopes on a moderator, which is then the first term."""
        return self.arms[0].subgroup.moderator is not None

    @property
    def _regressed(self) -> bool:
        return self.hypothesis.regressed or self._of_slopes

    @cached_property
    def _regression(self) -> type[Adjustment]:
        """After any fallback, taking the noise to be even."""
        control, it = self.arms[-1], self.hypothesis
        if self._of_slopes:
            return Additive
        smaller = self.cells.draws[-1].sum(0).min() * control.present.mean()
        smaller *= control.allocation.cluster_size if control.population.plan.design.cluster else 1
        leverage = control.covariates.terms.shape[1] / max(smaller, 1)
        return type(at_leverage(REGRESSIONS[it.adjustment](), leverage, it.max_leverage))

    @property
    def _common_slopes(self) -> bool:
        return self._regression is not Lin

    @cached_property
    def _fitted(self) -> int | None:
        """How many covariates' slopes each replication estimates: all or none. None where it runs no regression.

        Any others are taken at the population's values, and `_widened` allows for having to estimate them.
        """
        cells, terms, clustered = self.cells, self.arms[0].covariates.terms.shape[1], self.cells.design.clustered
        count = cells.draws.shape[1]
        few = count <= MOST_CLUSTERS if clustered else cells.draws[-1].sum(0).max() <= FEW
        begun = cells.draws[0].sum(0).min() * self.arms[-1].present.mean() >= 1
        # Blocks take from a moderator's variance here, but not from that of its product with the treatment.
        if not (self._regressed and few and begun) or cells.merged or (self._of_slopes and cells.strata[-1] > 1):
            return None
        # A cluster made for an ICC has the right mean, but too few distinct units to tell slopes by.
        if (
            terms <= MOST_SLOPES
            and count * (terms + 1) ** 2 <= MOST_WORK
            and self.arms[0].allocation.stated.icc is None
        ):
            return int(terms)
        return 0 if clustered and cells.strata[-1] > 1 else None

    def _steps(self, side: int) -> Iterator[tuple[Array, Generator]]:
        """What each look adds to each cell. Every metric gets the same random numbers, and so the same units."""
        seed, arm = self.arms[0].population.plan.seed, self.cells.contrast.arms[side]
        for look, added in enumerate(np.diff(self.cells.draws[..., side], axis=0, prepend=0)):
            yield added, np.random.default_rng([seed, 6, arm, look, self.chunk])

    @cached_property
    def _bundles(self) -> list[Bundles]:
        if self._fitted:
            return [it.with_covariates for it in self.arms]
        if self._of_slopes:
            return [it.influences for it in self.arms]
        if self._common_slopes and self.hypothesis.adjust and len(set(self.arms)) > 1:
            common = np.average([it.slopes for it in self.arms], 0, self.cells.draws[-1].sum(0))
            return [it.less(common) for it in self.arms]
        return [it.residuals for it in self.arms]

    def _of_moments(self) -> Iterator[Sample]:
        origin = np.pad(self.arms[0].origin, (0, self._fitted or 0)) * (bool(self._fitted) or not self._of_slopes)
        sums, design = np.zeros(1), self.cells.design
        for steps in zip(*map(self._steps, range(len(self.arms))), strict=True):
            added = [it.sums(n, self.count, rng) for it, (n, rng) in zip(self._bundles, steps, strict=True)]
            cells = Moments(sums := sums + np.stack(added, -2), origin)
            yield SummarySample(design.by_precision(cells) if self._regression is Additive else design, cells)

    def _widened(self, fit: Studentized, look: int) -> Studentized:
        """With the variance that the samples leave out: of overfitting, estimated slopes and merged small blocks."""
        factor = self._inflation
        if self._regressed and not self._fitted:
            noise, ratio, kept = inflation.of_slopes(self.arms[-1], self.cells, look, additive=self._common_slopes)
            lost = inflation.chance_overfitted(self.arms[-1], self.cells, look, additive=self._common_slopes)
            bias = np.where(np.arange(self.count) < lost * self.count, np.nan, ratio)
            factor, fit = factor * noise, replace(fit, se=fit.se * np.sqrt(bias), df=np.maximum(fit.df * kept, 1))
        truth, scale = np.dot(self.cells.contrast.weights, [it.level for it in self.arms]), np.sqrt(factor)
        return fit if factor == 1 else replace(fit, estimate=truth + (fit.estimate - truth) * scale, se=fit.se * scale)

    @cached_property
    def _inflation(self) -> float:
        control, stated = self.arms[-1], self.arms[-1].allocation.stated
        uneven = stated.cluster_size_cv if control.population.plan.design.cluster else not control.present.all()
        uneven = uneven or not control.subgroup.members.all()
        if not (self.cells.merged and uneven and 0 < (stated.block_size or 0) < LARGE_BLOCK):
            return control.covariates.overfit
        small = inflation.of_small_blocks(
            self._bundles, self.cells, stated.icc or 0, additive=self._regression is Additive
        )
        return control.covariates.overfit * small

    def _units(self, side: int) -> Iterator[tuple[Array, Array]]:
        """The units so far that have an outcome: their places in the population by (replication, unit), and cells."""
        present, places, cells = np.flatnonzero(self.arms[side].present), np.zeros((self.count, 0), int), []
        for added, rng in self._steps(side):
            count = round(added.sum() * self.arms[side].present.mean())
            places = np.concatenate([places, present[picks(rng, len(present), self.count, count)]], -1)
            # Multiples of an irrational spread the missing units evenly, and independently in each arm.
            kept = np.sort(
                np.argsort(np.arange(added.sum()) * np.sqrt(side + 1 + round(np.sqrt(side + 1))) % 1)[:count]
            )
            cells.append(np.repeat(np.arange(len(added)), added)[kept])
            yield places, np.concatenate(cells)

    def _of_rows(self) -> Iterator[Sample]:
        for units in zip(*map(self._units, range(len(self.arms))), strict=True):
            places, cells = zip(*units, strict=True)
            outcomes = np.concatenate([it.within.T[:, at] for it, at in zip(self.arms, places, strict=True)], -1)
            terms = self.arms[0].covariates.terms.T[:, np.concatenate(places, -1)]
            arm, cell = np.repeat(np.arange(len(cells)), list(map(len, cells))), np.concatenate(cells)
            sizes = self.cells.design.sizes
            design = Design(sizes=None if sizes is None else sizes[: cell.max() + 1])
            yield ArraySample(design, cell, arm, dict(enumerate([*outcomes, *terms])))

    def _of_ranks(self) -> Iterator[Sample]:
        for arms in zip(self._ordered(0), self._ordered(1), strict=True):
            counts = np.array([[[it.shape[-1]] for it in arms]])
            yield RankSample(Design(), Moments(counts, np.zeros(0)), arms)

    def _ordered(self, side: int) -> Iterator[Ordered]:
        outcomes = self.arms[side]
        sizes = np.maximum(np.rint(self.cells.draws[..., side].sum(-1) * outcomes.present.mean()).astype(int), 1)
        if sizes[-1] <= FEW and sizes[0] > 1:
            yield from (np.sort(outcomes.values[places, 0], -1) for places, _ in self._units(side))
            return
        walk, quantile = np.zeros((self.count, KNOTS + 2)), outcomes.metric.quantile or 0
        for size, added, (_, rng) in zip(sizes, np.diff(sizes, prepend=0), self._steps(side), strict=True):
            walk = walk + np.sqrt(added) * rng.normal(size=walk.shape)
            yield OrderStatistics.of(outcomes.ascending, int(size), quantile, int(sizes[0]), walk / np.sqrt(size))


def _lift(found: Estimation, widened: Fit) -> Fit:
    """With any noise and variance that have been added to the effect."""
    lift = found.method.lift(found.model, widened)[0]
    if widened is found.fit or not isinstance(lift, Studentized) or not isinstance(widened, Studentized):
        return lift
    baseline = np.abs(found.model.delta_method(found.model.baseline).estimate)
    # Fieller's interval takes its width from the effect's.
    se = lift.se if isinstance(lift, Fieller) else lift.se * divide(widened.se, found.model.studentized().se)
    return replace(lift, estimate=divide(widened.estimate, baseline), se=se)


def _randomized(found: Estimation) -> Fit:
    """The test of clusters takes one set of their sizes, so replications that differ in those are fitted singly."""
    model, n = found.model, found.model.cells.n
    if (n == n[0]).all():
        return found.fit
    comparable = np.asarray(np.isfinite(model.design.block_weights(model.cells)).all(-1))
    samples = (SummarySample(model.design, Moments(it, model.cells.origin)) for it in model.cells.sums)
    return OneByOne(
        [
            estimate(sample, model.metric, model.contrast, UNADJUSTED, found.method).fit if usable else None
            for sample, usable in zip(samples, comparable, strict=True)
        ]
    )
