"""Policy values, rankings and the winner rules.

A score x is uniform on (-1, 1), and the effect is `level + slope * x`. So every truth has a closed form.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from fixtures import studies
from readout import targeting
from readout.plan.targeting import ValueEstimator
from readout.stats.hashing import seeded_hash
from readout.stats.ranking import Reading, Scaling, Trial, measure
from readout.stats.resampling import Resampling
from readout.targeting.value import Evidence, NestedPolicies, value
from readout.targeting.winner import Field, highest_value, simultaneous
from simulations.marks import ALPHA, APPROXIMATE, Case, stream
from simulations.two_arms import revenue

ESTIMATORS = get_args(ValueEstimator)
RESAMPLES = 400
# The fewest that a plan may name, where an interval has the least to go on.
BUCKETS = 200
LEVEL = 1 - ALPHA


@dataclass(frozen=True)
class World:
    level: float
    slope: float
    units: int = 600
    treated_share: float = 0.3
    skewed: bool = False

    def draw(self, rng):
        """The scores, and evidence whose outcome model knows the baseline but nothing of the effect."""
        x, baseline = rng.uniform(-1, 1, self.units), rng.normal(1, 1, self.units)
        arm = (rng.random(self.units) < self.treated_share).astype(np.int64)
        effect = arm * (self.level + self.slope * x)
        if self.skewed:
            outcome, baseline = revenue(0.1, 10).values(rng, self.units)[0] * (1 + effect), np.ones(self.units)
        else:
            outcome = baseline + effect + rng.normal(size=self.units)
        chance = np.tile([1 - self.treated_share, self.treated_share], (self.units, 1))
        return x, Evidence(arm, chance, outcome, 0, np.column_stack([baseline, baseline]))


def _figures(world_name, found, truths, buckets):
    """`found` lists each method's `Replicates` in each replication."""
    for method, truth in truths.items():
        numbers = np.array([(it.point, *it.limits(LEVEL)) for it in found[method]], dtype=float)
        yield from Case(world_name, f"bucketed {method}" if buckets else method).intervals(*numbers.T, truth)


def _resampling(units, seed, buckets):
    return Resampling(RESAMPLES, seed, cluster=buckets and seeded_hash(np.arange(units), seed, "buckets") % buckets)


def _valued(actions, evidence, estimators, seed, buckets=None):
    sweeps = {name: NestedPolicies(np.asarray(it, dtype=np.int64), estimators) for name, it in actions.items()}
    return value(sweeps, evidence, np.zeros(2), _resampling(len(evidence.arm), seed, buckets))


POLICY_WORLDS = {
    "half gain and half lose, 30% treated": World(0.1, 1.0),
    "revenue, harm, 50% treated": World(-0.2, 0.0, units=1_500, treated_share=0.5, skewed=True),
}


def policy_values(depth, buckets=None):
    for name, world in POLICY_WORLDS.items():
        rng, found = stream(name), defaultdict(list)
        for seed in range(400 * depth):
            x, evidence = world.draw(rng)
            valued = _valued({"half": x > 0, "everyone": x > -1}, evidence, ESTIMATORS, seed, buckets)
            for it in ESTIMATORS:
                found[it].append(valued["half"].effect[it])
                found[f"paired {it}"].append(valued["half"].effect[it] - valued["everyone"].effect[it])
        half = world.level / 2 + world.slope / 4
        truths = dict.fromkeys(ESTIMATORS, half) | {f"paired {it}": half - world.level for it in ESTIMATORS}
        yield from _figures(name, found, truths, buckets)


def rankings(depth, buckets=None):
    """The true ranking, alone and against a random one."""
    name, world = "half gain and half lose, 30% treated", World(0.1, 1.0)
    for scaling in get_args(Scaling):
        rng, found = stream(name, scaling), defaultdict(list)
        for seed in range(250 * depth):
            x, evidence = world.draw(rng)
            trial = Trial(evidence.arm == 1, evidence.outcome, np.arange(world.units))
            scores = {"true": x, "random": rng.random(world.units)}
            measured = measure(scores, trial, Reading(scaling=scaling), _resampling(world.units, seed, buckets))
            ours, random = (measured[it].figures for it in scores)
            for method, figure in {"difference in means": "top", f"qini, {scaling}": "qini"}.items():
                found[method].append(ours[figure])
                found[f"paired {method}"].append(ours[figure] - random[figure])
            found[f"auuc, {scaling}"].append(ours["auuc"])
        # The top share s has a mean effect of level + slope (1 - s), so the curve lies slope s (1 - s) over its chord.
        scale = 1 if scaling == "all-units" else world.treated_share
        qini, top = scale * world.slope / 6, 0.8 * world.slope
        truths = {f"{kind}qini, {scaling}": qini for kind in ("", "paired ")}
        truths[f"auuc, {scaling}"] = qini + scale * world.level / 2
        if scaling == "all-units":
            truths |= {"difference in means": world.level + top, "paired difference in means": top}
        yield from _figures(name, found, truths, buckets)


