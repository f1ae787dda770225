"""One check of a test's error rate, its pass mark, and the widening that mends a failure (Loh 1987)."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from readout.analysis import rules
from readout.analysis.questions import Question
from readout.analysis.timing import Timing
from readout.plan.schema import Plan
from readout.results.gates import Calibrated, CheckName
from readout.stats.fits import Fit, Studentized, widened_alpha
from readout.stats.lifts import Fieller
from readout.stats.moments import Array

REPLICATIONS = 4_000
# A test holds if neither tail errs more than this many times its nominal rate, allowing for simulation error.
TOLERANCE = 1.4
MARGIN_IN_ERRORS = 2.33
# Far in a tail a few misses would pass that mark, so they must also be this unlikely from a sound test.
BY_CHANCE = 1e-5
# On the critical value. Past the last, the interval is withheld.
FACTORS = (1.05, 1.1, 1.15, 1.2, 1.3, 1.4, 1.5, 1.65, 1.8, 2.0, 2.25, 2.5, 3.0, 4.0, 5.0)


@dataclass(frozen=True)
class Check:
    subject: str
    name: CheckName | None
    alpha: float
    """Over both tails. An interaction test has only one."""
    widens: bool
    step: float = 0.0
    """In a tiny study the rate moves in steps of one assignment's chance, so one step more is allowed."""

    @property
    def nominal(self) -> float:
        return self.alpha if self.name == "interaction" else self.alpha / 2


# For each chunk of replications and each of these checks, the misses above the truth and below it.
Counter = Callable[[Sequence[Check]], Iterable[tuple[Check, Array]]]


def levels_of(plan: Plan, name: str, timing: Timing) -> Iterator[Check]:
    """A hypothesis at the plan's α, and at any stricter level at which its family or this look reads it."""
    it = plan.hypotheses[name]
    widens, own = it.if_miscalibrated == "widen", min(plan.alpha * (1 if it.alternative == "two-sided" else 2), 0.99)
    yield Check(name, None, own, widens)
    family = max(len(plan.family(it.family)), rules.family_size(plan, name))
    if timing.fractions:
        yield Check(name, "interim", Question.of(plan, name, plan.alpha, timing).alpha, widens)
    if family > 1:
        yield Check(name, "family-wide", Question.of(plan, name, plan.alpha / family, timing).alpha, widens)


def relabelled(checks: Iterable[Check], name: CheckName) -> list[Check]:
    return list(dict.fromkeys(replace(it, name=name) for it in checks))


def misses(fit: Fit, alpha: float, truth: float = 0.0) -> Array:
    """By (side, ...), how many replications on the last axis have an interval wholly above the truth, or below."""
    if isinstance(fit, Studentized) and not isinstance(fit, Fieller):
        # Student's quantiles and score limits are slow. These are narrower, so where they hold the truth they will do.
        below, above = Studentized.reach(fit, -special.ndtri(alpha / 2))
        lower, upper = fit.estimate - below, fit.estimate + above
        close = (lower > truth) | (upper < truth) | (fit.se == 0)
        lower[close], upper[close] = fit[close].limits(alpha)
    else:
        lower, upper = fit.limits(alpha)
    exists = np.isfinite(lower + upper)
    return np.array([(exists & (lower > truth)).sum(-1), (exists & (upper < truth)).sum(-1)])


def judged(check: Check, missed: Array, replications: int) -> Calibrated:
    nominal, (above, below) = check.nominal, (missed / replications).tolist()
    error = float(np.sqrt(TOLERANCE * nominal * (1 - nominal) / replications))
    # Widening costs little, so it is not given the benefit of the doubt.
    limit = TOLERANCE * nominal + (0 if check.widens else MARGIN_IN_ERRORS * error)
    if check.name or check.widens:
        limit = max(limit, float(np.ceil(special.bdtrik(1 - BY_CHANCE, replications, nominal))) / replications)
    limit += check.step
    return Calibrated(
        hypothesis=check.subject,
        check=check.name,
        false_above=above,
        false_below=below,
        nominal=nominal,
        limit=limit,
        holds=max(above, below) <= limit,
    )


def calibrated(checks: Sequence[Check], count: Counter, replications: int = REPLICATIONS) -> list[Calibrated]:
    """Each check judged. One that fails and may be widened gets the least factor that gives it its nominal rate."""

    def totals(wanted: Sequence[Check]) -> dict[Check, Array]:
        found: dict[Check, Array] = defaultdict(lambda: np.zeros(2))
        for check, missed in count(list(dict.fromkeys(wanted))) if wanted else ():
            found[check] += missed
        return found

    missed = totals(checks)
    found = {it: judged(it, missed[it], replications) for it in checks}
    failing = [it for it in found if it.widens and not found[it].holds]
    wider = {(it, by): replace(it, alpha=float(widened_alpha(it.alpha, by))) for it in failing for by in FACTORS}
    missed = totals(list(wider.values()))
    for it in failing:
        allowed = (it.nominal + it.step) * replications
        factor = next((by for by in FACTORS if missed[wider[it, by]].max() <= allowed), None)
        found[it] = found[it].model_copy(update={"widened_by": factor})
    return list(found.values())
