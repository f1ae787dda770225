"""Each hypothesis's estimate, the estimates that stand beside it, and its family's correction."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import narwhals as nw
import numpy as np

from readout import progress
from readout.analysis import adjustment, rules
from readout.analysis.contrasts import Contrast, by_method, difference, finite, level_of
from readout.analysis.outcomes import Metrics, Outcomes
from readout.data import variables
from readout.data.summing import Group
from readout.data.units import Units
from readout.plan.inference import Hypothesis
from readout.plan.schema import Plan
from readout.results.effects import Agreement, Cuped, Effect, Effects, Look
from readout.results.estimates import Attempt, Estimate
from readout.results.gates import Difference
from readout.stats import sequential, statistics
from readout.stats.bootstrap import Percentiles
from readout.stats.fits import Fit, Studentized
from readout.stats.lifts import lift_of
from readout.stats.lin import Regression
from readout.stats.multiplicity import CORRECTIONS
from readout.stats.quantiles import Quantiles
from readout.stats.randomization import Randomization

SIDES = {"two-sided": 0, "better": 1, "worse": -1}
nominal_alpha = cache(sequential.nominal_alpha)


def effects(units: Units, imbalance: Sequence[Difference] = (), shares: tuple[float, ...] = ()) -> Effects:
    """`imbalance` is what the balance gate flagged; `shares` is the planned sample's share at each look so far."""
    plan, metrics = units.plan, Metrics(units)
    covariates = cache(lambda columns: adjustment.covariate_terms(units, columns))
    groups = {name: _groups(units, metrics, it, covariates, imbalance) for name, it in plan.hypotheses.items()}
    outcomes = Outcomes(units, metrics, [group for needed in groups.values() for group in needed.values()])
    problems = [(groups[name][part], _pair(plan, name)) for name in groups for part in _by_lin(plan, groups[name])]
    regressions, found = adjustment.lin(units, outcomes.moments, problems), {}
    with progress.task("Estimating effects", len(groups)) as task:
        for name, needed in groups.items():
            fits = {part: regressions[needed[part], _pair(plan, name)] for part in _by_lin(plan, needed)}
            found[name] = _Hypothesis(outcomes, name, needed, fits, shares).effect()
            task.advance()
    for family in plan.families:
        found |= _corrected(plan, family, found)
    look = None
    if plan.looks:
        alpha = nominal_alpha(plan.looks.method, shares, plan.alpha)
        look = Look(number=len(shares), shares=list(shares), nominal_alpha=alpha, final=shares[-1] >= 1)
    arms = [outcomes.described(name, arm) for name in plan.metrics for arm in range(len(plan.design.arms))]
    return Effects(hypotheses=list(found.values()), arms=arms, caps=metrics.caps, look=look)


def _groups(
    units: Units, metrics: Metrics, it: Hypothesis, covariates: Any, imbalance: Sequence[Difference]
) -> dict[str, Group]:
    """The variables that each of a hypothesis's estimates needs together."""
    plan, metric, outcome = units.plan, units.plan.metrics[it.metric], metrics.groups[it.metric]
    groups = {"plain": outcome}
    if it.adjust:
        groups["lin"] = outcome + covariates(tuple(it.adjust))
    if it.cuped:
        groups["cuped"] = (*outcome, variables.mean_filled(units, it.cuped))
    if it.received:
        groups["cace"] = (*outcome, units.variable(it.received))
    if metric.capped:
        groups["uncapped"] = variables.outcome(units, metric)
    flags = [flag for flag in imbalance if flag.treatment in (it.treatment, it.versus)]
    if flags and it.role == "primary" and metric.kind in ("mean", "proportion") and not it.adjust:
        flags.sort(key=lambda flag: -abs(flag.smd or 0))
        terms = variables.terms(units, list(dict.fromkeys(flag.column for flag in flags)))
        by_name = {(term.column, term.level): term.variable for term in terms}
        flagged = list(dict.fromkeys(by_name[flag.column, flag.level] for flag in flags))
        # Lin's errors are for units assigned one by one. Other designs get CUPED on the worst difference.
        most = 1 if plan.design.block or plan.design.error_groups else adjustment.MOST_TERMS
        groups["adjusted"] = (*outcome, *flagged[:most])
    return groups


def _by_lin(plan: Plan, groups: dict[str, Group]) -> list[str]:
    one_by_one = not (plan.design.block or plan.design.error_groups)
    return [part for part in groups if part == "lin" or (part == "adjusted" and one_by_one)]


def _pair(plan: Plan, name: str) -> tuple[int, int]:
    it = plan.hypotheses[name]
    return plan.design.arms.index(it.treatment), plan.design.arms.index(it.versus)


