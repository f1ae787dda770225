"""The metrics that a draft can offer, and which way is better for each."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from readout.drafting.names import PURCHASES, Better, has_word, likely_better
from readout.drafting.questions import Ask, Flags, one_of
from readout.errors import ReadoutError, nearest

if TYPE_CHECKING:
    from readout.drafting.logs import EventTable, Logs
    from readout.drafting.survey import Survey


@dataclass(frozen=True)
class EventColumn:
    table: str
    take: str
    of: str | None = None
    pre_period: bool = False
    filled: str | None = None
    """Only events with a value in this column count."""


@dataclass(frozen=True)
class Metric:
    name: str
    kind: str
    column: str
    """Of a ratio, the numerator."""
    denominator: str | None = None
    cuped: str | None = None
    made: dict[str, EventColumn] = field(default_factory=dict)
    """The columns that it needs from events."""
    alias: str | None = None
    """The events' column by which a user may name it."""
    money: bool = False
    empty: int = 0
    usual: bool = True
    """Whether it is drafted unasked."""
    better: Better = "higher"
    assumed: bool = True
    """Whether no one said which way is better."""

    def called(self, name: str) -> bool:
        return name.casefold() in (self.name.casefold(), (self.alias or self.name).casefold())


def from_logs(logs: "Logs") -> list[Metric]:
    """Those of the table of purchases come first."""
    wanted = [it for it in logs.tables if likely_better(it.name) == "higher"]
    main = max(wanted, key=lambda it: (has_word(it.name, PURCHASES), bool(it.amount)), default=None)
    tables = sorted(logs.tables, key=lambda it: it is not main)
    return [metric for table in tables for metric in _of_table(table, main=table is main)]


def _of_table(table: "EventTable", *, main: bool) -> Iterator[Metric]:
    name, survey = table.name, table.survey
    each = name[:-1] if name.endswith("s") and not name.endswith(("ies", "hes", "ss")) else "event"
    better = likely_better(name)

    def per_unit(metric: str, kind: str, column: str, rule: EventColumn, before: str) -> Metric:
        made = {column: rule}
        if table.days_before:
            made[before] = EventColumn(name, "sum" if rule.of else "count", rule.of, pre_period=True)
        return Metric(metric, kind, column, cuped=before if table.days_before else None, made=made, better=better)

    count, occurred = EventColumn(name, "count"), f"any_{name}"
    if amount := table.amount:
        total, rule = "revenue" if main else f"{name}_{amount}", EventColumn(name, "sum", amount)
        revenue = per_unit(total, "mean", total, rule, f"{total}_before")
        yield replace(revenue, alias=amount, money=True, empty=survey.columns[amount].empty)
    yield per_unit(
        "conversion" if main else occurred, "proportion", occurred, EventColumn(name, "any"), f"{name}_before"
    )
    if amount:
        made = {total: rule, name: count}
        yield Metric(f"{total}_per_{each}", "ratio", total, name, made=made, money=True, usual=main, better=better)
    yield replace(per_unit(name, "mean", name, count, f"{name}_before"), usual=False)
    # Any other number, such as a delivery's minutes, is averaged over the events that have one.
    for measure in survey.measures([table.unit, table.time, amount]):
        label = measure if main else f"{name}_{measure}"
        filled = measure if survey.columns[measure].empty else None
        total, events = f"total_{label}", f"{name}_with_{measure}" if filled else name
        made = {total: EventColumn(name, "sum", measure, filled=filled), events: replace(count, filled=filled)}
        yield Metric(
            label, "ratio", total, events, made=made, alias=measure, usual=False, better=likely_better(measure)
        )


def of_column(name: str, survey: "Survey | None" = None) -> Metric:
    profile = survey.columns[name] if survey else None
    kind = "proportion" if profile and profile.binary else "mean"
    return Metric(name, kind, name, empty=profile.empty if profile else 0, better=likely_better(name))


def named(name: str, offered: list[Metric], units: "Survey") -> Metric:
    if found := next((it for it in offered if it.called(name)), None):
        return found
    if offered and not units.find(name):
        remedy = nearest(name, [*(it.name for it in offered), *units.columns])
        raise ReadoutError.at("--metric", expected="a metric or a column", found=f'"{name}"', remedy=remedy)
    return of_column(units.named(name), units)


def directed(metrics: list[Metric], flags: Flags, ask: Ask | None) -> list[Metric]:
    """Each once, with the direction from a flag, or from an answer, or else as its name suggests."""
    by_name = {it.name: it for it in metrics}
    flagged: dict[Better, list[str]] = {"lower": flags.lower, "higher": flags.higher}
    for better, names in flagged.items():
        flag = f"--{better}-is-better"
        for name in names:
            if not (metric := next((it for it in by_name.values() if it.called(name)), None)):
                remedy = f"{nearest(name, by_name)} To add a metric, use --metric."
                raise ReadoutError.at(flag, expected="one of the draft's metrics", found=f'"{name}"', remedy=remedy)
            if not metric.assumed and metric.better != better:
                raise ReadoutError.at(flag, expected=f'one direction for "{name}"', found="both", remedy="Drop one.")
            by_name[metric.name] = replace(metric, better=better, assumed=False)
    for name, metric in by_name.items():
        if ask and metric.assumed:
            said = one_of(ask, f'Which is better for "{name}"', ["higher", "lower"], metric.better)
            by_name[name] = replace(metric, better="lower" if said == "lower" else "higher", assumed=False)
    return list(by_name.values())
