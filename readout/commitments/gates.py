"""The gates: what must hold of the data before any outcome is read by arm."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import NoReturn

from readout.commitments.commitment import KEPT, Commitment, Finding, flagged_if, percent, recomputes
from readout.errors import ChangedError, HaltError, NotYetDueError, listed
from readout.plan import roles
from readout.plan.columns import ZERO_WITHOUT_EVENTS, Condition, spelled
from readout.plan.mistakes.data import which_operand
from readout.plan.schema import Plan
from readout.record.export import LEAST_P
from readout.results.gates import Check, Gates, Removal
from readout.results.sections import Sections
from readout.workflow.blinding import while_blind
from readout.workflow.runner import Runner

FIX = "Mend the export, or change the plan (once it is locked, with `readout amend --why TEXT`)."
REMEDIES = {
    "rows": "Wait for the sample to finish, or check the export.",
    "size": "Wait for the sample to grow.",
    "windows": "Wait for the windows to end, or say in `complete_through` how far the events reach. "
    "A plan with [looks] takes just the units whose windows have ended.",
    "arms": "Spell the arms under [design] as the data does, or add an [[exclusions]] rule for the other rows.",
    "unique": 'Mend the export, or add an [[exclusions]] rule with repeats = "keep-first".',
    "one-arm": "Find the fault in assignment or logging. To go on regardless, raise `max_crossover` under [gates], "
    'and add an [[exclusions]] rule with repeats = "drop-crossovers" or "keep-first".',
    "complete": 'Fill them in, exclude those rows, or give the metric missing = "drop" or "zero".',
    "sample-ratio": "Find the fault in assignment or logging. No effect can be trusted until then.",
}


def commitments(runner: Runner) -> Iterator[Commitment]:
    plan = runner.plan
    yield Commitment("readable", "gates", "the data can be read as the plan describes it", partial(_readable, runner))
    for key, sentence in _halting(plan):
        yield Commitment(key, "gates", sentence, partial(_gate, runner, key))
    tests = [it for found in _conditions(plan).values() for it in found]
    if any(isinstance(value, str) for it in tests for value in it.named_values):
        sentence = "each text value that a condition names occurs in the data"
        yield Commitment("conditions", "gates", sentence, partial(_values_occur, runner))
    if sums := sorted(roles.strict_sums(plan)):
        sentence = f"each event that counts towards {', '.join(sums) if len(sums) <= 4 else 'a sum'} has an amount"
        yield Commitment("amounts", "gates", sentence, partial(_amounts, runner))
    if any(it.missing == "drop" and set(it.needed) <= roles.event_rules(plan).keys() for it in plan.metrics.values()):
        sentence = "a metric that drops units without a value takes a column that can be empty"
        yield Commitment("droppable", "gates", sentence, partial(_droppable, plan))
    if assumed := [which_operand(plan, column) for _, column in roles.assumed_baselines(plan)]:
        sentence = "the plan says which operand of a derived outcome is its baseline"
        yield Commitment("operands", "gates", sentence, lambda: Finding("flagged", f"readout {assumed[0]}"))
    if plan.design.shares() is None:
        unchecked = Finding("flagged", "the allocation is unknown, so the sample ratio is unchecked")
        yield Commitment(
            "allocation", "gates", "the plan states the allocation that arm sizes must fit", lambda: unchecked
        )
    if plan.exclusions or any(metric.missing == "drop" for metric in plan.metrics.values()):
        sentence = (
            f"exclusions and missing outcomes fall on the arms alike, flagged below p = {plan.gates.attrition_p:g}"
        )
        yield Commitment(
            "attrition", "effects" if _loses_outcomes(plan) else "gates", sentence, partial(_attrition, runner)
        )
    for name in (name for name, metric in plan.metrics.items() if metric.missing == "zero"):
        sentence = (
            f"empty cells of {name} count as zero, flagged if they differ by arm below p = {plan.gates.attrition_p:g}"
        )
        yield Commitment(f"zeros:{name}", "effects", sentence, partial(_zeros, runner, name))
    if plan.gates.balance:
        count, most = len(plan.gates.balance), plan.gates.max_smd
        subject = f"{count} covariates are" if count > 1 else f"{plan.gates.balance[0]} is"
        sentence = f"{subject} balanced against {plan.design.control}, flagged beyond an SMD of {most:g}"
        sentence += f" that is also beyond chance at p = {plan.gates.smd_p:g}" if plan.gates.smd_p else ""
        yield Commitment("balance", "gates", sentence, partial(_balance, runner))
    if runner.record:
        yield recomputes(runner, "data", "gates", "the values of every column are")
        yield recomputes(runner, "gates", "gates", "the gates come out")


def _halting(plan: Plan) -> Iterator[tuple[str, str]]:
    gates, design, units = plan.gates, plan.design, plan.display.units
    if gates.rows:
        yield "rows", f"the data has exactly {gates.rows:,} rows"
    if plan.looks:
        by_date = f" or the end of enrolment on {plan.looks.ends}" if plan.looks.ends else ""
        yield "size", f"the sample has reached its next look, on the way to {plan.looks.units:,} {units}{by_date}"
    elif gates.min_units:
        yield "size", f"the sample has at least {gates.min_units:,} {units}"
    if (days := plan.follow_up) and plan.looks:
        yield "windows", f"a look takes the {units} whose {days:g}-day window has ended"
    elif days:
        yield "windows", f"every {plan.display.unit}'s {days:g}-day window has ended"
    yield "arms", f"{design.arm} holds just the planned arms: {listed(design.arms)}"
    if plan.data.unit:
        yield "unique", f"no {plan.data.unit} has more than one row"
        halting = f" before any exclusion, halting above {percent(gates.max_crossover)} of them"
        yield "one-arm", f"no {plan.data.unit} is in two arms" + halting * bool(plan.exclusions)
    if design.cluster:
        yield "whole-clusters", f"each {design.cluster} was assigned whole"
    required = roles.required(plan)
    named = ", ".join(required) if len(required) <= 4 else f"the {len(required)} required columns"
    yield "complete", f"no cell is empty in {named}"
    yield from ((f"binary:{name}", f"{name} is 0 or 1") for name in roles.binary(plan))
    for name, metric in plan.metrics.items():
        if metric.definition.censored:
            yield f"times:{name}", f"{metric.time} is never negative, nor empty where {metric.event} is 1"
    for name, column in plan.columns.items():
        limits = [
            f"{words} {spelled(end)}"
            for words, end in (("at least", column.min), ("at most", column.max))
            if end is not None
        ]
        if limits:
            yield f"range:{name}", f"{name} is {' and '.join(limits)}"
        if column.levels:
            yield f"levels:{name}", f"{name} holds only its documented levels: {listed(column.levels, 4)}"
    yield from ((f"implication:{at}", str(implication)) for at, implication in enumerate(gates.implications, 1))
    if shares := design.shares():
        fractions = [str(Fraction(share).limit_denominator(1000)) for share in shares.values()]
        planned = f"{fractions[0]} each" if len(set(fractions)) == 1 else ", ".join(fractions)
        planned = "allocation" if design.block_allocation else planned
        subject = f"the arms' counts of {design.cluster}" if design.cluster else "arm sizes"
        where = f" in each {design.block}" if design.block else ""
        yield "sample-ratio", f"{subject} fit the planned {planned}{where}, halting below p = {gates.sample_ratio_p:g}"


def _readable(runner: Runner) -> Finding:
    """Any fault in reading the data or taking its gates is this commitment's, unless it is a change."""
    if runner.absent_data:
        raise runner.absent_data
    with suppress(ChangedError):
        runner.settle("data")
        runner.settle("gates")
    return KEPT


