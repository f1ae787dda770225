"""Methods of inference: how a fitted model becomes a confidence interval and a p-value.

plan/methods.py says where a plan may ask for each.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from readout.analysis.model import Model
from readout.plan.schema import Plan
from readout.stats import lifts, score_hull, statistics
from readout.stats.fits import Fit, Proportions, Studentized
from readout.stats.moments import Array, divide, order_of
from readout.stats.quantiles import Quantiles, TiedQuantiles
from readout.stats.randomization import Randomization


class Method(ABC):
    name: ClassVar[str]
    calibrated_on: ClassVar[Literal["moments", "ranks"] | None] = "moments"
    """What calibration re-randomizes. None where the method is that very count, and so exact."""

    @abstractmethod
    def fit(self, model: Model) -> Fit: ...

    def prepare(self, model: Model) -> None:  # noqa: B027
        """Tell the sample of any scan that `fit` will need."""

    def name_for(self, model: Model) -> str:
        return self.name

    def too_few_events(self, model: Model) -> Array:
        """Whether the fit has no interval because an arm shows no event."""
        return np.array(False)

    def lift(self, model: Model, effect: Fit) -> tuple[Fit, str]:
        return lifts.Fieller.of(model.delta_method, model.effect, model.baseline, effect), "fieller"

    @property
    def t_based(self) -> "Method":
        """The method for the estimates beside a plain difference, such as CUPED's."""
        return SkewCorrected()


class StudentT(Method):
    """The estimate ± t standard errors."""

    def prepare(self, model: Model) -> None:
        model.studentized  # noqa: B018

    def fit(self, model: Model) -> Studentized:
        return model.studentized().plain()

    @property
    def t_based(self) -> Method:
        return self


class Welch(StudentT):
    """Welch's (1947) t-test. Its lift is the delta method's."""

    name = "welch"

    def lift(self, model: Model, effect: Fit) -> tuple[Fit, str]:
        fit = model.delta_method(statistics.lift(model.effect, model.baseline))
        return fit.normal() if model.cells.n.shape[-2] == 1 else fit.plain(), "delta"


class CR2(StudentT):
    """Cluster-robust errors, on Bell and McCaffrey's (2002) degrees of freedom."""

    name = "cr2"


class Delta(StudentT):
    """The design's own standard error, for a figure that no plan chooses a method for."""

    name = "delta"


class SkewCorrected(StudentT):
    """Welch's t after Hall's (1992) transformation."""

    name = "skew-corrected"

    def fit(self, model: Model) -> Studentized:
        return model.studentized()

    def name_for(self, model: Model) -> str:
        has_third_moments = model.regression or order_of(len(model.variables)) > 2
        return self.name if has_third_moments else Welch.name


class ScoreHull(StudentT):
    """The outer limits of the skew-corrected interval and of Newcombe's combination of score intervals."""

    name = "score-hull"

    def fit(self, model: Model) -> score_hull.ScoreHull:
        fit = model.studentized()
        if model.binomial:
            variance, arms = score_hull.VarianceFunction.binomial(*model.counts)
            fit = replace(fit, se=np.sqrt(variance), df=np.full_like(variance, np.inf))
        else:
            arms = model.variance_function(fit)
            fit = replace(fit, se=np.where(self.too_few_events(model), np.nan, fit.se))
        return score_hull.ScoreHull(**vars(fit), arms=arms, absorbed=model.adjustment.absorbed(model.cells))

    def too_few_events(self, model: Model) -> Array:
        if model.metric.kind.binary:
            return super().too_few_events(model)
        return score_hull.too_few_events(model.outcome_by_arm)

    def name_for(self, model: Model) -> str:
        return f"{CR2.name} {self.name}" if model.design.clustered else self.name

    def lift(self, model: Model, effect: Fit) -> tuple[Fit, str]:
        assert isinstance(effect, score_hull.ScoreHull)
        fieller, name = super().lift(model, effect)
        if not model.contrast.plain:
            return lifts.ContrastLift(**vars(fieller), difference=effect), f"{name} {self.name}"
        baseline = model.delta_method(model.baseline).estimate
        return lifts.HullLift(**vars(fieller), difference=effect, baseline=baseline), f"{name} {self.name}"


class HC3(Method):
    """The large-sample recipe for a saturated model (MacKinnon and White 1985): s² / (n − 1), and normal limits."""

    name = "hc3"

    def fit(self, model: Model) -> Studentized:
        arms = model.cells.pooled(-2)
        variance = divide(arms.along(np.ones(1)).square, (arms.n - 1) ** 2).sum(-1)
        return replace(model.studentized().normal(), se=np.sqrt(variance))


class Newcombe(Method):
    """Newcombe's (1998) hybrid score interval for two proportions, with MOVER for the lift."""

    name = "newcombe"

    def fit(self, model: Model) -> Proportions:
        return Proportions(*model.counts)

    def lift(self, model: Model, effect: Fit) -> tuple[Fit, str]:
        return lifts.RateLift(self.fit(model)), "mover"


class OrderStatistic(Method):
    """Each arm's distribution-free interval for a quantile, combined by MOVER (Zou and Donner 2008)."""

    name = "order-statistic"
    calibrated_on = "ranks"
    interval: ClassVar[type[Quantiles]] = Quantiles

    def fit(self, model: Model) -> Quantiles:
        treated, other = (model.sample.ordered(model.metric, arm) for arm in model.contrast.arms)
        return self.interval((treated, other), model.metric.quantile)

    def lift(self, model: Model, effect: Fit) -> tuple[Fit, str]:
        return lifts.QuantileLift(self.fit(model)), "mover"


class TieCorrected(OrderStatistic):
    """The same, but where values tie the limits are projected from both arms' own."""

    name = "tie-corrected"
    interval = TiedQuantiles


@dataclass(frozen=True)
class AndersonRubin(Method):
    """For a complier effect: the inversion of another method's test."""

    test: Method

    def prepare(self, model: Model) -> None:
        self.test.prepare(model)

    def fit(self, model: Model) -> lifts.AndersonRubin:
        wald = self.test.fit(model)
        assert isinstance(wald, Studentized)
        return lifts.AndersonRubin.around(wald, model.delta_method, model.effect)

    def name_for(self, model: Model) -> str:
        return self.test.name_for(model)

    def too_few_events(self, model: Model) -> Array:
        return self.test.too_few_events(model)


@dataclass(frozen=True)
class RandomizationInference(Method):
    """Fisher's (1935) permutation test, and the constant effects that it accepts."""

    resamples: int
    seed: int
    name = "randomization"
    calibrated_on = None

    def fit(self, model: Model) -> Randomization:
        if model.design.clustered:
            n = model.cells.n.reshape(-1, *model.cells.n.shape[-2:])[0]
            cluster, arm = np.nonzero(n)
            means, block = model.cells.offset[..., cluster, arm, 0], model.design.block_of(len(n))[cluster]
            return Randomization.of(means, arm == 0, block, self.resamples, self.seed, n[cluster, arm])
        rows = model.sample.rows(model.variables, model.contrast)
        return Randomization.of(rows.values[..., 0], rows.arm == 0, rows.block, self.resamples, self.seed)


METHODS = (ScoreHull(), SkewCorrected(), Welch(), CR2(), HC3(), Newcombe(), OrderStatistic(), TieCorrected())


def method_named(name: str, plan: Plan) -> Method:
    randomization = RandomizationInference(plan.bootstrap.resamples, plan.seed)
    return next(method for method in (*METHODS, randomization) if method.name == name)
