"""Which analyses a hypothesis has: its own, and the sensitivity and complier analyses beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from readout.analysis.adjustments import UNADJUSTED, Adjustment, Cuped, Moderated, at_leverage
from readout.analysis.balance import rebalanced, rebalancing_kind
from readout.analysis.bootstrap import Bootstrap
from readout.analysis.methods import AndersonRubin, Delta, Method, ScoreHull
from readout.analysis.metrics import Metric
from readout.analysis.planned import MOST_TERMS, Planned
from readout.data import variables
from readout.plan.inference import Hypothesis
from readout.results.gates import Difference


@dataclass(frozen=True)
class Analysis:
    metric: Metric
    adjustment: Adjustment
    method: Method
    columns: list[str] | None = None
    """Those of the adjustment, where the plan did not name them."""


def analyses_of(
    planned: Planned,
    it: Hypothesis,
    bootstrap: Bootstrap,
    imbalance: Sequence[Difference],
    leverage: float,
) -> dict[str, Analysis]:
    """A hypothesis's main analysis and those beside it, by their fields in `Effect`."""
    plan, method, metric = planned.plan, planned.method(it), planned.metric(it.metric, by=planned.by(it))
    unadjusted = Moderated(planned.tested(it).covariates[:1]) if planned.is_slope(it) else UNADJUSTED
    adjustment = at_leverage(planned.tested(it), leverage, it.max_leverage)
    found = {"main": Analysis(metric, adjustment, method)}
    if it.adjusted:
        found["unadjusted"] = Analysis(metric, unadjusted, method)
    if rebalancing := _rebalancing(planned, it, imbalance):
        found["adjusted"] = Analysis(metric, rebalancing[0], method.t_based, rebalancing[1])
    if it.bootstrap:
        found["bootstrap"] = Analysis(metric, adjustment, bootstrap)
    if it.cuped:
        cuped = at_leverage(planned.adjustment(it, cuped=True), leverage, it.max_leverage)
        found["cuped"] = Analysis(metric, cuped, method.t_based)
    if plan.metrics[it.metric].capped:
        found["uncapped"] = Analysis(planned.metric(it.metric, capped=False), unadjusted, method)
    if metric.kind.censored:
        share = planned.pseudo_values(it.metric, planned.by(it)).at_horizon
        found["survival"] = Analysis(replace(metric, variables=(share,)), adjustment, method)
    if it.received:
        compliers, test = planned.among_compliers(metric, it.received, it.complier_interval), method.t_based
        covariates = UNADJUSTED if plan.first_defaults else adjustment
        found["cace"] = Analysis(compliers, covariates, test if it.complier_interval == "wald" else AndersonRubin(test))
        found["first_stage"] = Analysis(
            compliers.first_stage(), covariates, test if isinstance(test, ScoreHull) else Delta()
        )
    return found


def _rebalancing(
    planned: Planned, it: Hypothesis, imbalance: Sequence[Difference]
) -> tuple[Adjustment, list[str]] | None:
    """The adjustment for what the balance gate flagged, and the columns that it uses."""
    plan = planned.plan
    flags = [flag for flag in imbalance if flag.treatment in it.arms]
    if not (flags and rebalanced(plan, it)):
        return None
    flags.sort(key=lambda flag: -abs(flag.smd or 0))
    terms = variables.terms(planned.whole, list(dict.fromkeys(flag.column for flag in flags)))
    by_name = {(term.column, term.level): term.variable for term in terms}
    flagged = {by_name[flag.column, flag.level]: flag.column for flag in flags}
    kind = rebalancing_kind(plan)
    used = tuple(flagged)[: 1 if kind is Cuped else MOST_TERMS]
    return kind(used), list(dict.fromkeys(flagged[term] for term in used))
