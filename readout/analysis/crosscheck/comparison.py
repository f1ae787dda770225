"""The two computations side by side. On a large study both are made on one seeded sample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from readout.analysis.crosscheck import inference
from readout.analysis.crosscheck.estimates import Estimates
from readout.analysis.crosscheck.sources import sample_size, source_rows
from readout.analysis.crosscheck.unit_table import unit_table
from readout.analysis.effects import effects
from readout.analysis.segments import segments
from readout.analysis.timing import Timing
from readout.data.assembly import Tables
from readout.data.units import Units
from readout.plan import inference as planned
from readout.results.effects import Effects, Interaction, LogRank, Segments, SurvivalCurve
from readout.results.estimates import Estimate
from readout.results.gates import Calibration, widening

TOLERANCE = 1e-6


@dataclass(frozen=True)
class Comparison:
    id: str
    field: str
    first: float
    second: float
    scale: float
    """What the tolerance is a share of: for most fields, the interval's width."""

    @property
    def agrees(self) -> bool:
        return abs(self.first - self.second) <= TOLERANCE * self.scale + 1e-9 * abs(self.first)


class Crosscheck:
    """`units` goes to the first computation alone."""

    def __init__(self, tables: Tables, units: Units, timing: Timing) -> None:
        self._plan, self._timing, size = units.plan, timing, sample_size(tables, units.size)
        self._units, self.subsampled = units.subsample(size), size < units.size
        self.rows = self._units.size
        self._effects: Effects | None = None
        sources = source_rows(tables, units.sampled_keys(size) if self.subsampled else None)
        reached = {name: log.through for name, log in units.assembled.logs.items()}
        self._second = Estimates(self._plan, unit_table(self._plan, sources, reached))

    def _sampled_effects(self, calibration: Calibration | None) -> Effects:
        if self._effects is None:
            plan = self._plan
            plain = {name: it.model_copy(update={"bootstrap": False}) for name, it in plan.hypotheses.items()}
            # Of a randomization test only the estimate is compared, so it needs just enough draws to have limits.
            few = {"resamples": min(plan.bootstrap.resamples, ceil(10 / plan.alpha))}
            changes = {"hypotheses": plain, "bootstrap": plan.bootstrap.model_copy(update=few)}
            units = replace(self._units, plan=plan.model_copy(update=changes))
            self._effects = effects(units, None, self._timing, calibration)
        return self._effects

    @np.errstate(all="ignore")
    def of_hypothesis(self, name: str, recorded: Effects, calibration: Calibration | None = None) -> list[Comparison]:
        first = self._sampled_effects(calibration) if self.subsampled else recorded
        effect, stated, found = first[name], self._plan.hypotheses[name], []
        ratios = calibration.of_hazard_ratio(name) if calibration else []
        for result, figures in self._second.of_hypothesis(name, effect):
            if isinstance(result, LogRank):
                found.append(Comparison(f"{name}.log_rank", "chi2", result.chi2, figures["chi2"], 1))
            else:
                widened = widening(ratios) > 1 if result is effect.hazard_ratio else bool(effect.widened_by)
                found += self._compared(result, figures, widened=widened)
        curves = [it for it in first.curves or [] if it.metric == stated.metric and it.arm in stated.arms]
        # A ramp's curves are weighted, which statsmodels' are not.
        return found + [
            it for curve in curves if not self._plan.design.blocks_may_differ for it in self._of_curve(curve)
        ]

    def _of_curve(self, first: SurvivalCurve) -> Iterator[Comparison]:
        """A curve that stands at 0 or 1 has no limits on the log-log scale."""
        for field, values in self._second.of_curve(first).items():
            for time, found, value in zip(first.times, getattr(first, field) or [], values, strict=False):
                if field == "survival" or not np.isnan(value):
                    yield Comparison(f"curve.{first.metric}.{first.arm}", f"{field} at {time:g}", found, value, 1)

    @np.errstate(all="ignore")
    def of_segments(self, recorded: Segments, calibration: Calibration | None = None) -> list[Comparison]:
        if (cuts := self._plan.segments) is None:
            return []
        first = segments(self._units, cuts, self._timing, calibration) if self.subsampled else recorded
        return [it for interaction in first.interactions for it in self._of_interaction(cuts, interaction)]

    def _of_interaction(self, cuts: planned.Segments, first: Interaction) -> Iterator[Comparison]:
        fits = []
        clusters: list[int] = []
        for segment in first.segments:
            if segment.treated is None and not isinstance(segment.effect, Estimate):
                continue
            metric, name = segment.effect.metric, segment.effect.id
            method = segment.effect.method if isinstance(segment.effect, Estimate) else ""
            sample, fit = self._second.of_segment(cuts, metric, first.treatment, first.dimension, segment.level, method)
            if segment.treated is not None and segment.controls is not None:
                controls, treated = sample.n.sum(0)
                yield Comparison(name, "treated", segment.treated, treated, 0)
                yield Comparison(name, "controls", segment.controls, controls, 0)
            if fit and isinstance(segment.effect, Estimate):
                yield from self._compared(segment.effect, inference.standard_error(fit))
                fits.append(fit)
                clusters += [] if sample.cluster is None else np.unique(sample.cluster).tolist()
        complete = len(fits) == len(first.segments) and all(it.se > 0 for it in fits)
        if first.p_value is not None and complete and not first.widened_by:
            p = inference.equal_effects(fits, cuts.method, shared_clusters=len(set(clusters)) < len(clusters))
            if p is not None:
                yield Comparison(name.removesuffix(f".{segment.level}"), "p_value", first.p_value, p, 1)

    def _compared(self, first: Estimate, second: inference.Figures, *, widened: bool = False) -> Iterator[Comparison]:
        """Under looks, or once `widened`, limits are wider than their level says, so they are not compared."""
        for field, value in second.items():
            found = getattr(first, field)
            if found is not None and (not (self._plan.looks or widened) or field in ("estimate", "se", "df")):
                scale = {"p_value": 1.0, "df": 100 * found}.get(field, first.upper - first.lower)
                yield Comparison(first.id, field, found, value, scale)
