"""Covariate adjustment: which covariates an estimate uses, and how they enter."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from readout.analysis.contrasts import Contrast
from readout.analysis.metrics import Variables
from readout.stats.designs import Design
from readout.stats.moments import Array, Moments, divide
from readout.stats.regression import Regression
from readout.stats.statistics import Standardization, cuped_theta


@dataclass(frozen=True)
class Adjustment:
    """None at all. Moments come by (..., cell, arm), of a metric's variables and then the covariates."""

    covariates: Variables = ()
    name: ClassVar[str] = ""

    def regression(self, design: Design, cells: Moments) -> Regression | None:
        """The regression whose leverages enter the variance, if there is one."""
        return None

    def standardization(self, all_arms: Moments, contrast: Contrast) -> Standardization | None:
        """Slopes that need no regression, and that the variance takes as known."""
        return None

    def absorbed(self, cells: Moments) -> Array:
        """By (...), the share of the effect that the slopes take up."""
        return np.zeros(cells.n.shape[:-2])

    @property
    def fallback(self) -> "Adjustment":
        """What takes its place where its regression exhausts the sample."""
        return UNADJUSTED


class Cuped(Adjustment):
    """One pre-experiment covariate, with a slope from all arms together (Deng, Xu, Kohavi and Walker 2013)."""

    name = "cuped"

    def standardization(self, all_arms: Moments, contrast: Contrast) -> Standardization:
        arms = all_arms.pooled(-2)
        theta, n = cuped_theta(arms.pooled(-1)), arms.n[..., list(contrast.arms)]
        slopes = np.repeat(theta[..., None, :, None], len(contrast.arms), axis=-3)
        return Standardization(slopes, divide(n, n.sum(-1, keepdims=True)))

    def absorbed(self, cells: Moments) -> Array:
        """The slope ignores the arms, so it is the share of the covariate's variance that lies between them."""
        arms = cells.pooled(-2)
        within = divide(arms.squares[..., -1].sum(-1), arms.pooled(-1).squares[..., -1])
        return np.asarray(np.nan_to_num(1 - within).clip(0, 0.9))


class Lin(Adjustment):
    """A slope for each arm, read at the pooled covariate means (Lin 2013)."""

    name = "lin"

    def regression(self, design: Design, cells: Moments) -> Regression:
        return Regression(design, cells, len(cells.origin) - len(self.covariates))

    @property
    def fallback(self) -> Adjustment:
        return CommonSlopes(self.covariates)


class CommonSlopes(Adjustment):
    """What Lin's falls back to: one slope for all arms. The blocks keep their weights, and so the estimand stays."""

    name = "common-slopes"

    def regression(self, design: Design, cells: Moments) -> Regression:
        return Regression(design, cells, len(cells.origin) - len(self.covariates), common_slopes=True)


class Additive(Adjustment):
    """ANCOVA: the treatment's coefficient beside the covariates and block fixed effects."""

    name = "additive"

    def regression(self, design: Design, cells: Moments) -> Regression:
        outcomes = len(cells.origin) - len(self.covariates)
        return Regression(design.by_precision(cells), cells, outcomes, common_slopes=True, additive=True)


class Moderated(Additive):
    """The same with each arm's product with the first covariate, whose coefficients are what is compared."""

    name = "moderated"

    def regression(self, design: Design, cells: Moments) -> Regression:
        return replace(super().regression(design, cells), moderated=True)

    @property
    def fallback(self) -> Adjustment:
        return self


def at_leverage(adjustment: Adjustment, leverage: float, most: float | None) -> Adjustment:
    """An arm's own slopes, fitted on too few or too unlike units, are carried to covariates that it does not have."""
    too_high = isinstance(adjustment, Lin) and most is not None and leverage > most
    return CommonSlopes(adjustment.covariates) if too_high else adjustment


UNADJUSTED = Adjustment()
REGRESSIONS: dict[str, type[Adjustment]] = {it.name: it for it in (Lin, Additive)}