def in_buckets(depth):
    """The same samples, resampled by bucket. A test holds an engine's sums by bucket to those made in memory."""
    yield from policy_values(depth, BUCKETS)
    yield from rankings(depth, BUCKETS)


def winners(depth):
    """Four challengers treat the top half by x, the top fifth, the bottom half, and the middle half."""
    promotion, often = {"most": APPROXIMATE * ALPHA / 2}, {"least": 0.8}
    for name, world, accepted, replications, branches in [
        ("no effect", World(0, 0), [], 600, ("nothing-accepted", None)),
        ("revenue, no effect", World(0, 0, units=1_000, skewed=True), [], 1_000, ("nothing-accepted", None)),
        ("harm", World(-0.8, 0), [], 50, ("nothing-accepted", "nothing-highest")),
        ("everyone gains", World(0.8, 0), ["everyone"], 50, ("incumbent-kept", "blanket-highest")),
        ("half gain and half lose", World(0.2, 1.5), ["everyone"], 100, ("challenger-ahead", "targeted-ahead")),
    ]:
        rng, verdicts = stream(name, "winner"), defaultdict(list)
        for seed in range(replications * depth):
            x, evidence = world.draw(rng)
            challengers = {"half": x > 0, "fifth": x > 0.6, "bottom": x < 0, "middle": abs(x) < 0.5}
            valued = _valued({"nothing": x > 1, "everyone": x > -1} | challengers, evidence, ESTIMATORS[:1], seed)
            net = {policy: it.net(ESTIMATORS[0], 1) for policy, it in valued.items()}
            field = Field(net, "nothing", ["everyone"], list(challengers))
            verdicts["simultaneous"].append(simultaneous(field, accepted, LEVEL))
            verdicts["highest-value"].append(highest_value(field, LEVEL))
        for (rule, found), branch in zip(verdicts.items(), branches, strict=True):
            case, reached = Case(name, f"{rule} winner"), np.array([it.branch for it in found])
            if branch:
                yield case.rate(branch, reached == branch, **often)
            if not world.slope:
                promoted = np.isin(reached, ["challenger-ahead", "targeted-ahead"])
                # "highest-value" tests the best of several as if it were the only one. On normal outcomes that
                # errs about twice the nominal rate, too near the mark for these replications to show either way.
                unadjusted = {"most": ALPHA / 2, "fails": True} if world.skewed else {}
                yield case.rate("false promotion", promoted, **promotion if branch else unadjusted)
            if branch is None:
                yield case.rate("targeted-within-noise", reached == "targeted-within-noise", least=0.1)


def learned_policies(depth):
    """Through the study's own split and training, with a learner that memorises its rows. Nothing has an effect."""
    name = "no effect, a learner that memorises"
    learner = {"learner": "sklearn.tree:DecisionTreeRegressor"}
    tables = {"metric": "y", "features": ["x"], "resamples": 200, "rankings": {"uplift": learner}}
    plan = studies.plan_of(targeting=tables | {"policies": {"learned": {"rule": "best-arm"}}})
    rng, found = stream(name), []
    for _ in range(10 * depth):
        frame = pd.DataFrame({"arm": ["control", "offer"] * 300, "x": rng.random(600), "y": rng.normal(size=600)})
        split = studies.computation(plan, frame).split
        _, frozen = targeting.select(plan, Path(), split.training())
        policies = targeting.evaluate(plan, frozen, split.holdout(), []).policies
        net = next(it.net for it in policies if it.policy == "learned")
        found.append((net.estimate, net.lower, net.upper))
    yield from Case(name, "doubly-robust").intervals(*np.array(found).T, 0.0, widest=None)
