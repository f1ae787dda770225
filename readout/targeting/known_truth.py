"""A ranking on many worlds whose truth is known: does its interval cover, and does it find who responds?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import fsum
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import bdtr

from readout.data.views import Rows, Training
from readout.plan.schema import Plan
from readout.plan.targeting import Model, Policy
from readout.progress import task
from readout.results.audience import KnownTruth
from readout.results.targeting import Selection
from readout.stats.hashing import seeded_hash
from readout.stats.ranking import top_sizes
from readout.stats.resampling import Floats, Ints, Mask, Resampling, Tally, ratio, resample
from readout.stats.samples import cuts_passed
from readout.targeting.frozen import Frozen
from readout.targeting.selection import select
from readout.targeting.setting import Setting

LEAST_RECOVERED = 0.5
# How often a right interval fails the check on coverage.
FALSE_ALARM = 0.001
MOST_PLANTED_UNITS = 10_000
MOST_RESAMPLES = 1_000
PLANTED_CHANCE, PLANTED_SDS = 0.2, 0.5


@dataclass(frozen=True)
class World:
    """One seed's units in the top of the ranking, and how much of a perfect ranking's gain that top has."""

    treated: Mask
    outcome: Floats
    cluster: Ints | None
    truth: float
    recovered: float


def known_truth(
    folder: Path,
    frozen: Frozen,
    selection: Selection,
    training: Rows,
    holdout: Rows,
    ranking: str,
    arm: int,
    seeds: int,
) -> KnownTruth | None:
    """None where there is neither a truth, nor a learner and a feature to plant effects on."""
    setting = frozen.scorer.setting
    streams = [np.random.default_rng([setting.plan.seed, 3, seed]) for seed in range(seeds)]
    if holdout.true_effect is not None:
        worlds = _simulated(frozen, holdout, holdout.true_effect, ranking, arm, streams)
    elif setting.targeting.rankings[ranking].learned:
        worlds = _planted(_refitting(setting, selection, ranking, arm), folder, training, ranking, streams)
    else:
        return None
    covered, recovered = 0, []
    with task("Trying known truth", seeds) as progress:
        for world, rng in zip(worlds, streams, strict=False):
            covered += _covers(setting, world, rng)
            recovered.append(world.recovered)
            progress.advance()
    if not recovered:
        return None
    return KnownTruth(
        world="planted" if holdout.true_effect is None else "simulated",
        seeds=seeds,
        covered=covered,
        fewest_covered=int(np.argmax(bdtr(np.arange(seeds + 1), seeds, setting.plan.level) > FALSE_ALARM)),
        recovered=fsum(recovered) / seeds,
        least_recovered=LEAST_RECOVERED,
    )


def _covers(setting: Setting, world: World, rng: Generator) -> bool:
    if not len(world.outcome):
        return False
    arm, targeting = world.treated.astype(np.int64), setting.targeting
    tallies = {"units": Tally(arm, 2, np.ones(len(arm))), "outcome": Tally(arm, 2, world.outcome)}

    def uplift(sums: Mapping[str, Floats]) -> dict[str, Floats]:
        means = ratio(sums["outcome"], sums["units"])
        return {"top": means[:, 1] - means[:, 0]}

    draws = Resampling(min(targeting.resamples, MOST_RESAMPLES), int(rng.integers(2**32)), targeting.bootstrap)
    lower, upper = resample(tallies, uplift, replace(draws, cluster=world.cluster))["top"].limits(setting.plan.level)
    return bool(lower <= world.truth <= upper)


def _top(setting: Setting, score: Floats, effect: Floats, rows: Rows) -> tuple[Mask, float, float]:
    """Who is in the top, their true effect, and the share of a perfect ranking's gain that they have."""
    size = max(int(top_sizes(len(rows), [setting.targeting.top])[0]), 1)
    inside, benefit = cuts_passed(score, setting.tie_break(rows.key), np.array([size])) == 0, effect * setting.direction
    usual = fsum(benefit) / len(rows)
    ours, perfect = (fsum(it) / size - usual for it in (benefit[inside], np.sort(benefit)[-size:]))
    # Where every unit responds alike, no ranking has anything to find.
    return inside, fsum(effect[inside]) / size, ours / perfect if perfect > 1e-9 * abs(usual) else 0.0


def _uniforms(rows: Rows, rng: Generator) -> Floats:
    """A uniform number for each unit, which the units of a cluster share."""
    if rows.cluster is None:
        return rng.random(len(rows))
    clusters, member = np.unique(rows.cluster, return_inverse=True)
    return np.asarray(rng.random(len(clusters))[member])


def _treated_share(rows: Rows, arm: int, control: int) -> float:
    return float(np.sum(rows.arm == arm) / np.sum(np.isin(rows.arm, (arm, control))))