def contrast_of(plan: Plan, name: str, alpha: float, shares: tuple[float, ...]) -> Contrast:
    it = plan.hypotheses[name]
    side = SIDES[it.alternative] * plan.metrics[it.metric].direction
    # A one-sided test at alpha reads one end of the interval that misses by alpha at each end.
    missing = min(alpha * (1 + abs(side)), 0.99)
    now = nominal_alpha(plan.looks.method, shares, missing) if plan.looks else missing
    return Contrast(plan, name, it.metric, it.treatment, it.versus, it.role, now, 1 - missing, side)


class _Hypothesis:
    def __init__(
        self,
        outcomes: Outcomes,
        name: str,
        groups: dict[str, Group],
        regressions: dict[str, tuple[Studentized, Regression]],
        shares: tuple[float, ...],
    ) -> None:
        self.outcomes, self.groups, self.shares, self.layout = outcomes, groups, shares, outcomes.layout
        self.plan = plan = outcomes.plan
        self.regressions = regressions
        self.name, self.it = name, plan.hypotheses[name]
        self.metric = plan.metrics[self.it.metric]
        self.pair = list(_pair(plan, name))
        self.cells = {part: outcomes.moments[group][:, self.pair] for part, group in groups.items()}
        if plan.design.block_allocation:
            self.layout = self.layout.over(outcomes.moments[groups["plain"]])
        self.contrast = contrast_of(plan, name, plan.alpha, shares)
        # The t-based method for what is not a plain difference.
        self.smooth = self.it.method if self.it.method in ("welch", "cr2") else "skew-corrected"

    def effect(self) -> Effect:
        it, contrast = self.it, self.contrast
        parts: dict[str, Any] = {}
        fit, method = self._unadjusted("plain"), str(it.method)
        level, basis = level_of(self.metric), self.cells["plain"]
        if self._unvarying_rate(fit):
            fit, method = difference(self.metric, "newcombe", basis, self.layout), "newcombe"
        if it.adjust:
            parts["unadjusted"] = contrast.beside("unadjusted").estimate(fit, method)
            fit, regression = self._lin("lin")
            level, basis = statistics.adjusted(regression.slopes, regression.shares), self.cells["lin"]
            method = f"lin {method}"
        main = contrast.estimate(fit, method)
        if (family := rules.sharing_limits(self.plan, self.name)) > 1:
            parts["simultaneous"] = (
                contrast_of(self.plan, self.name, self.plan.alpha / family, self.shares)
                .beside("simultaneous")
                .estimate(fit, method)
            )
        if self.metric.kind != "quantile":
            parts["lift"] = self._lift(level, basis, fit)
        if it.bootstrap:
            parts |= self._bootstrap(fit, main)
        if it.cuped:
            parts |= self._cuped(main)
        if "adjusted" in self.groups:
            parts["adjusted"] = self._rebalanced()
        if self.metric.capped:
            uncapped = contrast.beside("uncapped")
            parts["uncapped"] = uncapped.estimate(
                self._unadjusted("uncapped"), it.method, metric=f"uncapped {it.metric}"
            )
        if it.received:
            parts |= self._compliers()
        if self.plan.design.block:
            sizes = self.layout.by_block(self.cells["plain"].n)
            parts["blocks_left_out"] = int(((sizes.min(-1) == 0) & (sizes.max(-1) > 0)).sum())
        return Effect(hypothesis=self.name, main=main, rejected=self._rejects(parts.get("simultaneous", main)), **parts)

    def _unvarying_rate(self, fit: Fit) -> bool:
        """Where no unit of a blocked study converts, or all do, blocks tell nothing, and the counts give limits."""
        plain = self.metric.kind == "proportion" and not (self.plan.design.error_groups or self.it.adjust)
        return plain and isinstance(fit, Studentized) and bool(fit.se == 0 and fit.estimate == 0)

    def _rejects(self, found: Attempt) -> bool:
        if not isinstance(found, Estimate):
            return False
        if self.plan.looks:
            return bool(rules.clear_of_zero(found.lower, found.upper, self.contrast.side))
        return found.p_value is not None and found.p_value <= self.plan.alpha

    def _unadjusted(self, part: str) -> Fit:
        it, plan, cells = self.it, self.plan, self.cells[part]
        if not (self.layout.by_block(cells.n).min(-1) > 0).any():
            return difference(self.metric, "welch", cells, self.layout)
        if it.method == "order-statistic":
            first, second = (self.outcomes.ranks(it.metric, arm) for arm in self.pair)
            return Quantiles((first, second), self.metric.quantile or 0)
        if it.method == "randomization":
            units, values = self.outcomes.units, self.groups[part][0].values
            block = units.columns[plan.design.block] if plan.design.block else nw.lit(0)
            compared = units.where(units.arm.is_in([it.treatment, it.versus]) & ~values.is_null())
            rows = compared.rows({"outcome": values, "treated": units.arm == it.treatment, "block": block})
            return Randomization.of(**rows, resamples=plan.bootstrap.resamples, seed=plan.seed)
        return difference(self.metric, it.method, cells, self.layout)

    def _lin(self, part: str) -> tuple[Fit, Regression]:
        fit, regression = self.regressions[part]
        return by_method(fit, self.smooth), regression

    def _lift(self, level: statistics.Level, cells: Any, difference: Fit) -> Attempt:
        contrast = self.contrast.beside("lift")
        base = self.layout.fit(cells, statistics.baseline(level)).plain()
        reach = np.nan_to_num(base.limits(contrast.alpha)[1] - base.estimate)
        if not abs(base.estimate) > reach:
            return contrast.impossible("the baseline's interval includes zero")
        fit, method = lift_of(self.layout, cells, level, difference, self.it.method)
        lift = contrast.estimate(fit, method, fraction=True, unit="as a share of the baseline")
        # The test is the difference's: a second p-value for the same null would only invite a choice.
        return lift.model_copy(update={"p_value": None}) if isinstance(lift, Estimate) else lift

    def _bootstrap(self, fit: Fit, main: Attempt) -> dict[str, Any]:
        first, second = (self.outcomes.draws(self.it.metric, arm) for arm in self.pair)
        method = "bucketed bootstrap" if self.plan.bootstrap.buckets else "bootstrap"
        found = self.contrast.beside("bootstrap").estimate(Percentiles(fit.estimate, first - second), method)
        if not (isinstance(found, Estimate) and isinstance(main, Estimate)):
            return {"bootstrap": found}
        ratio, same = (found.upper - found.lower) / (main.upper - main.lower), found.sign == main.sign
        low, high = self.plan.bootstrap.width_ratio
        agreement = Agreement(same_sign=same, width_ratio=ratio, holds=same and low <= ratio <= high)
        return {"bootstrap": found, "agreement": agreement}

    def _cuped_estimate(self, part: str) -> tuple[Attempt, float, list[float]]:
        level, theta, reductions = adjustment.cuped(self.outcomes.moments[self.groups[part]], self.pair)
        fit = by_method(self.layout.fit(self.cells[part], statistics.difference(level)), self.smooth)
        return self.contrast.beside(part).estimate(fit, f"cuped {self.smooth}"), theta, reductions

    def _cuped(self, main: Attempt) -> dict[str, Any]:
        found, theta, reductions = self._cuped_estimate("cuped")
        opposed = isinstance(found, Estimate) and isinstance(main, Estimate) and found.estimate * main.estimate < 0
        by_arm = {arm: cut for arm, cut in zip(self.plan.design.arms, reductions, strict=True) if np.isfinite(cut)}
        fit = Cuped(covariate=self.it.cuped or "", theta=theta, variance_reduction=by_arm, same_sign=not opposed)
        return {"cuped": found, "cuped_fit": fit}

    def _rebalanced(self) -> Attempt:
        if "adjusted" not in self.regressions:
            return self._cuped_estimate("adjusted")[0]
        return self.contrast.beside("adjusted").estimate(self._lin("adjusted")[0], f"lin {self.smooth}")

    def _compliers(self) -> dict[str, Any]:
        cells, received = self.cells["cace"], self.it.received or ""
        uptake = self.layout.fit(cells, statistics.first_stage).plain()
        first = replace(self.contrast.beside("first_stage"), side=0).estimate(
            uptake, "delta", fraction=True, metric=received
        )
        strength = finite(np.float64(uptake.estimate) ** 2 / uptake.se**2) if uptake.se > 0 else None
        contrast = self.contrast.beside("cace")
        if uptake.estimate == 0 or (strength is not None and strength < 10):
            cace: Attempt = contrast.impossible(f'assignment barely moves "{received}": its F statistic is under 10')
        else:
            fit = by_method(self.layout.fit(cells, statistics.complier_effect), self.smooth)
            compliers = f"{self.plan.display.units} who take it up only if assigned"
            cace = contrast.estimate(fit, f"wald {self.smooth}", population=compliers)
        return {"cace": cace, "first_stage": first, "first_stage_f": strength}


def _corrected(plan: Plan, family: str, found: dict[str, Effect]) -> dict[str, Effect]:
    members = [found[name] for name in plan.family(family)]
    p = np.array([getattr(effect.main, "p_value", None) for effect in members], dtype=float)
    return {
        effect.hypothesis: effect.model_copy(
            update={"main": effect.main.model_copy(update={"p_adjusted": value}), "rejected": value <= plan.alpha}
        )
        for effect, value in zip(members, CORRECTIONS[plan.families[family].correction](p).tolist(), strict=True)
        if np.isfinite(value)
    }
