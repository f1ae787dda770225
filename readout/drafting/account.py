"""What `readout init` says of its draft: each guess, and how to change it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from readout.drafting.choices import EVENTS, Choices
from readout.drafting.names import named_like_control, named_like_outcome, spelled_alike
from readout.errors import listed

if TYPE_CHECKING:
    from readout.drafting.logs import EventTable, Logs


def account(chosen: Choices) -> Iterator[str]:
    yield f'Arms in "{chosen.arm}": {listed(chosen.arms)}. The control is "{chosen.control}".'
    if (alike := named_like_control(chosen.arms)) and chosen.control not in alike:
        yield f'Warning: {listed(alike)} is named like a control, and "{chosen.control}" is not. Check --control.'
    if alike := spelled_alike(chosen.arms):
        yield f"Warning: {listed(alike)} are spelled almost alike. If they are one arm, mend the file and draft again."
    yield from _metrics(chosen)
    for name in chosen.clusters:
        yield f'Each "{name}" lies within one arm. Was it assigned whole? If so, keep `cluster` in the draft.'
    yield f'Units are identified by "{chosen.unit}".' if chosen.unit else "Each row is a unit: no id is named."
    if chosen.logs:
        yield from _logs(chosen, chosen.logs)
    if not chosen.weights:
        yield "The allocation is unknown, so the sample ratio is unchecked. Put the planned weights in the draft."


def _metrics(chosen: Choices) -> Iterator[str]:
    deciding = chosen.metrics[0].name
    yield f'Metrics: {listed(it.name for it in chosen.metrics)}. "{deciding}" decides.'
    if chosen.guessed:
        yield "That is a guess. Check it, or name the outcome with --metric."
        if not (chosen.logs or named_like_outcome(deciding)):
            yield f"No column is named like an outcome. {EVENTS}"
    for better, other in (("higher", "lower"), ("lower", "higher")):
        if names := [it.name for it in chosen.metrics if it.assumed and it.better == better]:
            remedy = f"If not, use --{other}-is-better, or change `better`."
            yield f"{better.capitalize()} is taken to be better for {listed(names, len(names))}. {remedy}"


def _logs(chosen: Choices, logs: "Logs") -> Iterator[str]:
    if logs.repeats:
        yield "Ids repeat, so each unit keeps its first row, and the arm in it."
    if logs.assigned_at:
        yield f'Units are assigned at "{logs.assigned_at}". If not, use --assigned-at.'
    for table in logs.tables:
        if table in chosen.tables:
            yield from _table(chosen, logs, table)
        else:
            yield f"No metric uses {table.survey.file.name}, so the draft leaves it out."
    for fault in logs.faults:
        yield "Some times could not be read, and a run halts on them:"
        yield from (f"  {line}" for line in fault.splitlines())
    if logs.needs_zone and not logs.timezone:
        yield "Only some times have an offset. A run halts until you set `timezone` in the draft, or use --timezone."
    if chosen.tables and logs.windows_open:
        yield f"The events end before the last units' {logs.days} days do, so a run halts until a later export."
        yield "Or uncomment [looks] in the draft, for an interim look at the units whose windows have ended."


def _table(chosen: Choices, logs: "Logs", table: "EventTable") -> Iterator[str]:
    file, rules = table.survey.file.name, chosen.made_from(table).values()
    amount = f', with money in "{table.amount}"' if table.amount else ""
    yield f'{file} holds events of "{table.unit}"{amount}.'
    if not logs.windowed(table):
        lacking = file if logs.assigned_at else "the units' file"
        yield f"  Warning: no times were found in {lacking}, so every event counts, even one from before assignment."
        return
    yield f'  Those with "{table.time}" in the {logs.days} days from assignment count. Choose the days with --days.'
    if any(it.pre_period for it in rules):
        yield f"  The {table.days_before} days before assignment adjust the estimates (CUPED)."
    elif table.times and logs.assigned and not table.days_before:
        yield "  Too few precede the test to adjust the estimates (CUPED). For that, export from 28 days before it."
    if table.kinds:
        yield f'  They count whatever their "{table.kinds}". The draft shows how to take only some.'
    if table.needs_same_day and not logs.same_day:
        yield "  They have dates and no times. One on the day of its unit's assignment halts a run,"
        yield "  until you set `same_day` in the draft, or use --same-day."
    if any(it.empty and table.name in (rule.table for rule in it.made.values()) for it in chosen.metrics):
        yield f'  Some have no "{table.amount}". One in a window halts a run, until you set `missing` in the draft.'
