"""The one way to an estimate. Effects, segments, calibration, rehearsal and the simulations all come through here."""

from collections.abc import Callable
from functools import cached_property

from readout.analysis.adjustments import UNADJUSTED, Adjustment, CommonSlopes, Lin
from readout.analysis.contrasts import Contrast
from readout.analysis.methods import Method
from readout.analysis.metrics import Metric
from readout.analysis.model import Model
from readout.analysis.samples import Sample
from readout.plan.inference import Adjustable
from readout.stats.fits import Fit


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
    def name(self) -> str:
        """As the `method` column of estimates.csv has it, such as "lin cr2"."""
        words = (self.model.adjustment.name, self.model.metric.estimator, self.method.name_for(self.model))
        return " ".join(word for word in words if word)

    def lift(self) -> tuple[Fit, str]:
        """The effect as a share of the baseline, and the name of its interval."""
        return self.method.lift(self.model, self.fit)


def estimate(sample: Sample, metric: Metric, contrast: Contrast, adjustment: Adjustment, method: Method) -> Estimation:
    """The sample brings its design, since its moments are by that design's cells. Leading axes are replications."""
    return Estimation(Model(sample, metric, contrast, adjustment), method)


def estimate_with_fallback(
    sample: Sample, metric: Metric, contrast: Contrast, adjustment: Adjustment, method: Method
) -> Estimation:
    """Where the covariates exhaust the sample, Lin's slopes give way to common ones, and those to none."""
    model = Model(sample, metric, contrast, adjustment)
    # Replications go together, by their majority.
    if model.regression and model.regression.exhausted.mean() > 0.5:
        fewer = CommonSlopes(adjustment.covariates) if isinstance(adjustment, Lin) else UNADJUSTED
        return estimate_with_fallback(sample, metric, contrast, fewer, method)
    return Estimation(model, method)


def estimator_for(it: Adjustable) -> Callable[[Sample, Metric, Contrast, Adjustment, Method], Estimation]:
    return estimate_with_fallback if it.max_leverage else estimate
