"""Outcomes less what their covariates explain, with the arms pooled, and each unit's leverage in that fit."""

import operator
from dataclasses import replace
from functools import cached_property, reduce

import narwhals as nw
import numpy as np

from readout.analysis.metrics import Metric
from readout.analysis.planned import Planned
from readout.analysis.study_sample import refuse_too_many_sums
from readout.data.summing import Group
from readout.data.units import Units
from readout.stats.moments import Moments
from readout.stats.whitening import solved, whitener

# A metric's variables, and the covariates.
Regressed = tuple[Group, Group]


class Residuals:
    def __init__(self, planned: Planned) -> None:
        self.planned, self.plan = planned, planned.plan
        self.of_hypotheses = {
            name: (planned.metric(it.metric).variables, planned.tested(it).covariates)
            for name, it in planned.hypotheses.items()
            if it.covariates or planned.is_slope(it)
        }
        cuts = self.plan.segments if planned.is_whole else None
        covariates = planned.adjustment(cuts, cuped=True).covariates if cuts else ()
        self.of_segments = {
            name: (planned.metric(name).variables, covariates) for name in (cuts.metrics if cuts and covariates else ())
        }

    @property
    def units(self) -> Units:
        return self.planned.units

    @cached_property
    def _pooled(self) -> dict[Regressed, Moments]:
        wanted = list(dict.fromkeys([*self.of_hypotheses.values(), *self.of_segments.values()]))
        if wanted:
            refuse_too_many_sums(self.units, [y + x for y, x in wanted])
        moments = self.units.moments([y + x for y, x in wanted], by_arm=False).moments if wanted else {}
        return {(y, x): moments[y + x][0, 0] for y, x in wanted}

    @cached_property
    def _variables(self) -> dict[Regressed, Group]:
        named, names = {}, {}
        for (outcomes, covariates), pooled in self._pooled.items():
            m = len(outcomes)
            slopes = solved(whitener(pooled.scatter[m:, m:]), pooled.scatter[m:, :m]).T.tolist()
            names[outcomes, covariates] = [f"{it.name} given {[term.name for term in covariates]}" for it in outcomes]
            for name, outcome, own in zip(names[outcomes, covariates], outcomes, slopes, strict=True):
                terms = zip(covariates, pooled.mean[m:].tolist(), own, strict=True)
                named[name] = outcome.values - sum((it.values - mean) * slope for it, mean, slope in terms if slope)
        made = {it.name: it for it in self.units.computed(named)}
        return {regressed: tuple(made[name] for name in own) for regressed, own in names.items()}

    def metric(self, name: str, regressed: Regressed | None) -> Metric:
        metric = self.planned.metric(name)
        if not regressed:
            return metric
        # A proportion's residuals are no counts.
        return replace(metric, kind=replace(metric.kind, binary=False), variables=self._variables[regressed])

    def tested(self, name: str) -> Metric:
        """A hypothesis's metric. A slope errs as the mean of the residual times the centred moderator does."""
        it, regressed = self.plan.hypotheses[name], self.of_hypotheses.get(name)
        metric = self.metric(it.metric, regressed)
        if not (regressed and self.planned.is_slope(it)):
            return metric
        (residual,), moderator, means = metric.variables, regressed[1][0], self._pooled[regressed].mean.tolist()
        product = (residual.values - means[0]) * (moderator.values - means[1])
        return replace(
            metric, variables=tuple(self.units.computed({f"{residual.name} times {moderator.name}": product}))
        )

    def leverage(self, regressed: Regressed, negligible: float) -> float:
        """The units' mean leverage, each weighted by its squared HC2 residual, times their number.

        With even noise it is the number of terms. It is far more where a few extreme units also fit badly. Where the
        covariates' ranges keep it under `negligible`, it is given as zero, which saves a scan.
        """
        (outcomes, covariates), pooled = regressed, self._pooled[regressed]
        m, n = len(outcomes), float(pooled.n)
        rows, means = whitener(pooled.scatter[m:, m:]), pooled.mean[m:].tolist()
        reaches = np.array([max(it.high - mean, mean - it.low) for it, mean in zip(covariates, means, strict=True)])
        if not n * ((np.abs(rows) * reaches).sum(-1) ** 2).sum() > negligible:
            return 0.0
        units, centred = self.units.holding([it.values - mean for it, mean in zip(covariates, means, strict=True)])
        units, whitened = units.holding(
            [
                _sum([it * weight for it, weight in zip(centred, row, strict=True) if weight])
                for row in rows.tolist()
                if any(row)
            ]
        )
        centres = zip(self._variables[regressed], pooled.mean[:m].tolist(), strict=True)
        units, (leverage, *residuals) = units.holding(
            [_sum([it * it for it in whitened]), *(it.values - mean for it, mean in centres)]
        )
        # A unit with a level to itself is fitted exactly: its residual is rounding noise, and must count as zero.
        units, weights = units.holding([it * it / (1 + 1e-9 - 1 / n - leverage) for it in residuals])
        totals = units.totals([term for weight in weights for term in (weight * leverage, weight)])
        found = max((top / bottom for top, bottom in zip(totals[::2], totals[1::2], strict=True) if bottom), default=0)
        # The engine's sums differ in their last digits from run to run.
        return float(f"{n * found:.4g}")


def _sum(terms: list[nw.Expr]) -> nw.Expr:
    return reduce(operator.add, terms)
