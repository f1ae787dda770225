"""Each hypothesis's estimate, and the checks that stand beside it. No result is unwelcome: only a fault is."""

from collections.abc import Callable, Iterator
from functools import partial
from math import isclose
from typing import TYPE_CHECKING

from readout.commitments import calibration
from readout.commitments.commitment import KEPT, Commitment, Finding, broken_if, flagged_if, percent, recomputes
from readout.plan.schema import Plan
from readout.record.export import LEAST_P
from readout.results.effects import Effect, Effects
from readout.results.estimates import Estimate, NotEstimable
from readout.workflow.runner import Runner

if TYPE_CHECKING:
    from readout.analysis.crosscheck.comparison import Comparison, Crosscheck

CORRECTIONS = {"holm": "Holm", "benjamini-hochberg": "Benjamini-Hochberg"}


def _of_hypothesis(plan: Plan, name: str) -> Iterator[tuple[str, str, str, Callable[[Runner, str], Finding]]]:
    """Each commitment's kind, section, sentence and check."""
    it = plan.hypotheses[name]
    arms = f"{it.treatment} vs {it.versus}"
    if it.contrast:
        arms = " ".join(f"{weight:+g} {arm}" for arm, weight in it.weights.items())
    words = [
        it.interaction and f"by {it.interaction}",
        it.where and f"where {it.subgroup}",
        it.relative and "as a lift",
    ]
    subject = f"{name} {it.metric}, {' '.join([arms, *(word for word in words if isinstance(word, str))])},"
    yield "second", "effects", f"{subject} agrees with a second computation", _second
    yield (
        "calibrated",
        "effects",
        f"{name}'s interval holds its level on re-randomized outcomes",
        calibration.of_hypothesis,
    )
    if it.bootstrap:
        low, high = plan.bootstrap.width_ratio
        subject = f"{name}'s bootstrap of {plan.bootstrap.resamples:,} resamples"
        yield "bootstrap", "effects", f"{subject} agrees in sign, at {low:g} to {high:g} times the width", _bootstrap
    if plan.design.block:
        yield (
            "blocks",
            "effects",
            f"every {plan.design.block} holds {'all' if len(it.arms) > 2 else 'both'} arms of {name}",
            _blocks,
        )
    if it.cuped:
        yield "cuped", "adjustment", f"{name} keeps its sign under CUPED on {it.cuped}", _cuped
    if plan.metrics[it.metric].capped:
        yield "cap", "adjustment", f"{name} tells the same story without its cap", _cap
    if it.received:
        sentence = f"{name}'s assignment moves {it.received} enough for a complier effect"
        yield "first-stage", "adjustment", sentence, _first_stage


def commitments(runner: Runner) -> Iterator[Commitment]:
    plan = runner.plan
    for name in plan.hypotheses:
        for kind, section, sentence, check in _of_hypothesis(plan, name):
            yield Commitment(f"{kind}:{name}", section, sentence, partial(check, runner, name))
    for family, rule in plan.families.items():
        if len(members := plan.family(family)) > 1 and not plan.looks:
            named = " and ".join(members) if len(members) == 2 else f"{len(members)} hypotheses"
            correction = f"{CORRECTIONS[rule.correction]} at {percent(plan.alpha)}"
            sentence = f"the {family} family, {named}, is corrected by {correction}"
            yield Commitment(f"family:{family}", "effects", sentence, partial(_family, runner, family))
    if runner.record:
        yield recomputes(runner, "calibration", "effects", "the calibration comes out")
        yield recomputes(runner, "effects", "effects", "the effects come out")


def _effect(runner: Runner, name: str) -> Effect:
    effects: Effects = runner.result("effects")
    return effects[name]


def second_computation(runner: Runner) -> "Crosscheck":
    if runner.absent_data:
        raise runner.absent_data
    return runner.computation.second


def agreement(comparisons: "list[Comparison]") -> Finding:
    faults = [
        f"{it.id}.{it.field} is {it.first:.10g}, and {it.second:.10g} by the second"
        for it in comparisons
        if not it.agrees
    ]
    return broken_if(
        faults, "\n".join([*faults, "Run `readout verify`, which loads no conftest.py, and report it if this stays."])
    )


