"""A study's effects as a team compares them: each in words, with what it measures and whether it may be pooled."""

import json
from dataclasses import dataclass
from math import log1p
from statistics import NormalDist
from typing import Any

from readout.analysis import rules
from readout.plan import roles
from readout.plan.schema import Plan
from readout.record import export
from readout.report.formatting import Formatter
from readout.report.numbers import PERCENT, Format
from readout.report.phrases import Text, joined, say
from readout.results.effects import Effect
from readout.results.estimates import Estimate

NUMBERS = ("estimate", "lower", "upper", "level", "se", "p_value", "p_adjusted")


@dataclass(frozen=True)
class Measure:
    """Effects are comparable only if they have the same one."""

    metric: str
    relative: bool
    definition: str
    """All that makes the metric's values, as JSON."""
    description: str
    form: Format
    direction: int


@dataclass(frozen=True)
class Finding:
    """One hypothesis's main estimate."""

    measure: Measure
    what: Text
    """The arms, and any subgroup or interaction."""
    value: Text
    caveats: list[str]
    estimate: Estimate | None
    """None where it is withheld, or could not be made."""
    unpooled: str | None
    """Why it cannot stand for its study in a mean."""
    widened_by: float
    rows: tuple[str | None, ...]
    """Digests of the arms and the outcome, which two analyses of one experiment share."""
    fields: dict[str, Any]
    """As plain values, for a program."""

    @property
    def sentence(self) -> Text:
        return joined([say("{}, {}: {}", self.measure.metric, self.what, self.value), *self.caveats], "; ")

    @property
    def for_pooling(self) -> tuple[float, float]:
        """The effect and its standard error; for a lift, those of the ratio's logarithm."""
        it = self.estimate
        assert it
        if it.se and not self.measure.relative:
            return it.estimate, it.se * self.widened_by
        value, lower, upper = (log1p(x) if self.measure.relative else x for x in (it.estimate, it.lower, it.upper))
        return value, (upper - lower) / (2 * NormalDist().inv_cdf((1 + it.level) / 2))


def findings(fmt: Formatter) -> list[Finding]:
    """In the order that the plan gives them, which no result changes. None unless the study is complete."""
    plan, effects = fmt.plan, fmt.shown.effects
    if not effects:
        return []

    def rank(effect: Effect) -> tuple[bool, int, bool]:
        it = plan.hypotheses[effect.hypothesis]
        role = ("primary", "secondary", "guardrail").index(it.role)
        return effect.hypothesis not in plan.deciding.values(), role, it.metric != plan.decision.metric

    rows = {row["id"]: row for row in export.rows(plan, fmt.shown, fmt.run.contents.post_hoc)}
    return [_finding(fmt, it, rows[it.main.id]) for it in sorted(effects.hypotheses, key=rank)]


def _finding(fmt: Formatter, effect: Effect, row: dict[str, Any]) -> Finding:
    plan, main = fmt.plan, effect.main
    it, withheld = plan.hypotheses[effect.hypothesis], row["status"] == "withheld"
    estimate = main if isinstance(main, Estimate) and not withheld else None
    interim = bool(fmt.shown.effects and fmt.shown.effects.interim)
    caveats = {
        "interim look": interim,
        "post hoc": row["post_hoc"],
        "miscalibrated": row["status"] == "flagged",
        "unequal attrition": rules.on_bounds(plan, effect),
    }
    obstacles = {
        row["status"]: not estimate,
        "an interaction": plan.is_interaction(it),
        "a subgroup": it.where,
        "not one arm against the control": it.contrast or it.versus != plan.design.control,
        **caveats,
        "its interval has no logarithm": estimate and it.relative and estimate.lower <= -1,
        "its interval has no width": estimate and estimate.lower == estimate.upper,
    }
    measure = _measure(fmt, it.metric, relative=it.relative)
    arms = say("{} vs {}", fmt.arm(it.treatment), fmt.arm(it.versus))
    if it.contrast:
        weights = [f"{weight:+g} {fmt.arm(arm)}" for arm, weight in it.weights.items()]
        arms = say("{} ({})", "interaction" if plan.is_interaction(it) else "contrast", " ".join(weights))
    moderator = it.interaction and f"interaction with {it.interaction}"
    unit = "lift" if it.relative else plan.metrics[it.metric].unit
    level = say("at {}", fmt.coverage(estimate)) if estimate and estimate.level != 0.95 else ""
    fields = {key: row[key] for key in ("id", "metric", "treatment", "versus", "role", "status", "reason", "post_hoc")}
    fields |= {"scale": it.scale, "subgroup": it.subgroup or None, "interaction": it.interaction}
    fields |= {"contrast": it.contrast, "interim": interim} | {key: row[key] if estimate else None for key in NUMBERS}
    return Finding(
        measure=measure,
        what=joined([arms, it.subgroup and f"where {it.subgroup}", moderator], ", "),
        value=joined([fmt.interval(estimate), unit, level]) if estimate else row["status"],
        caveats=[words for words, holds in caveats.items() if holds],
        estimate=estimate,
        unpooled=next((why for why, holds in obstacles.items() if holds), None),
        widened_by=effect.widened_by or 1,
        rows=_digests(fmt, it.metric),
        fields=fields,
    )


def _digests(fmt: Formatter, metric: str) -> tuple[str | None, ...]:
    plan, tables = fmt.plan, fmt.shown.data.tables if fmt.shown.data else {}
    read = roles.inputs(plan, [plan.design.arm, *plan.metrics[metric].columns])
    logs = [f"events.{name}" for name, it in plan.events.items() if it.columns.keys() & read]
    return *map(tables["data"].columns.get, read), *(it for name in logs for it in tables[name].columns.values())


def _measure(fmt: Formatter, name: str, *, relative: bool) -> Measure:
    plan, metric = fmt.plan, fmt.plan.metrics[name]
    made = _makings(plan, metric.columns)
    context = [plan.display.unit, plan.display.horizon, metric.money and plan.display.currency]
    timed = [rule for column, rule in roles.event_rules(plan).items() if column in made and rule.days]
    windows = [f"days {it.start:g} to {it.end:g}" for it in timed]
    words = [
        "Lift" if relative else f"Difference {metric.unit or f'per {plan.display.unit}'}",
        f"{metric.a_kind} of {' and '.join(metric.columns)}",
        "capped" if metric.capped else "",
        *(dict.fromkeys(windows) or [f"over {plan.display.horizon}"]),
        "lower is better" if metric.better == "lower" else "",
    ]
    return Measure(
        metric=name,
        relative=relative,
        definition=json.dumps([metric.model_dump(mode="json"), made, context], sort_keys=True),
        description=", ".join(filter(None, words)),
        form=PERCENT if relative else fmt.metric_format(name),
        direction=metric.direction,
    )


def _makings(plan: Plan, columns: list[str]) -> dict[str, Any]:
    """The rules that make these columns. Where a study keeps its rows plays no part."""
    found: dict[str, Any] = {}
    for name in columns:
        if rule := plan.derived.get(name):
            found |= {name: rule.model_dump(mode="json")} | _makings(plan, [it for it, _ in rule.inputs])
        for table, events in plan.events.items():
            if name in events.columns:
                found[name] = [table, events.same_day, events.columns[name].model_dump(mode="json")]
    return found
