"""The gates' false alarms and detections, at the plan's default thresholds."""

import numpy as np
from scipy import stats

from fixtures.estimators import of_moments
from fixtures.trials import Design
from readout.analysis.balance import _joint
from readout.plan.columns import Gates
from readout.plan.schema import SMD_P
from readout.stats.attrition import equal_rates, equal_rates_by_block
from readout.stats.balance import standardized_differences
from readout.stats.bootstrap import binomial
from readout.stats.fits import p_value
from readout.stats.sample_ratio import anytime_sample_ratio, sample_ratio, sample_ratio_by_block
from simulations.marks import ALPHA, Case, runs, stream

GATES = Gates()
# To show a doubled rate of one in a thousand.
FAR_TAIL = 200_000


def _counts(rng, n, share, *shape):
    """By (..., arm)."""
    first = binomial(n, share, rng.random(shape))
    return np.stack([first, n - first], axis=-1).astype(float)


def _judged(case, alarms, level, sound):
    """Each fault here is large enough to be found at least nine times in ten."""
    return case.error("false alarm", alarms, level) if sound else case.rate("detection", alarms, least=0.9)


def sample_ratios(depth):
    level = GATES.sample_ratio_p
    for name, n, planned, actual in [
        ("100,000 units, 1:1", 100_000, 0.5, 0.5),
        ("20 clusters, 1:9", 20, 0.1, 0.1),
        ("100,000 units, 49.2% for a planned 50%", 100_000, 0.5, 0.492),
    ]:
        _, p = sample_ratio(_counts(stream(name), n, actual, 50_000 * depth, 1), np.array([[planned, 1 - planned]]))
        yield _judged(Case(name, "sample ratio"), p < level, level, planned == actual)

    for name, actual in {"read daily for 100 days": 0.5, "read daily, 49% for a planned 50%": 0.49}.items():
        rng, half, anytime, fixed = stream(name), np.full((1, 2), 0.5), [], []
        for _ in range(runs(depth, 4_000, FAR_TAIL if actual == 0.5 else 8_000) // 4_000):
            counts = _counts(rng, 1_000, actual, 4_000, 100, 1).cumsum(1)
            anytime.append((anytime_sample_ratio(counts, half) < level).any(1))
            fixed = fixed or [(sample_ratio(counts, half)[1] < level).any(1)]
        yield _judged(Case(name, "anytime sample ratio"), np.concatenate(anytime), level, actual == 0.5)
        if actual == 0.5:
            yield Case(name, "sample ratio").error("false alarm", fixed[0], level, ceiling=0.02)

    ramp = np.array([0.1, 0.25, 0.5, 0.5])
    for name, actual, replications in [
        ("a ramp in 4 stages", ramp, runs(depth, 2_000, FAR_TAIL)),
        ("two stages off in opposite ways", [0.1, 0.25, 0.54, 0.46], 200 * depth),
    ]:
        rng = stream(name)
        counts = np.stack([_counts(rng, 3_000, share, replications) for share in actual], axis=1)
        p = np.array([sample_ratio_by_block(it, np.column_stack([ramp, 1 - ramp]))[1] for it in counts])
        yield _judged(Case(name, "sample ratio by block"), p < level, level, actual is ramp)


def attrition(depth):
    for name, sizes, rates in [
        ("5% lost from each arm", (5_000, 5_000), (0.05, 0.05)),
        ("0.02% lost, arms of 1:19", (500, 9_500), (0.0002, 0.0002)),
        ("5% lost against 7%", (5_000, 5_000), (0.05, 0.07)),
    ]:
        rng = stream(name)
        lost = np.stack([binomial(n, it, rng.random(20_000 * depth)) for n, it in zip(sizes, rates, strict=True)], -1)
        alarms = equal_rates(lost, np.array(sizes)) < GATES.attrition_p
        yield _judged(Case(name, "attrition"), alarms, GATES.attrition_p, rates[0] == rates[1])

    sizes = np.array([[600, 200], [200, 600]])
    for name, rates in [
        ("blocks of 3:1 and 1:3, which lose 30% and 5%", [[0.3, 0.3], [0.05, 0.05]]),
        ("the same blocks, which lose 0.5% and 0.1%", [[0.005, 0.005], [0.001, 0.001]]),
        ("the same blocks, with 10 points more lost in one arm", [[0.4, 0.3], [0.15, 0.05]]),
    ]:
        rng = stream(name)
        cells = zip(sizes.ravel(), np.ravel(rates), strict=True)
        lost = np.stack([binomial(n, it, rng.random(20_000 * depth)) for n, it in cells], -1).reshape(-1, 2, 2)
        alarms = equal_rates_by_block(lost, sizes) < GATES.attrition_p
        yield _judged(Case(name, "attrition by block"), alarms, GATES.attrition_p, rates[0][0] == rates[0][1])


def balance(depth):
    for name, n, shift in [("200:200", 200, 0), ("1,000:1,000", 1_000, 0), ("1,000:1,000, shifted by 0.2", 1_000, 0.2)]:
        design = Design([(n, n)])
        arms = design.cells(design.noise(stream(name), 2_000 * depth) + shift * design.treated)[:, 0]
        flags = np.abs(standardized_differences(arms, arms.mean[:, 0] - arms.mean[:, 1])[:, 0]) > GATES.max_smd
        # The threshold ignores the sample's size, so its rate is that of a noncentral t.
        t, reach = stats.nct(2 * n - 2, shift * np.sqrt(n / 2)), GATES.max_smd * np.sqrt(n / 2)
        due = t.sf(reach) + t.cdf(-reach)
        yield Case(name, "smd").rate("detection" if shift else "false alarm", flags, least=due, most=due)
        # By default it must also be beyond chance.
        flags &= p_value(of_moments(arms[:, None], "score-hull").fit) < SMD_P
        yield _judged(Case(name, "smd beyond chance"), flags, SMD_P, not shift)

    units, far = Design([(100, 100)]), GATES.balance_p
    for name, design, shift, count, level in [
        ("100:100, 3 covariates", units, 0, runs(depth, 2_000, FAR_TAIL), far),
        ("100:100, 3 covariates, one shifted by 0.8", units, 0.8, 200 * depth, far),
        # Its 435 assignments allow no p-value as small as the default threshold.
        ("2 clusters against 28, at 5%", Design.of_clusters([3] * 2, [3] * 28, 0.5), 0, 400 * depth, ALPHA),
        ("14 clusters, one covariate shifted by 8", Design.of_clusters([3] * 7, [3] * 7, 0.5), 8, 20 * depth, far),
    ]:
        rng = stream(name)
        covariates = [design.noise(rng, count) + shift * design.treated, design.noise(rng, count)]
        rare = design.cell == rng.integers(0, len(design.counts), (count, 1))
        cells = design.cells(*covariates, rare.astype(float) if "28" in name else design.noise(rng, count))
        p = np.array([_joint(cells[at], design.strata, 0)[2] for at in range(count)])
        yield _judged(Case(name, "joint balance"), p < level, level, not shift)
