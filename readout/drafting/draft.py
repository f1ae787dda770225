"""The text of a first plan.toml."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from readout.drafting.choices import Choices
from readout.drafting.metrics import EventColumn, Metric
from readout.drafting.names import stem_of
from readout.plan.spellings import toml_key, toml_text

if TYPE_CHECKING:
    from readout.drafting.logs import EventTable, Logs

MOST_SUGGESTED = 6


def _list(values: list[str]) -> str:
    return f"[{', '.join(map(toml_text, values))}]"


def plan_text(choices: Choices, paths: Mapping[Path, str], sheet: str | None, title: str | None, seed: int) -> str:
    """`paths` has each file as the plan spells it. `sheet` is of the first."""
    sources = {file: [f"path = {toml_text(path)}"] for file, path in paths.items()}
    first = next(iter(paths))
    if sheet:
        sources[first].append(f"sheet = {toml_text(sheet)}")
    file, logs = choices.survey.file if choices.survey else first, choices.logs
    head = [
        "# A draft. Check every line, read it back with `readout plan`, and then run `readout lock`.",
        "format = 1",
        f"title = {toml_text(title or _title(paths[file]))}",
        f"seed = {seed}",
    ]
    tables = [head, ["[data]", *sources[file], *_data(choices)]]
    if logs:
        tables += _logs(choices, logs, sources)
    tables += [[*_design(choices)], [*_gates(choices)]]
    tables += [[*_metric(choices, metric)] for metric in choices.metrics]
    for number, (metric, treatment) in enumerate(product(choices.metrics, choices.treatments), 1):
        tables.append([f"[hypotheses.H{number}]", *_hypothesis(choices, metric, treatment)])
    tables.append([*_decision(choices)])
    if logs:
        tables += _suggestions(choices, logs)
    return "\n\n".join("\n".join(table) for table in tables) + "\n"


def _title(path: str) -> str:
    return re.sub(r"[_\s-]+", " ", stem_of(PurePosixPath(path))).strip().capitalize() or "Experiment"


def _data(choices: Choices) -> Iterator[str]:
    yield (
        f"unit = {toml_text(choices.unit)}" if choices.unit else '# unit = "id"  # lets the gates catch repeated units'
    )
    if not (logs := choices.logs):
        return
    if logs.assigned_at:
        yield f"assigned_at = {toml_text(logs.assigned_at)}"
    if logs.timezone:
        yield f"timezone = {toml_text(logs.timezone)}  # of the times that have no offset"
    elif logs.needs_zone:
        yield '# timezone = "Area/City"  # of the times that have no offset; a run halts until it is set'


def _logs(choices: Choices, logs: "Logs", sources: Mapping[Path, list[str]]) -> Iterator[list[str]]:
    if logs.repeats:
        other = '# by intention to treat; "drop-crossovers" also removes units seen in two arms'
        yield ["[[exclusions]]", 'name = "repeat exposures"', f'repeats = "keep-first"  {other}']
    for table in choices.tables:
        yield [f"[events.{toml_key(table.name)}]", *sources[table.survey.file], *_events(logs, table)]
        yield [*_event_columns(choices, logs, table)]


def _events(logs: "Logs", table: "EventTable") -> Iterator[str]:
    yield f"unit = {toml_text(table.unit)}"
    if table.time:
        yield f"time = {toml_text(table.time)}"
    if table.needs_same_day and logs.same_day:
        yield f"same_day = {toml_text(logs.same_day)}  # when an event on the day of assignment came"
    elif table.needs_same_day:
        yield '# same_day = "after"  # or "before": when an event on the day of assignment came'


def _event_columns(choices: Choices, logs: "Logs", table: "EventTable") -> Iterator[str]:
    def keys(rule: EventColumn) -> Iterator[str]:
        yield f'take = "{rule.take}"'
        if rule.of:
            yield f"of = {toml_text(rule.of)}"
        if logs.windowed(table):
            yield f"days = [-{table.days_before}, 0]" if rule.pre_period else f"days = {logs.days}"
        if rule.filled:
            yield f"where = {{ column = {toml_text(rule.filled)}, missing = false }}"

    yield f"[events.{toml_key(table.name)}.columns]"
    for name, rule in sorted(choices.made_from(table).items(), key=lambda it: it[1].pre_period):
        yield f"{toml_key(name)} = {{ {', '.join(keys(rule))} }}"
    if table.kinds:
        kinds = _list(table.survey.columns[table.kinds].levels[:MOST_SUGGESTED])
        where = f"where = {{ column = {toml_text(table.kinds)}, one_of = {kinds} }}"
        yield f"# To count only some kinds, add to each column, with those kinds: {where}"


def _design(choices: Choices) -> Iterator[str]:
    yield from ("[design]", f"arm = {toml_text(choices.arm)}", f"control = {toml_text(choices.control)}")
    for name in choices.clusters:
        question = "each value lies within one arm: was it assigned whole? Then keep this line"
        yield f"# cluster = {toml_text(name)}  # {question}"
    weights = choices.weights or dict.fromkeys(choices.arms, 1.0)
    allocation = "allocation = { " + ", ".join(f"{toml_key(arm)} = {it:.15g}" for arm, it in weights.items()) + " }"
    if choices.weights:
        yield f"{allocation}  # as planned, not as counted"
        return
    yield "# The sample ratio is unchecked until the planned weights, not the counts, replace the next two lines."
    yield from ('allocation = "unknown"', f"arms = {_list(choices.arms)}", f"# {allocation}")


def _gates(choices: Choices) -> Iterator[str]:
    yield from ("[gates]", "sample_ratio_p = 0.001  # halt if the arms' sizes fit the allocation worse than this")
    if not choices.survey:
        yield "# min_units = 10000  # the planned sample: nothing is recorded before it is reached"
        return
    yield f"# rows = {choices.survey.rows}  # if this export is final"
    fixed = list(dict.fromkeys([*(it.cuped for it in choices.metrics if it.cuped), *choices.covariates]))
    # Left as a comment, because only their names say that they are no outcomes.
    yield "# Only columns fixed before assignment: listing an outcome under `balance` unblinds it."
    yield f"# balance = {_list(fixed[:MOST_SUGGESTED])}"


def _metric(choices: Choices, metric: Metric) -> Iterator[str]:
    yield f"[metrics.{toml_key(metric.name)}]"
    yield f'kind = "{metric.kind}"' if choices.survey else 'kind = "mean"  # or "proportion", for a column of 0 and 1'
    if metric.denominator:
        yield from (f"numerator = {toml_text(metric.column)}", f"denominator = {toml_text(metric.denominator)}")
    else:
        yield f"column = {toml_text(metric.column)}"
    if metric.money:
        yield "money = true"
    yield f'better = "{metric.better}"'
    if metric.empty and metric.made:
        yield f'# missing = "zero"  # {metric.empty:,} events have no amount, and one in a window halts the study'
    elif metric.empty:
        yield f'# missing = "drop"  # or "zero": {metric.empty:,} empty cells halt the study until you choose'


def _hypothesis(choices: Choices, metric: Metric, treatment: str) -> Iterator[str]:
    yield from (f"metric = {toml_text(metric.name)}", f"treatment = {toml_text(treatment)}")
    if metric.cuped:
        yield f"cuped = {toml_text(metric.cuped)}"
    if metric is not choices.metrics[0]:
        yield 'family = "secondary"'


def _decision(choices: Choices) -> Iterator[str]:
    metric = f"metric = {toml_text(choices.metrics[0].name)}"
    yield from ("[decision]", f"{metric}  # a guess: check it" if choices.guessed else metric)
    yield "# cost = 0.10  # of treating one unit; without it the decision is to ship or not"


def _suggestions(choices: Choices, logs: "Logs") -> Iterator[list[str]]:
    """Tables that hold once their lines lose the leading "# "."""
    assert choices.survey
    columns = choices.survey.columns
    if logs.assigned:
        yield [
            "# [looks]  # for a live test: a look takes the units whose windows have ended",
            f"# units = {columns[logs.unit].distinct}  # the planned sample; this many have enrolled",
            "# at = [0.5, 1]  # the shares of it at which to look",
            f"# ends = {logs.assigned.last.date()}  # the planned last day of enrolment; this is the last so far",
        ]
    if guarded := next((it for it in choices.metrics[1:] if it.kind == "proportion"), None):
        yield [
            "# [hypotheses.guardrail]",
            f"# metric = {toml_text(guarded.name)}",
            f"# treatment = {toml_text(choices.treatments[0])}",
            "# harm_margin = 0.01  # the largest harm that is safe: one percentage point",
        ]
    if traits := [name for name in choices.covariates if columns[name].levels[1:] and not columns[name].numeric]:
        yield [
            "# [segments]",
            f"# metric = {toml_text(choices.metrics[0].name)}",
            f"# dimensions = {_list(traits[:MOST_SUGGESTED])}",
        ]
