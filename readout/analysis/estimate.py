"""The one way to an estimate. Effects, segments, calibration, rehearsal and the simulations all come through here."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

from readout.analysis.adjustments import Adjustment
from readout.analysis.contrasts import Contrast
from readout.analysis.methods import Method, Welch
from readout.analysis.metrics import Metric
from readout.analysis.model import Model
from readout.analysis.samples import Sample
from readout.plan.inference import Adjustable
from readout.stats.fits import Fit, Studentized
from readout.stats.interaction import EffectDifference


class Estimation:
    """An effect and its lift. They are computed when first read, so make all of a sample's before reading any."""

    def __init__(self, model: Model, method: Method) -> None:
        self.model, self.method = model, method
        method.prepare(model)

    @cached_property
    def fit(self) -> Fit:
        """The estimate, with its confidence interval and p-value."""
        return self.method.fit(self.model)

    @property
    def parts(self) -> list["Estimation"]:
        """Those that were fitted apart."""
        return [self]

    @property
    def name(self) -> str:
        """As the `method` column of estimates.csv has it, such as "lin cr2"."""
        words = (self.model.adjustment.name, self.model.metric.estimator, self.method.name_for(self.model))
        return " ".join(word for word in words if word)

    def lift(self, *, tested: bool = False) -> tuple[Fit, str]:
        """The effect as a share of the baseline, and the name of its interval.

        One that is `tested` must agree with the difference's p-value, which Welch's delta-method interval need not.
        """
        if tested and isinstance(self.method, Welch):
            return Method.lift(self.method, self.model, self.fit)
        return self.method.lift(self.model, self.fit)


class Interaction(Estimation):
    """The effect within one level, less that within another."""

    def __init__(self, higher: Estimation, lower: Estimation) -> None:
        self.model, self.method, self._levels = higher.model, higher.method, [higher, lower]

    @cached_property
    def fit(self) -> Fit:
        return EffectDifference.of(*(it.fit for it in self._levels if isinstance(it.fit, Studentized)))

    @property
    def parts(self) -> list[Estimation]:
        return self._levels


def estimate(
    sample: Sample,
    metric: Metric,
    contrast: Contrast,
    adjustment: Adjustment,
    method: Method,
    *,
    fallback: bool = False,
) -> Estimation:
    """The sample brings its design, since its moments are by that design's cells. Leading axes are replications.

    With `fallback`, an adjustment whose covariates exhaust the sample gives way to a simpler one.
    """
    if contrast.across:
        within = replace(contrast, across=())
        higher, lower = (
            estimate(sample, it, within, adjustment, method, fallback=fallback) for it in contrast.parts(metric)
        )
        if higher.model.adjustment != lower.model.adjustment:
            return estimate(sample, metric, contrast, adjustment.fallback, method, fallback=True)
        return Interaction(higher, lower)
    model = Model(sample, metric, contrast, adjustment)
    # Replications go together, by their majority.
    if fallback and model.regression and model.regression.exhausted.mean() > 0.5 and adjustment.fallback != adjustment:
        return estimate(sample, metric, contrast, adjustment.fallback, method, fallback=True)
    return Estimation(model, method)


def estimator_for(it: Adjustable) -> Callable[[Sample, Metric, Contrast, Adjustment, Method], Estimation]:
    return partial(estimate, fallback=bool(it.max_leverage))