def _gates(runner: Runner) -> Gates:
    gates: Gates = runner.result("gates")
    return gates


def check_of(runner: Runner, key: str) -> Check:
    return next((check for check in _gates(runner).checks if check.key == key), None) or _unreached(runner)


def failure(runner: Runner, check: Check, remedy: str) -> Finding:
    public = check.public or check.found
    if check.waiting and runner.record and not runner.recording:
        raise NotYetDueError(f"so far: {public}")
    return Finding("broken", f"Found {check.found}.\n{remedy}", public=f"Found {public}.\n{remedy}")


def _gate(runner: Runner, key: str) -> Finding:
    if (check := check_of(runner, key)).faults:
        return failure(runner, check, remedy_for(runner.plan, check))
    if key == "one-arm" and (crossed := _gates(runner).crossovers):
        return Finding("flagged", f"Found {crossed.units:,} ids in more than one arm, of {crossed.among:,}.")
    if key == "size" and (so_far := _gates(runner).enrolment) and so_far.silent_days:
        found = f"Found no new unit in the {so_far.silent_days:,} days up to `ends`."
        return Finding("flagged", f"{found} Enrolment stopped early, or the export of [data] is older than the events.")
    return KEPT


def remedy_for(plan: Plan, check: Check) -> str:
    of_metrics = {column for metric in plan.metrics.values() for column in metric.columns}
    others = [*roles.design_columns(plan), *(it for it in roles.required(plan) if it not in of_metrics)]
    if check.key == "complete" and (empty := [it for it in others if f'empty in "{it}"' in (check.found or "")]):
        when = f'when = {{ column = "{empty[0]}", missing = true }}'
        return f"Fill in {listed(empty[:1])}, or add an [[exclusions]] rule with {when}."
    return FIX if check.key == "rows" and not check.waiting else REMEDIES.get(check.key.partition(":")[0], FIX)


