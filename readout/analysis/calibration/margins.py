"""A guardrail's interval where the harm is exactly its margin.

A harm that shifts every unit errs as no effect does, which is checked already. Here it comes as more events, or fewer,
of the sizes that the pooled data has. Units are taken as independent, and without covariates.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from readout.analysis.adjustments import UNADJUSTED
from readout.analysis.calibration.checks import REPLICATIONS, Check, calibrated, levels_of, misses, relabelled
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import estimate
from readout.analysis.methods import method_named
from readout.analysis.planned import Planned
from readout.analysis.samples import SummarySample
from readout.analysis.timing import Timing
from readout.results.gates import Calibrated
from readout.stats.bootstrap import binomial
from readout.stats.designs import Design
from readout.stats.fits import Fit
from readout.stats.moments import Array, Moments

# Where both arms expect more events than this, their number no longer matters. One that does is cut down to it.
MANY_EVENTS = 300
MOST_AMOUNTS = 20_000


def at_margins(planned: Planned, timing: Timing) -> Iterator[Calibrated]:
    plan = planned.plan
    for name, it in planned.hypotheses.items():
        applies = it.harm_margin and plan.metrics[it.metric].definition.column_average and not it.contrast
        if applies and method_named(it.method, plan).calibrated_on and (world := _at_margin(planned, name)):

            def count(checks: Sequence[Check], world: tuple[Fit, float] = world) -> Iterator[tuple[Check, Array]]:
                return ((check, misses(world[0], check.alpha, world[1])) for check in checks)

            yield from calibrated(relabelled(levels_of(plan, name, timing), "at the margin"), count)


def _at_margin(planned: Planned, name: str) -> tuple[Fit, float] | None:
    """The replications' fit and their true effect. None where the outcome is no rare event."""
    plan, units, it = planned.plan, planned.units, planned.plan.hypotheses[name]
    metric, truth = planned.metric(it.metric), -plan.metrics[it.metric].direction * (it.harm_margin or 0)
    (outcome,) = metric.variables
    if outcome.low < 0 < outcome.high:
        return None
    counts = units.offenders({"events": outcome.values != 0, "present": ~outcome.values.is_null()})
    (events, _), (present, _) = counts.values()
    by_arm = units.counts(units.arm)
    sizes = np.array([by_arm.get((arm,), 0) for arm in (it.treatment, it.versus)]) * present / units.size
    if metric.kind.binary:
        amounts = np.ones(1)
    elif 0 < events <= present / 2:
        kept = units.sampled(MOST_AMOUNTS * units.size // events)
        amounts = kept.where(outcome.values != 0).ascending((outcome,))[:, 0]
    else:
        return None
    rate = events / max(present, 1)
    rates = rate + np.array([truth * (rate / np.sign(amounts.mean()) if it.relative else 1 / amounts.mean()), 0])
    expected = sizes * (np.minimum(rates, 1 - rates) if metric.kind.binary else rates)
    if not (0 <= rates[0] <= 1 and expected.min() <= MANY_EVENTS and sizes.min() >= 2):
        return None
    sizes = np.rint(sizes if metric.kind.binary else sizes * MANY_EVENTS / np.maximum(expected, MANY_EVENTS))
    rng = np.random.default_rng([plan.seed, 1])
    arms = [_drawn(amounts, int(n), rate, rng) for n, rate in zip(sizes, rates, strict=True)]
    sample = SummarySample(Design(), Moments(np.stack(arms, 1)[:, None], np.zeros(1)))
    found = estimate(sample, metric, Contrast(), UNADJUSTED, method_named(it.method, plan))
    return found.lift(tested=True)[0] if it.relative else found.fit, truth


def _drawn(amounts: Array, n: int, rate: float, rng: np.random.Generator) -> Array:
    """By (replication, power), the sums of one arm whose units have an event with this chance."""
    events = binomial(n, rate, rng.random(REPLICATIONS))
    if len(amounts) == 1:
        return np.column_stack([np.full(REPLICATIONS, n), events[:, None] * amounts ** np.arange(1, 4)])
    values, replication = amounts[rng.integers(0, len(amounts), events.sum())], np.repeat(range(REPLICATIONS), events)
    powers = (values, values * values, values * values * values)
    return np.column_stack([np.full(REPLICATIONS, n), *(np.bincount(replication, it, REPLICATIONS) for it in powers)])