def _second(runner: Runner, name: str) -> Finding:
    effect = _effect(runner, name)
    absent = (
        Finding("flagged", f"{name} cannot be estimated: {effect.main.reason}")
        if isinstance(effect.main, NotEstimable)
        else None
    )
    if absent and not isinstance(effect.hazard_ratio or effect.absolute, Estimate):
        return absent
    second = second_computation(runner)
    comparisons = second.of_hypothesis(name, runner.result("effects"), runner.sections.calibration)
    if (finding := agreement(comparisons)) != KEPT:
        return finding
    if absent:
        return absent
    sample = f"on a seeded sample of {second.rows:,} rows" if second.subsampled else None
    if not any(it.id == name for it in comparisons):
        why = f"{sample} it cannot be estimated" if sample else "two of its covariates are all but the same"
        return Finding("flagged", f"there was nothing to compare: {why}")
    return Finding("kept", sample)


def _bootstrap(runner: Runner, name: str) -> Finding:
    if not (found := _effect(runner, name).agreement):
        return Finding("flagged", "one of the two intervals cannot be had")
    sign = "agree" if found.same_sign else "disagree"
    return flagged_if(not found.holds, f"the intervals {sign} in sign, and the width ratio is {found.width_ratio:.2f}")


def _cuped(runner: Runner, name: str) -> Finding:
    effect = _effect(runner, name)
    # Where CUPED decides, an unadjusted estimate whose interval holds zero has the other sign by chance.
    noise = runner.plan.hypotheses[name].cuped_decides and not getattr(effect.unadjusted, "sign", 0)
    return flagged_if(
        effect.cuped_fit and not (effect.cuped_fit.same_sign or noise),
        "the adjusted and unadjusted estimates have opposite signs",
    )


def _cap(runner: Runner, name: str) -> Finding:
    effect = _effect(runner, name)
    capped, uncapped = (
        it.sign if isinstance(it, Estimate) else None for it in (effect.unadjusted or effect.main, effect.uncapped)
    )
    return flagged_if(capped != uncapped, "the capped and uncapped intervals fall differently about zero")


def _first_stage(runner: Runner, name: str) -> Finding:
    cace = _effect(runner, name).cace
    return Finding("flagged", cace.reason) if isinstance(cace, NotEstimable) else KEPT


def _blocks(runner: Runner, name: str) -> Finding:
    count = _effect(runner, name).blocks_left_out
    return flagged_if(count, f"{count or 0:,} left out of the estimate, for lack of an arm")


def _family(runner: Runner, family: str) -> Finding:
    members = [_effect(runner, name).main for name in runner.plan.family(family)]
    tests = [(it.id, getattr(it, "p_value", None), getattr(it, "p_adjusted", None)) for it in members]
    return corrected(tests, runner.plan.families[family].correction)


def corrected(tests: list[tuple[str, float | None, float | None]], correction: str) -> Finding:
    """Each test is its name, its p-value and its adjusted one. An undefined p-value counts as 1."""
    expected = adjusted_p_values([1.0 if p is None else p for _, p, _ in tests], correction)
    faults = [
        f"{name}'s adjusted p-value is {found}, and {expected[p]:.10g} by the second computation"
        for name, p, found in tests
        if p is not None and not (found is not None and isclose(found, expected[p], rel_tol=1e-8, abs_tol=LEAST_P))
    ]
    return broken_if(faults, "\n".join(faults))


def adjusted_p_values(family: list[float], correction: str) -> dict[float, float]:
    """By p-value, from the definitions of Holm (1979) and Benjamini and Hochberg (1995).

    It shares no code with stats/multiplicity.py, which it checks.
    """
    ascending, size, found = sorted(family), len(family), {}
    if correction == "holm":
        largest = 0.0
        for smaller, p in enumerate(ascending):
            largest = max(largest, (size - smaller) * p)
            found[p] = min(largest, 1.0)
    else:
        least = 1.0
        for rank in range(size, 0, -1):
            p = ascending[rank - 1]
            found[p] = least = min(least, size * p / rank)
    return found