def _unreached(runner: Runner) -> NoReturn:
    """For a test that needs sound rows, and did not get them."""
    runner.pass_gates()
    raise HaltError("an earlier gate is broken")


def _conditions(plan: Plan) -> dict[str, list[Condition]]:
    """By table. Derived columns are left out: a level of one may tell of an outcome by arm."""
    of_events = {f"events.{name}": roles.event_conditions(it) for name, it in plan.events.items()}
    return {"data": [it for it in roles.conditions(plan) if it.column not in plan.derived]} | of_events


def _values_occur(runner: Runner) -> Finding:
    _gates(runner)
    if runner.absent_data:
        raise runner.absent_data
    from readout.data.table import unmatched

    tables = runner.computation.tables.tables
    notes = [note for name, tests in _conditions(runner.plan).items() for note in unmatched(tables[name], tests)]
    if not notes:
        return KEPT
    public, advised = ("\n".join(dict.fromkeys(side)) for side in zip(*notes, strict=True))
    return Finding("flagged", advised, public=public)


def _amounts(runner: Runner) -> Finding:
    gates = _gates(runner)
    if gates.failed and not gates.events:
        return _unreached(runner)
    notes = [
        f"{it.unsummed:,} events of {it.table} have none, and add nothing." for it in gates.events or [] if it.unsummed
    ]
    return flagged_if(notes, " ".join([*notes, 'If an empty amount means zero, give the metric missing = "zero".']))


def _droppable(plan: Plan) -> Finding:
    zeros = {name for name, it in roles.event_rules(plan).items() if it.take in ZERO_WITHOUT_EVENTS}
    names = [name for name, it in plan.metrics.items() if it.missing == "drop" and set(it.needed) <= zeros]
    note = f'missing = "drop" can drop no unit from {listed(names)}: one with no events has a zero.'
    return flagged_if(names, f'{note} For a measurement, use take = "last", "first" or "mean".')


def _loses_outcomes(plan: Plan) -> bool:
    return (
        any(it.missing == "drop" for it in plan.metrics.values()) or roles.first_exclusion_by_outcome(plan) is not None
    )


def _attrition(runner: Runner) -> Finding:
    gates = _gates(runner)
    if gates.failed and not gates.flow:
        return _unreached(runner)
    steps = while_blind(runner.plan, gates).flow
    if _loses_outcomes(runner.plan):
        try:
            steps = Sections(gates=gates, effects=runner.result("effects")).flow
        except NotYetDueError:
            if not any(it.flagged for it in steps):
                raise
    rests = "" if runner.plan.first_defaults else ". Any decision on it rests on Lee's bounds."
    notes = [_in_words(step) + (rests if step.metric else "") for step in steps if step.flagged]
    return flagged_if(notes, "\n".join(notes))


def _in_words(step: Removal) -> str:
    counts = ", ".join(f'{count:,} in arm "{arm}"' for arm, count in step.by_arm.items())
    p = step.p_value or 0
    return f"{step.rule}: {counts} ({f'p < {LEAST_P:g}' if p < LEAST_P else f'p = {p:.2g}'})"


def _zeros(runner: Runner, metric: str) -> Finding:
    """How many units of an arm have a zero is an outcome, so this is due with the effects."""
    runner.result("effects")
    if runner.absent_data:
        raise runner.absent_data
    from readout.analysis.flow import empty_cells

    step = empty_cells(runner.computation.units, metric)
    if not (step and step.flagged):
        return KEPT
    return Finding("flagged", f"{_in_words(step)}. That is an effect if empty means none, and a bias if it means lost.")


def _balance(runner: Runner) -> Finding:
    gates = _gates(runner)
    if gates.balance is None:
        return _unreached(runner)
    notes = []
    for it in (it for it in gates.balance if it.flagged):
        size = "it separates the arms" if it.smd is None else f"SMD {it.smd:.3f}"
        notes.append(f"{it.column}{'' if it.level is None else f' = {it.level}'} in {it.treatment}: {size}")
    notes += [f"all together in {it.treatment}: p = {it.p_value:.2g}" for it in gates.joint_balance or [] if it.flagged]
    return flagged_if(notes, "\n".join(notes))
