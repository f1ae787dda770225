"""What a draft needs to know: from flags, then from the files, and then by asking."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from readout.drafting import metrics
from readout.drafting.metrics import EventColumn, Metric
from readout.drafting.names import likely_control
from readout.drafting.questions import Ask, Flags, answer
from readout.errors import ReadoutError, listed, nearest
from readout.plan.source import Source
from readout.plan.spellings import spellings_of_arms

if TYPE_CHECKING:
    from readout.drafting.logs import EventTable, Logs
    from readout.drafting.survey import Survey

EVENTS = "If the outcomes are in another file, such as a log of orders, name it too, and init drafts its [events]."


@dataclass(frozen=True)
class Choices:
    arm: str
    control: str
    arms: list[str]
    weights: dict[str, float] | None
    unit: str | None
    metrics: list[Metric]
    survey: "Survey | None" = None
    logs: "Logs | None" = None
    guessed: bool = False
    """Whether no one named or confirmed the metrics."""
    clusters: list[str] = field(default_factory=list)
    """Columns whose groups may have been assigned whole."""
    covariates: list[str] = field(default_factory=list)
    """Columns of the units' file that were evidently fixed before assignment."""

    @property
    def treatments(self) -> list[str]:
        return [arm for arm in self.arms if arm != self.control]

    @property
    def tables(self) -> list["EventTable"]:
        """The tables of events that a metric uses."""
        return [it for it in self.logs.tables if self.made_from(it)] if self.logs else []

    def made_from(self, table: "EventTable") -> dict[str, EventColumn]:
        return {name: it for metric in self.metrics for name, it in metric.made.items() if it.table == table.name}


def from_files(flags: Flags, ask: Ask | None) -> Choices:
    from readout.data.connection import resource_errors

    with resource_errors():
        return _surveyed(flags, ask)


def _surveyed(flags: Flags, ask: Ask | None) -> Choices:
    from readout.drafting.logs import read_logs

    survey, *events = _units_first(flags)
    arm = survey.named(flags.arm or survey.likely_arm() or _asked_arm(survey, ask))
    arms = survey.arms(arm)
    control = flags.control or likely_control(arms)
    control = _arm(control or answer(ask, f"Which arm is the control ({listed(arms)})?", "--control ARM"), arms)
    arms = [control, *(other for other in arms if other != control)]
    question = f"What allocation was planned (equal, unknown, or weights as {','.join(f'{it}=1' for it in arms[:3])})?"
    weights = _weights(flags.allocation or answer(ask, question, "--allocation", "unknown"), arms)

    unit = survey.named(flags.unit) if flags.unit else None
    logs = read_logs(flags, survey, events, arm, unit, ask) if events else None
    unit = logs.unit if logs else unit or survey.likely_unit()
    offered = metrics.from_logs(logs) if logs else []
    likely = [it.name for it in offered if it.usual] or survey.likely_metrics([arm, unit])
    guessed = not (flags.metrics or ask)
    if guessed and not likely:
        raise ReadoutError(f"No column looks like an outcome. Name one with --metric COLUMN.\n{EVENTS}")
    named = [metrics.named(name, offered, survey) for name in flags.metrics or _outcomes(ask, likely)]
    chosen = metrics.directed(named, flags, ask)

    taken = [arm, unit, logs.assigned_at if logs else None, *(it.column for it in chosen)]
    clusters, covariates = survey.likely_clusters(arm, unit, taken), survey.likely_covariates(taken)
    return Choices(
        arm, control, list(weights or arms), weights, unit, chosen, survey, logs, guessed, clusters, covariates
    )


def _asked_arm(survey: "Survey", ask: Ask | None) -> str:
    among = listed(survey.could_be_arm() or survey.columns)
    return answer(ask, f"Which column holds the arm ({among})?", "--arm COLUMN")


def _units_first(flags: Flags) -> list["Survey"]:
    """The units are in the first file that has an arm."""
    from readout.drafting.survey import Survey

    first = Survey(Source(path=flags.files[0].name or ".", sheet=flags.sheet), flags.files[0])
    surveys = [first, *(Survey(Source(path=file.name or "."), file, first) for file in flags.files[1:])]

    if empty := next((it for it in surveys if not it.rows), None):
        remedy = "Export it again. To draft before there is data, leave the file out."
        raise ReadoutError.at(empty.file.name, expected="rows below the header", found="none", remedy=remedy)

    def evidence(survey: Survey) -> int:
        if flags.arm:
            return int(survey.find(flags.arm) is not None)
        named = [survey.columns[name].levels for name in survey.named_like_arm()]
        # A product's "variant" has no control.
        return 2 if any(map(likely_control, named)) else int(bool(named))

    units = max(surveys, key=evidence)
    return [units, *(it for it in surveys if it is not units)]


def without_data(flags: Flags, ask: Ask | None) -> Choices:
    """Whatever is not said gets a placeholder."""
    arm = flags.arm or answer(ask, "Which column will hold the arm?", "--arm COLUMN", "arm")
    control = flags.control or answer(ask, "What will the control be called?", "--control ARM", "control")
    arms = [control, "treatment" if control != "treatment" else "other"]
    question = f"What allocation is planned (unknown, or weights as {arms[0]}=1,{arms[1]}=1)?"
    allocation = flags.allocation or answer(ask, question, "--allocation", "unknown")
    if "=" in allocation:
        arms = [part.rpartition("=")[0].strip() for part in allocation.split(",")]
    weights = _weights(allocation, arms)
    named = [metrics.of_column(name) for name in flags.metrics or _outcomes(ask, ["outcome"])]
    return Choices(arm, _arm(control, arms), arms, weights, flags.unit, metrics.directed(named, flags, ask))


def _outcomes(ask: Ask | None, likely: list[str]) -> list[str]:
    question = "Which columns are outcomes (the one that decides first)?"
    said = answer(ask, question, "--metric COLUMN", ", ".join(likely) or None)
    return likely if said == ", ".join(likely) else [name.strip() for name in said.split(",")]


def _arm(name: str, arms: list[str]) -> str:
    others = spellings_of_arms(arms)
    if found := [arm for arm in arms if arm == name] or [arm for arm in arms if name in others[arm]]:
        return found[0]
    raise ReadoutError(f'There is no arm "{name}". {nearest(name, arms)}')


def _weights(allocation: str, arms: list[str]) -> dict[str, float] | None:
    """Never from the arms' sizes, which the sample-ratio gate would then only compare with themselves."""
    if allocation in ("unknown", "equal"):
        return dict.fromkeys(arms, 1.0) if allocation == "equal" else None
    pairs = [part.rpartition("=") for part in allocation.split(",")]
    try:
        weights = {name.strip(): float(weight) for name, _, weight in pairs}
    except ValueError:
        weights = {}
    if len(weights) < max(len(pairs), 2) or "" in weights or not all(0 < it < math.inf for it in weights.values()):
        remedy = "Give each arm's planned weight, as in --allocation control=1,offer=3."
        raise ReadoutError.at(
            "allocation", expected="equal, unknown or weights", found=f'"{allocation}"', remedy=remedy
        )
    weights = {_arm(name, arms): weight for name, weight in weights.items()}
    if absent := [arm for arm in arms if arm not in weights]:
        remedy = "Give it one. If it is no arm, replace its weight in the draft with an [[exclusions]] rule."
        raise ReadoutError.at(
            "allocation", expected="a weight for each arm", found=f"none for {listed(absent)}", remedy=remedy
        )
    return weights
