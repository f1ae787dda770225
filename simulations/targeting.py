"""Policy values, rankings and the winner rules.

A score x is uniform on (-1, 1), and the effect is `level + slope * x`. So every truth has a closed form.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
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
from readout.stats.samples import InMemory
from readout.stats.shape import Shape
from readout.targeting.value import Evidence, NestedPolicies, value
from readout.targeting.winner import Events, Field, highest_value, simultaneous
from simulations.marks import ALPHA, CURVED, Case, runs, stream
from simulations.two_arms import revenue

ESTIMATORS = get_args(ValueEstimator)
RESAMPLES = 400
# The fewest that a plan may name, where an interval has the least to go on.
BUCKETS = 200
LEVEL = 1 - ALPHA
# To show a doubled error rate.
ENOUGH = 6_500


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
    """`found` has each method's `Replicates` by replication. The percentile interval is marked where it holds."""
    skewed = world_name == UNEQUAL
    for (method, truth), hull in product(truths.items(), (True,) if skewed else (True, False)):
        drawn = found[method] if hull else [replace(it, slopes=None) for it in found[method]]
        numbers = np.array([(it.point, *it.limits(LEVEL)) for it in drawn], dtype=float)
        case = Case(world_name, "bucketed " * bool(buckets) + method + " score-hull" * hull)
        yield from case.intervals(*numbers.T, truth, **{"widest": None, "bias": CURVED} if skewed else {})


def _resampling(units, seed, buckets):
    cluster = buckets and seeded_hash(np.arange(units), seed, "buckets") % buckets
    return Resampling(RESAMPLES, seed, cluster=cluster, score_hull=True)


def _valued(actions, evidence, estimators, seed, buckets=None):
    """Each policy's value, and the `Events` that comparing it with a blanket policy takes."""
    sweeps = {name: NestedPolicies(np.asarray(it, dtype=np.int64), estimators) for name, it in actions.items()}
    columns = {"arm": evidence.arm, "outcome": evidence.outcome, "chance": 1 / evidence.weight}
    shape, units = Shape.of(InMemory(columns | {"tie": evidence.arm}), 2), len(evidence.arm)
    given = {name: np.bincount(it.actions, minlength=2) > 0 for name, it in sweeps.items()}
    counts = {name: np.bincount(it.actions, evidence.outcome != shape.median, 2) for name, it in sweeps.items()}
    valued = value(sweeps, evidence, np.zeros(2), _resampling(units, seed, buckets), shape)
    return valued, Events(shape, 1, units, given, counts)


MIXED, UNEQUAL = "half gain and half lose, 30% treated", "revenue, a small gain, 90% treated"
WORLDS = {MIXED: World(0.1, 1.0), UNEQUAL: World(0.1, 0.2, units=1_500, treated_share=0.9, skewed=True)}


def policy_values(depth, buckets=None):
    for name, world in WORLDS.items():
        rng, found = stream(name), defaultdict(list)
        for seed in range(runs(depth, 300, ENOUGH)):
            x, evidence = world.draw(rng)
            valued, events = _valued({"half": x > 0, "everyone": x > -1}, evidence, ESTIMATORS, seed, buckets)
            for it in ESTIMATORS:
                field = Field({key: one.effect[it] for key, one in valued.items()}, "", ["everyone"], ["half"], events)
                found[it].append(field.net["half"])
                found[f"paired {it}"].append(field.against("everyone")["half"])
        half = world.level / 2 + world.slope / 4
        truths = dict.fromkeys(ESTIMATORS, half) | {f"paired {it}": half - world.level for it in ESTIMATORS}
        yield from _figures(name, found, truths, buckets)


def rankings(depth, buckets=None):
    """The true ranking, alone and against a random one."""
    for name, scaling in [*product([MIXED], get_args(Scaling)), (UNEQUAL, "all-units")]:
        world, rng, found = WORLDS[name], stream(name, scaling), defaultdict(list)
        for seed in range(runs(depth, 150, ENOUGH)):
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
    nothing, often = ("nothing-accepted", None), {"least": 0.8}
    # Each world, the blanket policies accepted, the rules' usual branches, and the ceilings of the percentile rules.
    for name, world, accepted, branches, ceilings in [
        ("no effect", World(0, 0), [], nothing, (None, 0.065)),
        ("revenue, no effect, 90% treated", World(0, 0, 1_000, 0.9, skewed=True), [], nothing, (0.3, None)),
        ("revenue, no effect, 99% treated", World(0, 0, 2_000, 0.99, skewed=True), [], nothing, (0.65, None)),
        ("harm", World(-0.8, 0), [], ("nothing-accepted", "nothing-highest"), None),
        ("everyone gains", World(0.8, 0), ["everyone"], ("incumbent-kept", "blanket-highest"), None),
        ("half gain and half lose", World(0.2, 1.5), ["everyone"], ("challenger-ahead", "targeted-ahead"), None),
        ("half gain a little, 50% treated", World(0, 0.7, treated_share=0.5), [], (None, None), None),
        (
            "revenue, half gain, 50% treated",
            World(0, 1, 12_000, 0.5, skewed=True),
            [],
            ("challenger-ahead", None),
            None,
        ),
    ]:
        rng, verdicts = stream(name, "winner"), defaultdict(list)
        for seed in range(runs(depth, 400, ENOUGH) if ceilings else 60 * depth):
            x, evidence = world.draw(rng)
            challengers = {"half": x > 0, "fifth": x > 0.6, "bottom": x < 0, "middle": abs(x) < 0.5}
            policies = {"nothing": x > 1, "everyone": x > -1} | challengers
            valued, events = _valued(policies, evidence, ESTIMATORS[:1], seed)
            net = {policy: replace(it.net(ESTIMATORS[0], 1), slopes=None) for policy, it in valued.items()}
            field = Field(net, "nothing", ["everyone"], list(challengers))
            verdicts["simultaneous score-hull"].append(simultaneous(replace(field, events=events), accepted, LEVEL))
            verdicts["simultaneous"].append(simultaneous(field, accepted, LEVEL))
            verdicts["highest-value"].append(highest_value(field, LEVEL))
        reached = {rule: np.array([it.branch for it in found]) for rule, found in verdicts.items()}
        promoted = {rule: np.isin(it, ["challenger-ahead", "targeted-ahead"]) for rule, it in reached.items()}
        for rule, branch, ceiling in zip(
            reached, (branches[0], *branches), (None, *(ceilings or [None] * 2)), strict=True
        ):
            case = Case(name, f"{rule} winner")
            if branch and not ceiling:
                yield case.rate(branch, reached[rule] == branch, **often)
            if ceilings and not (rule == "highest-value" and world.skewed):
                yield case.error("false promotion", promoted[rule], ALPHA / 2, ceiling=ceiling)
            if rule == "highest-value" and name == "no effect":
                yield case.rate("targeted-within-noise", reached[rule] == "targeted-within-noise", least=0.1)
        if world.slope and not world.skewed:
            yield Case(name, "simultaneous score-hull winner").power_lost(*list(promoted.values())[:2])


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
        found.append(net.estimate)
    yield Case(name, "doubly-robust score-hull").bias(np.array(found))
