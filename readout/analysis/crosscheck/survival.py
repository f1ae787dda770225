"""Time to event: Kaplan-Meier curves and their pseudo-values, Cox's hazard ratio and the log-rank test.

Times come censored at the horizon. statsmodels is imported when a plan needs it.
"""

import numpy as np
import pandas as pd
from scipy import special

from readout.analysis.crosscheck.inference import Figures
from readout.analysis.crosscheck.variables import Array


def pseudo_values(time: Array, event: Array, group: Array, horizon: float) -> tuple[Array, Array]:
    """Each unit's pseudo-values of the restricted mean and of survival to the horizon, on its group's curve.

    The infinitesimal jackknife (Jaeckel 1972) gives θ + n ∂θ/∂w for a unit of weight w. With d events among Y at risk
    at the time s, ∂ log S(t)/∂w is the sum over s ≤ t of (d/Y if it was at risk, less 1 if its event was then)/(Y − d).
    """
    by_time = pd.DataFrame({"group": group, "time": time, "event": event}).groupby(["group", "time"])
    step, steps = by_time.ngroup().to_numpy(), by_time.event.agg(events="sum", leaving="size").reset_index()
    curve, leaving = steps.group, steps.leaving.groupby(steps.group)
    n = leaving.transform("sum")
    at_risk = n - leaving.cumsum() + steps.leaving
    survival = (1 - steps.events / at_risk).groupby(curve).cumprod()
    areas = survival * (steps.time.groupby(curve).shift(-1, fill_value=horizon) - steps.time)
    area_after = areas[::-1].groupby(curve).cumsum()[::-1]
    restricted_mean = (steps.time + area_after).groupby(curve).transform("first")
    reaching = survival.groupby(curve).transform("last")

    def jackknifed(estimate: "pd.Series[float]", at_stake: "pd.Series[float]") -> Array:
        # Where all who are at risk have the event, nothing is left at stake.
        loss = n * at_stake / (at_risk - steps.events).clip(lower=1)
        credit = (loss * steps.events / at_risk).groupby(curve).cumsum()
        return np.asarray((estimate + credit).to_numpy()[step] - event * loss.to_numpy()[step])

    return jackknifed(restricted_mean, area_after), jackknifed(reaching, reaching)


def kaplan_meier(time: Array, event: Array, at: Array, level: float) -> dict[str, Array]:
    """By the fields of a SurvivalCurve. The curve and Greenwood's error are statsmodels'."""
    from statsmodels.duration.survfunc import SurvfuncRight

    curve = SurvfuncRight(time, event)
    step = np.searchsorted(curve.surv_times, at, "right")
    survival, se = np.append(1, curve.surv_prob)[step], np.append(0, curve.surv_prob_se)[step]
    reach = np.exp(special.ndtri((1 + level) / 2) * se / (survival * -np.log(survival)))
    return {
        "survival": survival,
        "at_risk": len(time) - np.searchsorted(np.sort(time), at),
        "lower": survival**reach,
        "upper": survival ** (1 / reach),
    }


def _end_to_end(time: Array, block: Array) -> tuple[Array, Array]:
    """Times of exit and entry that lay the blocks one after another, so that no risk set holds two of them."""
    ranks = np.unique(time, return_inverse=True)[1]
    entry = block * (ranks.max() + 2.0)
    return entry + 1 + ranks, entry


def log_rank(time: Array, event: Array, arm: Array, block: Array) -> float:
    """Mantel's (1966) stratified chi-square, by statsmodels, whose own `strata` cost a pass over all rows for each."""
    from statsmodels.duration.survfunc import survdiff

    leaves, entry = _end_to_end(time, block)
    try:
        return float(survdiff(leaves, event, arm, entry=entry)[0])
    except np.linalg.LinAlgError:
        return np.nan


def hazard_ratio(time: Array, event: Array, arm: Array, block: Array, level: float) -> Figures:
    """Cox's (1972) estimate, stratified by block, with Efron's (1977) ties and Wald's limits on the log scale.

    The k-th of d tied events, from 0, faces those at risk less k/d of each of the d. With one indicator the partial
    likelihood is then a logistic regression of the event's arm, offset by the log odds of the arms in its risk set.
    statsmodels fits that as arrays, where its PHReg would loop over the times in Python.
    """
    from statsmodels.discrete.discrete_model import Logit

    (leaves, entry), failed = _end_to_end(time, block), event == 1
    when, treated = leaves[failed], arm[failed]
    ties = pd.Series(treated).groupby(when)
    gone, tied = ties.cumcount().to_numpy(), ties.transform("mean").to_numpy()
    control_risk, treated_risk = (
        np.searchsorted(np.sort(entry[arm == it]), when)
        - np.searchsorted(np.sort(leaves[arm == it]), when)
        - gone * share
        for it, share in enumerate((1 - tied, tied))
    )
    both = (control_risk > 0) & (treated_risk > 0)
    if len(np.unique(treated[both])) < 2:
        return {"estimate": np.nan}
    model = Logit(treated[both], np.ones(both.sum()), offset=np.log(treated_risk[both] / control_risk[both]))
    fit = model.fit(disp=False, tol=1e-12)
    lower, upper = np.exp(fit.conf_int(1 - level)[0])
    return {"estimate": np.exp(fit.params[0]), "se": fit.bse[0], "lower": lower, "upper": upper}
