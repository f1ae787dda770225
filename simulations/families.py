"""Error rates over many tests: families of hypotheses, segments and interim looks."""

import numpy as np
from scipy import special

from fixtures.estimators import MEAN, of_moments
from fixtures.outcomes import TwoArms
from readout.stats import multiplicity, sequential
from readout.stats.fits import p_value
from readout.stats.interaction import equal_effects
from readout.stats.moments import Moments
from simulations.combinations import ROUNDS
from simulations.marks import ALPHA, Case, stream
from simulations.two_arms import PROPORTION, conversion, normal, revenue

REPLICATIONS = 4_000
INTERACTIONS = ("score-hull", "skew-corrected", "hc3")


def _stacked(worlds, rng, replications):
    """By (replication, world, cell, arm)."""
    return Moments(np.stack([world.cells(rng, replications).sums for world in worlds], axis=1), np.zeros(1))


def corrections(depth):
    for name, effects in {"6 arms, no effect": [0] * 6, "6 arms, 3 with an effect": [0, 0, 0, 0.8, 0.9, 1]}.items():
        cells = _stacked([TwoArms((normal(it), normal(0)), (30, 30)) for it in effects], stream(name), 10_000 * depth)
        cells.sums[..., 1, :] = cells.sums[:, :1, :, 1, :]  # they share one control
        p, real = p_value(of_moments(cells, "welch").fit), np.array(effects) != 0
        yield Case(name, "uncorrected").error("false alarm", (p[:, ~real] <= ALPHA).any(1), ALPHA, ceiling=0.22)
        for method, correct in multiplicity.CORRECTIONS.items():
            case, rejected = Case(name, method), correct(p) <= ALPHA
            false = rejected[:, ~real].sum(1)
            if method == "holm":
                yield case.error("false alarm", false > 0, ALPHA)
            else:
                yield case.error("false share", false / np.maximum(rejected.sum(1), 1), ALPHA)
            # A step that is taken without the ones before it leaves the error rate almost alone, but shows here.
            skipped = np.where(rejected, p, 0).max(1) > np.where(rejected, 1, p).min(1)
            yield case.rate("out of order", skipped, most=0)
            if real.any():
                bonferroni = (p[:, -1] <= ALPHA / len(effects)).mean()
                yield case.rate("detection", rejected[:, -1], least=bonferroni)


def interactions(depth):
    def alike(treated, control, *sizes):
        return [TwoArms((treated, control), size) for size in sizes]

    uneven = [(40_000, 4_000), (9_000, 1_000)]
    # Each world's levels, and the ceilings of the methods that are known to fail there.
    equal = {
        "normal, one effect, 4 levels": (alike(normal(1), normal(0), *[(60, 60)] * 4), {}),
        "normal, 5 levels of 12:4": (alike(normal(1), normal(0), *[(12, 4)] * 5), {"hc3": 0.1}),
        "revenue, one effect, equal arms": (
            alike(revenue(0.015), revenue(), *[(6_000, 6_000), (2_000, 2_000)] * 2),
            {},
        ),
        "revenue, no effect, arms of 10:1": (alike(revenue(), revenue(), *uneven), {"hc3": 0.08}),
        "revenue, no effect, arms of 99:1": (
            alike(revenue(), revenue(), (27_720, 280), (27_720, 280), (7_920, 80)),
            {"skew-corrected": 0.12, "hc3": 0.09},
        ),
        "2% convert, no effect, arms of 9:1": (
            alike(conversion(0.02), conversion(0.02), (4_500, 500), (900, 100), (450, 50)),
            {"hc3": 0.24},
        ),
    }
    for name, (levels, ceilings) in equal.items():
        cells = _stacked(levels, stream(name), 2_000 * depth)
        for method in INTERACTIONS:
            fit = of_moments(cells, method, PROPORTION if "convert" in name else MEAN).fit
            alarms = equal_effects(fit, rounds=ROUNDS)[2] <= ALPHA
            yield Case(name, f"{method} interaction").error("false alarm", alarms, ALPHA, ceiling=ceilings.get(method))

    name = "normal, effects of 0, 0.4 and 0.8"
    levels = [TwoArms((normal(effect), normal(0)), (100, 100)) for effect in (0, 0.4, 0.8)]
    cells = _stacked(levels, stream(name), REPLICATIONS * depth)
    # With known variances, the chi-square would have this noncentrality. A tenth of it is allowed for estimating them.
    power = 1 - special.chndtr(special.chdtri(2, ALPHA), 2, 0.9 * 2 * 0.4**2 / levels[0].error ** 2)
    detected = {it: equal_effects(of_moments(cells, it).fit, rounds=ROUNDS)[2] <= ALPHA for it in INTERACTIONS}
    for method, found in detected.items():
        yield Case(name, f"{method} interaction").rate("detection", found, least=power)
    yield Case(name, "score-hull interaction").power_lost(detected["score-hull"], detected["skew-corrected"])


def segment_effects(depth):
    """The large-sample recipe. The default's figures are those of any other mean."""
    for name, level, claim in [
        ("a normal segment, 100:100", TwoArms((normal(0.4), normal(0)), (100, 100)), {}),
        ("a segment of revenue, 40,000:4,000", TwoArms((revenue(),) * 2, (40_000, 4_000)), {"fails": {"above": 0.07}}),
    ]:
        fit = of_moments(level.cells(stream(name), REPLICATIONS * depth), "hc3").fit
        yield from Case(name, "hc3").fit(fit, level.effect, level.error, **claim)


def looks(depth):
    shares = np.arange(1, 21) / 20
    alphas = {
        method: np.array([sequential.nominal_alpha(method, shares[:look], ALPHA) for look in range(1, 21)])
        for method in ("obrien-fleming", "pocock", "anytime")
    }
    for name, stage in {
        "20 looks, normal, no effect": TwoArms((normal(0), normal(0)), (10, 10)),
        "20 looks, revenue, no effect, arms of 3:1": TwoArms((revenue(), revenue()), (3_000, 1_000)),
        "20 looks, revenue, no effect, arms of 9:1": TwoArms((revenue(), revenue()), (2_880, 320)),
        "20 looks, revenue, no effect, arms of 99:1": TwoArms((revenue(), revenue()), (3_168, 32)),
        "20 looks, normal, an effect of 4 standard errors": TwoArms((normal(0.4), normal(0)), (10, 10)),
    }.items():
        stages = _stacked([stage] * 20, stream(name), 2_000 * depth)
        fit = of_moments(Moments(stages.sums.cumsum(1), stages.origin), "score-hull").fit
        # An interval leaves zero out where the p-value is below its level, and p is far quicker to find.
        tails = dict(zip(("below", "above"), fit.tails(), strict=True))
        if "normal, no effect" in name:
            alarms = (tails["above"] < ALPHA / 2).any(1)
            yield Case(name, "uncorrected").error("above", alarms, ALPHA / 2, ceiling=0.14)
        for method, alpha in alphas.items():
            case, stopped = Case(name, f"{method} looks"), {it: (p < alpha / 2).any(1) for it, p in tails.items()}
            if stage.effect:
                yield case.rate("detection", stopped["above"], least=0.8)
            else:
                exact = "normal" in name and method != "anytime"
                yield from (case.error(tail, it, ALPHA / 2, exact=exact) for tail, it in stopped.items())
