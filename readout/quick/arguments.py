"""A call's arguments as the tables of a plan."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any, Literal, get_args

from readout.data.reading.frames import spelled
from readout.drafting.names import likely_better, likely_control, spelled_alike
from readout.errors import ReadoutError, listed, nearest
from readout.plan.metrics import KINDS
from readout.plan.spellings import spellings_of_arms

Table = dict[str, Any]
Names = str | Iterable[str]
Metrics = Names | Mapping[str, str | Mapping[str, Any]]
Missing = Literal["halt", "drop", "zero"]
Allocation = Mapping[Any, float] | Literal["equal", "unknown"] | None


def names(argument: str, given: Any) -> list[str]:
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for it in found:
        if not (isinstance(it, str) and it):
            remedy = "Name each column as text, and rename one whose label is not."
            raise ReadoutError.at(
                argument, expected="names", found=f"a value of type {type(it).__name__}", remedy=remedy
            )
    return list(dict.fromkeys(found))


def _metric(formula: str) -> Table:
    """A bare column has no kind until its values have been seen."""
    if called := re.fullmatch(r"(mean|median|p(\d\d?(?:\.\d+)?))\((.+)\)", formula):
        if called[1] == "mean":
            return {"kind": "mean", "column": called[3]}
        return {"kind": "quantile", "column": called[3], "quantile": float(f"{called[2] or 50}e-2")}
    if len(parts := formula.split(" / ")) == 2:
        return {"kind": "ratio", "numerator": parts[0].strip(), "denominator": parts[1].strip()}
    return {"column": formula}


def metric_tables(
    metrics: Metrics, missing: Missing | Mapping[str, Missing] | None, lower: Names, known: Mapping[str, Table]
) -> dict[str, Table]:
    """`known` has the metrics of a study, which its names stand for."""
    tables = {}
    for name in names("metrics", metrics):
        it = metrics[name] if isinstance(metrics, Mapping) else known.get(name, name)
        tables[name] = dict(it) if isinstance(it, Mapping) else _metric(names("metrics", [it])[0])
    if not tables:
        raise ReadoutError.at("metrics", expected="one or more", found="none", remedy="Name a column of outcomes.")
    rules = missing if isinstance(missing, Mapping) else dict.fromkeys(tables, missing) if missing else {}
    for name, rule in rules.items():
        tables[_among("missing", name, tables)]["missing"] = _among("missing", rule, get_args(Missing))
    planned = {_measured(it): it.get("better", "higher") for it in known.values()}
    for name, it in tables.items():
        # As `readout init` guesses it, unless the study has said which way is better for that column.
        column = _measured(it)
        better = planned.get(column) or (likely_better(column) if column else "higher")
        it |= {"better": better} if name not in known and "better" not in it and better == "lower" else {}
    for name in names("lower_is_better", lower):
        # A column stands for its quantiles and its ratios too.
        alike = [key for key, it in tables.items() if name in (key, _measured(it))]
        for key in alike or [_among("lower_is_better", name, tables)]:
            tables[key]["better"] = "lower"
    return tables


def _measured(metric: Table) -> str:
    """The column that a metric rises with."""
    found = metric.get("column") or metric.get("numerator")
    return found if isinstance(found, str) else ""


def _among(argument: str, name: Any, valid: Collection[str]) -> str:
    if isinstance(name, str) and name in valid:
        return name
    remedy = nearest(str(name), valid)
    raise ReadoutError.at(argument, expected=f"one of {listed(valid)}", found=f'"{name}"', remedy=remedy)


@dataclass(frozen=True)
class Questions:
    """Each metric in each treatment against the control, overall and by segment."""

    metrics: dict[str, Table]
    adjust: list[str]
    cuped: dict[str, str]
    """By metric."""
    segments: list[str]

    @classmethod
    def of(
        cls, metrics: dict[str, Table], adjust: Names, cuped: str | Mapping[str, str] | None, segments: Names
    ) -> "Questions":
        given = (
            cuped if isinstance(cuped, Mapping) else {} if cuped is None else dict.fromkeys(_of_means(metrics), cuped)
        )
        columns = {_among("cuped", name, metrics): names("cuped", [column])[0] for name, column in given.items()}
        return cls(metrics, names("adjust", adjust), columns, names("segments", segments))

    def tables(self, treatments: list[str], binary: Collection[str], prefix: str = "H") -> Table:
        """`binary` has the columns that hold only 0 and 1."""
        metrics = {name: {"kind": "proportion" if name in binary else "mean"} | it for name, it in self.metrics.items()}
        of_means, adjust = _of_means(metrics), {"adjust": self.adjust} if self.adjust else {}
        cuped = {name: {"cuped": column} for name, column in self.cuped.items()}
        hypotheses = {
            f"{prefix}{number}": {"metric": name, "treatment": arm}
            | (adjust if name in of_means else {})
            | cuped.get(name, {})
            for number, (name, arm) in enumerate(product(metrics, treatments), 1)
        }
        # Segments take one column for all of their metrics.
        shared = cuped.get(of_means[0], {}) if len({self.cuped.get(name) for name in of_means}) == 1 else {}
        cuts = (
            {"segments": {"metric": of_means, "dimensions": self.segments} | adjust | shared} if self.segments else {}
        )
        return {"metrics": metrics, "hypotheses": hypotheses} | cuts

    @property
    def undecided(self) -> list[str]:
        """The metrics whose kind depends on their values."""
        return [name for name, it in self.metrics.items() if "kind" not in it]


def _of_means(metrics: Mapping[str, Table]) -> list[str]:
    """Where all are quantiles, the plan says why they take no covariates and no segments."""
    ranked = [kind for kind, it in KINDS.items() if it.order_statistic]
    return [name for name, it in metrics.items() if it.get("kind") not in ranked] or list(metrics)


def design_table(arms: list[str], control: object, allocation: Allocation) -> Table:
    """`arms` are as the data spells them. An allocation that is not stated is taken to be equal."""
    if not isinstance(allocation, Mapping) and (alike := spelled_alike(arms)):
        remedy = "Spell it one way in the data. If they are different arms, give their weights as allocation=."
        raise ReadoutError.at("arm", expected="each arm spelled one way", found=listed(alike), remedy=remedy)
    first = likely_control(arms) if control is None else _arm("control", control, arms)
    if first is None:
        remedy = f"Name one of {listed(arms)} with control=."
        raise ReadoutError.at("control", expected="an arm that is named like one", found="none, or two", remedy=remedy)
    arms = [first, *(it for it in arms if it != first)]
    if not isinstance(allocation, Mapping):
        if allocation is None or (isinstance(allocation, str) and allocation == "equal"):
            return {"control": first, "allocation": dict.fromkeys(arms, 1)}
        if isinstance(allocation, str) and allocation == "unknown":
            return {"control": first, "allocation": "unknown", "arms": arms}
        expected, remedy = '"equal", "unknown" or a dict', f"Give the planned weights, as in {dict.fromkeys(arms, 1)}."
        raise ReadoutError.at("allocation", expected=expected, found=f"{allocation!r:.60}", remedy=remedy)
    weights = {_arm("allocation", arm, arms): weight for arm, weight in allocation.items()}
    if absent := [arm for arm in arms if arm not in weights]:
        found, remedy = f"none for {listed(absent)}", "Give it one, or leave its rows out."
        raise ReadoutError.at("allocation", expected="a weight for each arm", found=found, remedy=remedy)
    plain = {arm: float(it) if isinstance(it := weights[arm], Real) else it for arm in arms}
    return {"control": first, "allocation": plain}


def _arm(argument: str, value: Any, arms: list[str]) -> str:
    """1, 1.0 and True are one arm, as they are in a plan."""
    label, others = spelled(value.item() if hasattr(value, "item") else value), spellings_of_arms(arms)
    return _among(argument, next((arm for arm in arms if label in others[arm]), label), arms)
