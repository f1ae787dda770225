"""How well plain scores order units by their response to one treatment: uplift at k, Qini, AUUC and AUC."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum, sqrt
from typing import Literal

import numpy as np

from readout.stats.resampling import Drawn, Floats, Ints, Mask, Resampling, Tally, ratio, resample, total

Scaling = Literal["all-units", "treated-count"]
PERCENTS = np.arange(101)
ROUNDING_NOISE = 1e-12


def tie_groups(score: Floats) -> Ints:
    """0 for the units with the highest score, 1 for the next, and so on. Rounding noise does not break a tie."""
    order = np.argsort(-score, kind="stable")
    ordered = score[order]
    size = np.abs(ordered)
    # Noise around zero is judged against the scores' usual size, which an outlier does not move.
    usual = np.quantile(size, 0.9)
    apart = ordered[:-1] - ordered[1:] > ROUNDING_NOISE * np.maximum(size[1:], usual)
    groups = np.zeros(len(score), dtype=np.int64)
    groups[order[1:]] = np.cumsum(apart)
    return groups


def places(groups: Ints, tie_break: Ints) -> Ints:
    """Each unit's place from the top, counting from 0. `tie_break` is a seeded hash below 2³¹."""
    place = np.empty(len(groups), dtype=np.int64)
    place[np.argsort(groups * 2**31 + tie_break, kind="stable")] = np.arange(len(groups))
    return place


def top_sizes(units: int, percents: Sequence[int] | Ints) -> Ints:
    return np.asarray(np.rint(np.asarray(percents) * units / 100), dtype=np.int64)


@dataclass(frozen=True)
class Trial:
    """The units of one treatment and the control."""

    treated: Mask
    outcome: Floats
    tie_break: Ints
    chance: Floats | None = None
    """Each unit's chance of the arm that it got, where that differs between units."""
    true_effect: Floats | None = None

    @property
    def weight(self) -> Floats:
        """Inverse chances that average 1 in each arm."""
        weight = np.ones(len(self.treated))
        for side in (self.treated, ~self.treated):
            if self.chance is not None and side.any() and np.ptp(self.chance[side]) > 0:
                inverse = 1 / self.chance[side]
                weight[side] = inverse * len(inverse) / fsum(inverse)
        return weight


@dataclass(frozen=True)
class Reading:
    """Where to read a ranking."""

    top: int = 20
    sweep: Sequence[int] = (20,)
    scaling: Scaling = "all-units"
    lines: Mapping[str, tuple[Ints, int]] = field(default_factory=dict)
    """By name, each unit's line and the number of lines."""


@dataclass(frozen=True)
class Measured:
    """One ranking's figures, in the outcome's own unit and sign.

    `top`, `by_k`, `everyone` and `line:<name>` are per unit targeted. `curve`, `qini` and `auuc` are per unit of the
    trial. `deciles` is each tenth's mean outcome over the trial's.
    """

    figures: dict[str, Drawn]
    truth: dict[str, Floats]
    in_top: Mask


class _Slices:
    """A ranking, cut wherever a figure needs a running sum. Sums by slice and arm are all that a resample needs."""

    def __init__(self, score: Floats, tie_break: Ints, reading: Reading) -> None:
        groups = tie_groups(score)
        place = places(groups, tie_break)
        group_ends = np.concatenate([[0], np.cumsum(np.bincount(groups))])
        prefix = top_sizes(len(score), PERCENTS)
        # A prefix that ends inside a group of ties takes the same share of each of them.
        before = group_ends[np.searchsorted(group_ends, prefix, side="right") - 1]
        after = group_ends[np.searchsorted(group_ends, prefix)]
        cuts = top_sizes(len(score), [reading.top, *reading.sweep, 100])
        edges = np.unique(np.concatenate([before, after, cuts]))
        self.count = len(edges) - 1
        self.of_unit = np.searchsorted(edges, place, side="right") - 1
        self.in_top = place < cuts[0]
        self.share = prefix / len(score)
        self.all_tied = len(group_ends) == 2
        self._before, self._after, self._cuts = (np.searchsorted(edges, at) for at in (before, after, cuts))
        self._into_group = (prefix - before) / np.maximum(after - before, 1)

    def running(self, sums: Floats) -> tuple[Floats, Floats]:
        """From sums by slice, the sums of each top-k cut and of each of the curve's prefixes."""
        running = np.zeros((*sums.shape[:-1], self.count + 1))
        np.cumsum(sums, axis=-1, out=running[..., 1:])
        before, after = running[..., self._before], running[..., self._after]
        return running[..., self._cuts], before + self._into_group * (after - before)

    def figures(self, at_cuts: Floats, at_prefixes: Floats, counts: Floats, scaling: Scaling) -> dict[str, Floats]:
        """From the uplift of each cut and prefix, and each prefix's count by arm."""
        curve = at_prefixes * self.share
        if scaling == "treated-count":
            curve = curve * ratio(counts[..., 1, :], counts[..., 0, :] + counts[..., 1, :])
        curve[..., self.share == 0] = 0
        end = curve[..., -1]
        excess = curve - self.share * end[..., None]
        # Both ends lie on the chord, so the trapezoid rule is a plain sum. An undefined point counts as on the chord.
        qini = total(np.nan_to_num(excess)) / 100
        if self.all_tied:
            qini = np.zeros_like(qini)
        qini = np.where(np.isnan(excess).sum(axis=-1) > len(PERCENTS) / 2, np.nan, qini)
        uplifts = {"top": at_cuts[..., 0], "by_k": at_cuts[..., 1:-1], "everyone": at_cuts[..., -1]}
        return uplifts | {"curve": curve, "qini": qini, "auuc": qini + end / 2}