def _simulated(
    frozen: Frozen, holdout: Rows, effect: Floats, ranking: str, arm: int, streams: list[Generator]
) -> Iterator[World]:
    """The frozen model's own top, assigned afresh on each seed, with outcomes that follow the true effects."""
    setting = frozen.scorer.setting
    score = frozen.score(ranking, holdout.covariates, holdout.key)[setting.arms[arm]]
    inside, truth, recovered = _top(setting, score, effect, holdout)
    top, effect, share = holdout.among(inside), effect[inside], _treated_share(holdout, arm, setting.control)
    if binary := setting.binary:
        expected = frozen.scorer.outcomes(frozen.predictor(top.covariates), len(top))[:, setting.control]
        untreated = np.clip(expected, np.maximum(0, -effect), np.minimum(1, 1 - effect))
    else:
        untreated = top.outcome - effect * (top.arm == arm)
    for rng in streams:
        treated = _uniforms(top, rng) < share
        outcome = untreated + effect * treated
        outcome = (rng.random(len(top)) < outcome).astype(np.float64) if binary else outcome
        yield World(treated, outcome, setting.resampled_with(top), truth, recovered)


def _refitting(setting: Setting, selection: Selection, ranking: str, arm: int) -> Plan:
    """The plan cut down to one ranking and two arms, with the settings that tuning chose for it."""
    plan, model, pair = setting.plan, setting.targeting.rankings[ranking], [setting.control, arm]

    def fixed(it: Model, targets: tuple[str, ...]) -> dict[str, Any]:
        tuned = [at for at in selection.tuning if ranking in at.used_by and at.arm in (None, setting.arms[arm])]
        chosen = next((at.chosen for at in tuned if at.target in targets), {})
        return {"settings": it.untuned_settings | chosen, "grid": {}}

    effect = model.effect and model.effect.model_copy(update=fixed(model.effect, ("effect",)))
    own = fixed(model, ("outcome",) if effect else ("outcome", "effect"))
    only = {"rankings": {ranking: model.model_copy(update=own | {"effect": effect})}, "outcome_model": None}
    targeting = setting.targeting.model_copy(update=only | {"policies": {"none": Policy(rule="nothing")}, "lines": []})
    design = plan.design.model_copy(update={"arms": [setting.arms[at] for at in pair]})
    return plan.model_copy(update={"targeting": targeting, "design": design})


def _halves(column: "pd.Series[Any]") -> Mask | None:
    """The cut of a feature that is nearest to even. None where it would leave under a tenth on one side."""
    values = column.cat.codes.to_numpy() if column.dtype == "category" else column.fillna(-np.inf).to_numpy()
    distinct, counts = np.unique(values, return_counts=True)
    above = values > distinct[np.argmin(np.abs(np.cumsum(counts) - len(values) / 2))]
    return np.asarray(above) if 0.1 <= above.mean() <= 0.9 else None


def _planted(plan: Plan, folder: Path, training: Rows, ranking: str, streams: list[Generator]) -> Iterator[World]:
    """The training rows, split and assigned afresh. One side of a feature responds, and the other moves regardless."""
    setting = Setting(plan)
    order = np.argsort(np.argsort(seeded_hash(training.key, plan.seed, "planting"), kind="stable"), kind="stable")
    rows = training.among(order < MOST_PLANTED_UNITS)
    sides = [it for name in setting.targeting.features if (it := _halves(rows.covariates[name])) is not None]
    binary = setting.binary
    # Outcomes move towards the value that has room. Where that is the worse one, it is the control that moves.
    rises = not binary or bool(np.mean(rows.outcome) < 0.5)
    towards, in_treated = float(rises) - rows.outcome, rises == (setting.direction > 0)
    step = PLANTED_SDS * (float(np.std(rows.outcome)) or 1.0)
    gain = PLANTED_CHANCE * towards if binary else np.full(len(rows), step)
    effect = gain if in_treated else -gain
    for seed, rng in enumerate(streams if sides else []):
        responds = sides[seed % len(sides)] ^ (seed // len(sides) % 2 == 1)
        treated, held = _uniforms(rows, rng) < 0.5, _uniforms(rows, rng) < 0.3
        gained = towards * (rng.random(len(rows)) < PLANTED_CHANCE) if binary else gain
        outcome = rows.outcome + gained * ((treated == in_treated) | ~responds)
        world = replace(rows, arm=treated.astype(np.int64), chance=np.full((len(rows), 2), 0.5), outcome=outcome)
        _, refitted = select(plan, folder, Training(world.among(~held)))
        fresh = world.among(held)
        (score,) = refitted.score(ranking, fresh.covariates, fresh.key).values()
        inside, truth, recovered = _top(setting, score, (effect * responds)[held], fresh)
        top = fresh.among(inside)
        yield World(top.arm == 1, top.outcome, setting.resampled_with(top), truth, recovered)
