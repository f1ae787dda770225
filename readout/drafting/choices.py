"""What a draft needs to know: from flags, then from the file, and then by asking."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from readout.errors import ReadoutError, listed, nearest
from readout.plan.source import Source
from readout.plan.spellings import spellings_of_arms

if TYPE_CHECKING:
    from readout.drafting.survey import Survey

# A question and its default answer in, the answer out.
Ask = Callable[[str, str | None], str]
EVENTS = "If the outcomes are in another file, such as a log of orders, make them with [events] in the plan."


@dataclass(frozen=True)
class Flags:
    data: Path | None
    arm: str | None = None
    control: str | None = None
    allocation: str | None = None
    metrics: list[str] = field(default_factory=list)
    unit: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Choices:
    arm: str
    control: str
    arms: list[str]
    weights: dict[str, float] | None
    unit: str | None
    metrics: list[str]
    survey: "Survey | None"
    guessed: bool = False
    """Whether no one named or confirmed the metrics."""
    clusters: list[str] = field(default_factory=list)
    """Columns whose groups may have been assigned whole."""


def from_file(flags: Flags, file: Path, ask: Ask | None) -> Choices:
    from readout.data.connection import resource_errors

    with resource_errors():
        return _surveyed(flags, file, ask)


def _surveyed(flags: Flags, file: Path, ask: Ask | None) -> Choices:
    from readout.drafting.survey import Survey, likely_control

    survey = Survey(Source(path=file.name, sheet=flags.sheet), file)
    among = listed(survey.could_be_arm() or survey.columns)
    arm = survey.named(
        flags.arm or survey.likely_arm() or _answer(ask, f"Which column holds the arm ({among})?", "--arm COLUMN")
    )
    arms = survey.arms(arm)
    control = flags.control or likely_control(arms)
    control = _arm(control or _answer(ask, f"Which arm is the control ({listed(arms)})?", "--control ARM"), arms)
    arms = [control, *(other for other in arms if other != control)]
    question = f"What allocation was planned (equal, unknown, or weights as {','.join(f'{it}=1' for it in arms[:3])})?"
    weights = _weights(flags.allocation or _answer(ask, question, "--allocation", "unknown"), arms)
    unit = survey.named(flags.unit) if flags.unit else survey.likely_unit()
    likely, guessed = survey.likely_metrics([arm, unit]), not (flags.metrics or ask)
    if guessed and not likely:
        raise ReadoutError(f"No column looks like an outcome. Name one with --metric COLUMN.\n{EVENTS}")
    metrics = list(map(survey.named, flags.metrics or _outcomes(ask, likely)))
    clusters = survey.likely_clusters(arm, [arm, unit, *metrics])
    return Choices(arm, control, list(weights or arms), weights, unit, metrics, survey, guessed, clusters)


def without_data(flags: Flags, ask: Ask | None) -> Choices:
    """Whatever is not said gets a placeholder."""
    arm = flags.arm or _answer(ask, "Which column will hold the arm?", "--arm COLUMN", "arm")
    control = flags.control or _answer(ask, "What will the control be called?", "--control ARM", "control")
    arms = [control, "treatment" if control != "treatment" else "other"]
    question = f"What allocation is planned (unknown, or weights as {arms[0]}=1,{arms[1]}=1)?"
    allocation = flags.allocation or _answer(ask, question, "--allocation", "unknown")
    if "=" in allocation:
        arms = [part.rpartition("=")[0].strip() for part in allocation.split(",")]
    weights = _weights(allocation, arms)
    return Choices(
        arm, _arm(control, arms), arms, weights, flags.unit, flags.metrics or _outcomes(ask, ["outcome"]), None
    )


def _answer(ask: Ask | None, question: str, flag: str, default: str | None = None) -> str:
    if answer := ask(question, default).strip() if ask else default:
        return answer
    raise ReadoutError(f"{question}\nThe data does not tell. Say so with {flag}.")


def _outcomes(ask: Ask | None, likely: list[str]) -> list[str]:
    question = "Which columns are outcomes (the one that decides first)?"
    answer = _answer(ask, question, "--metric COLUMN", ", ".join(likely) or None)
    return likely if answer == ", ".join(likely) else [name.strip() for name in answer.split(",")]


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