def measure(
    scores: Mapping[str, Floats], trial: Trial, reading: Reading, resampling: Resampling
) -> dict[str, Measured]:
    """Read each ranking on the same resamples, so that any two figures can be subtracted. Higher scores come first."""
    slices = {name: _Slices(score, trial.tie_break, reading) for name, score in scores.items()}
    weight = trial.weight
    # Centring keeps the digits of a huge mean, and the median leaves a mostly zero outcome sparse.
    centre = float(np.quantile(trial.outcome, 0.5, method="lower"))
    amounts = {"count": weight, "outcome": weight * (trial.outcome - centre)}
    tallies = {}
    for name, cut in slices.items():
        cell = cut.of_unit + trial.treated * cut.count
        for amount, value in amounts.items():
            tallies[name, amount, ""] = Tally(cell, 2 * cut.count, value)
            for column, (line, lines) in reading.lines.items():
                tallies[name, amount, column] = Tally(line + trial.treated * lines, 2 * lines, value * cut.in_top)

    def statistic(sums: Mapping[tuple[str, str, str], Floats]) -> dict[tuple[str, str], Floats]:
        by_arm = {key: cells.reshape(len(cells), 2, -1) for key, cells in sums.items()}
        found: dict[tuple[str, str], Floats] = {}
        for name, cut in slices.items():
            cut_count, count = cut.running(by_arm[name, "count", ""])
            cut_outcome, outcome = cut.running(by_arm[name, "outcome", ""])
            figures = cut.figures(_uplift(cut_outcome, cut_count), _uplift(outcome, count), count, reading.scaling)
            figures["deciles"] = _decile_lift(outcome[:, 0] + outcome[:, 1], count[:, 0] + count[:, 1], centre)
            for column in reading.lines:
                figures[f"line:{column}"] = _uplift(by_arm[name, "outcome", column], by_arm[name, "count", column])
            found |= {(name, figure): values for figure, values in figures.items()}
        return found

    drawn = resample(tallies, statistic, resampling)
    return {
        name: Measured(
            {figure: it for (ranking, figure), it in drawn.items() if ranking == name},
            _truth(cut, trial, tallies[name, "count", ""], reading),
            cut.in_top,
        )
        for name, cut in slices.items()
    }


def _uplift(outcome: Floats, count: Floats) -> Floats:
    means = ratio(outcome, count)
    return means[:, 1] - means[:, 0]


def _decile_lift(outcome: Floats, count: Floats, centre: float) -> Floats:
    tenths = ratio(np.diff(outcome[:, ::10]), np.diff(count[:, ::10])) + centre
    overall = ratio(outcome[:, -1:], count[:, -1:]) + centre
    return ratio(tenths, np.where(overall > 0, overall, 0.0))


def _truth(cut: _Slices, trial: Trial, counts: Tally, reading: Reading) -> dict[str, Floats]:
    if trial.true_effect is None:
        return {}
    cut_effect, effect = cut.running(Tally(cut.of_unit, cut.count, trial.true_effect).sums())
    cut_units, units = cut.running(np.bincount(cut.of_unit).astype(np.float64))
    _, by_arm = cut.running(counts.sums().reshape(2, -1))
    truth = cut.figures(ratio(cut_effect, cut_units), ratio(effect, units), by_arm, reading.scaling)
    for column, (line, lines) in reading.lines.items():
        effects, members = (Tally(line, lines, it * cut.in_top).sums() for it in (trial.true_effect, 1.0))
        truth[f"line:{column}"] = ratio(effects, members)
    return truth


def auc(score: Floats, positive: Mask) -> tuple[float, float] | None:
    """The area under the ROC curve with DeLong's standard error. None without two units of each outcome."""
    groups = tie_groups(score)
    ones, zeros = (np.bincount(groups[side], minlength=groups.max() + 1) for side in (positive, ~positive))
    if min(ones.sum(), zeros.sum()) < 2:
        return None
    zeros_below = 1 - (np.cumsum(zeros) - zeros / 2) / zeros.sum()
    ones_above = (np.cumsum(ones) - ones / 2) / ones.sum()
    area = float(total(ones * zeros_below) / ones.sum())
    variance = sum(
        float(total(count * (placement - area) ** 2)) / (int(count.sum()) - 1) / int(count.sum())
        for count, placement in ((ones, zeros_below), (zeros, ones_above))
    )
    return area, sqrt(variance)
