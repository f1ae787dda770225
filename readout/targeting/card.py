"""A ranking's model card: four computed checks, and the status, labels and trust that follow from them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import chdtrc

from readout.data.split import Holdout
from readout.data.views import Rows, Training
from readout.errors import ReadoutError
from readout.plan.targeting import Ranking
from readout.results.audience import AudienceCheck, Card, KnownTruth, Predicts
from readout.results.sections import Sections
from readout.results.targeting import RankingReadout
from readout.targeting.frozen import Frozen
from readout.targeting.known_truth import known_truth
from readout.targeting.setting import Setting

# Of a holdout that stays in the engine, this many units are simulated on.
MOST_SIMULATED_UNITS = 100_000


def model_card(folder: Path, frozen: Frozen, training: Training, holdout: Holdout, done: Sections) -> Card:
    setting = frozen.scorer.setting
    stated = setting.targeting.card
    if not (stated and stated.ranking and stated.arm and done.holdout and done.selection):
        raise ReadoutError("A model card needs [targeting.card] and an evaluated holdout.")
    name, arm, ranking = stated.ranking, stated.arm, setting.targeting.rankings[stated.ranking]
    readout = next(it for it in done.holdout.rankings if (it.ranking, it.arm) == (name, arm))
    broad = next(it for it in done.holdout.comparisons if (it.ranking, it.arm, it.other) == (name, arm, None))
    rows = holdout if isinstance(holdout, Rows) else holdout.sampled(MOST_SIMULATED_UNITS)
    truth = known_truth(folder, frozen, done.selection, training, rows, name, setting.position(arm), stated.seeds)
    predicts = _predicts(ranking) or stated.predicts
    checks = [
        _declared(ranking, stated.predicts),
        _randomized(setting, training, holdout, rows, done),
        _on_known_truth(truth, len(rows) if len(rows) < len(holdout) else None),
        _minimum_size(setting, readout),
    ]
    passed = all(check.passed for check in checks)
    status = stated.status if passed else "sandbox"
    return Card(
        ranking=name,
        arm=arm,
        method=ranking.method,
        learner=ranking.learner,
        predicts=predicts,
        status=status,
        labels=["unvalidated", "experimental"] if status == "sandbox" else ["unvalidated"],
        trust="low" if status == "sandbox" else "medium",
        approver=stated.approver,
        checks=checks,
        known_truth=truth,
        evidence=[readout.top, broad.per_unit, readout.qini.coefficient, *(line.uplift for line in readout.lines)],
        assumptions=[*stated.assumptions, *_assumed(ranking, readout)],
    )


def _assumed(ranking: Ranking, readout: RankingReadout) -> Iterator[str]:
    if ranking.column:
        yield "The scores were made elsewhere, without the holdout's outcomes."
    if readout.lines:
        yield "The lines share the holdout's resamples, and each interval holds for its own line alone."


def _predicts(ranking: Ranking) -> Predicts | None:
    return "uplift" if ranking.predicts_uplift else "propensity" if ranking.learned else None


def _declared(ranking: Ranking, declared: Predicts | None) -> AudienceCheck:
    actual = _predicts(ranking)
    if actual is None:
        found = f"the plan says that its scores predict {declared}" if declared else "the card has no `predicts`"
        return AudienceCheck(name="declared", passed=bool(declared), found=found)
    passed = declared in (None, actual)
    found = f"a {ranking.method} ranking predicts {actual}" + ("" if passed else f", and not {declared}")
    return AudienceCheck(name="declared", passed=passed, found=found)


def _randomized(setting: Setting, training: Rows, holdout: Holdout, rows: Rows, done: Sections) -> AudienceCheck:
    plan, faults = setting.plan, []
    if plan.design.allocation == "unknown":
        faults.append("the plan does not know the chances of assignment")
    elif _fit_to_chances(setting, holdout) < plan.gates.sample_ratio_p:
        faults.append("the holdout's arms do not fit the planned allocation")
    if np.isin(rows.key, training.key).any():
        faults.append("some units are both in the holdout and among the training rows")
    gates = done.gates
    if gates and (any(it.flagged for it in gates.joint_balance or []) or any(it.flagged for it in done.flow)):
        faults.append("a gate flagged the arms as unbalanced, or as losing units unequally")
    sound = f"its {len(holdout):,} {plan.display.units} fit the planned allocation, and no model was fitted on them"
    return AudienceCheck(name="randomized-holdout", passed=not faults, found="; ".join(faults) or sound)


def _fit_to_chances(setting: Setting, holdout: Holdout) -> float:
    """The p-value of Pearson's test on what was assigned: units, or clusters."""
    observed, expected = holdout.assigned(clusters=bool(setting.plan.design.cluster))
    return float(chdtrc(len(expected) - 1, np.sum((observed - expected) ** 2 / expected)))


def _on_known_truth(truth: KnownTruth | None, sampled: int | None) -> AudienceCheck:
    if truth is None:
        found = "it was not tried: there is no truth, and no learner with a feature to plant effects on"
    else:
        found = (
            f"its interval covered the truth in {truth.covered} of {truth.seeds} {truth.world} worlds "
            f"({truth.fewest_covered} needed), and its top had {truth.recovered:.0%} of a perfect ranking's gain "
            f"({truth.least_recovered:.0%} needed)"
        )
        if sampled and truth.world == "simulated":
            found += f", on a seeded sample of {sampled:,} of the holdout"
    return AudienceCheck(name="known-truth", passed=bool(truth and truth.passed), found=found)


def _minimum_size(setting: Setting, readout: RankingReadout) -> AudienceCheck:
    floor, units = setting.targeting.floor, setting.plan.display.units
    smallest = min([readout.units, *(line.units or 0 for line in readout.lines if line.units != 0)])
    passed = smallest >= floor
    found = f"the smallest has {smallest:,} {units}" if passed else f"one has fewer than {floor:,} {units}"
    return AudienceCheck(name="minimum-size", passed=passed, found=found)
