"""How well plain scores order units by their response to one treatment: uplift at k, Qini, AUUC and AUC."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from math import fsum, sqrt
from operator import mul
from typing import Literal

import numpy as np

from readout.stats.resampling import Floats, Ints, Mask, Replicates, Resampling, Tallied, Tally, ratio, resample, total
from readout.stats.samples import TIES, Columns, Cuts, InMemory, Sample
from readout.stats.shape import Shape

Scaling = Literal["all-units", "treated-count"]
PERCENTS = np.arange(101)
SIGNIFICANT_BITS = 40


def usual_size(score: Floats) -> float:
    """One that an outlier does not move."""
    return float(np.quantile(np.abs(score), 0.9))


def settled(score: Floats, usual: float) -> Floats:
    """To 12 digits, so that rounding noise breaks no tie. Noise around zero is judged against the usual size."""
    shift = SIGNIFICANT_BITS - np.frexp(np.maximum(np.abs(score), usual))[1]
    return np.asarray(np.ldexp(np.rint(np.ldexp(score, shift)), -shift) + 0.0)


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
    def columns(self) -> Columns:
        chance = np.ones(len(self.treated)) if self.chance is None else self.chance
        columns = {"arm": self.treated.astype(np.int64), "outcome": self.outcome, "tie": self.tie_break}
        return columns | {"chance": chance} | ({} if self.true_effect is None else {"effect": self.true_effect})


@dataclass(frozen=True)
class Reading:
    """Where to read a ranking."""

    top: int = 20
    sweep: Sequence[int] = (20,)
    scaling: Scaling = "all-units"
    lines: Mapping[str, int] = field(default_factory=dict)
    """Columns that number each unit's line from 0, with how many lines each has."""
    counted: Mapping[str, int] = field(default_factory=dict)
    """Columns of the same kind, by which the top is only counted."""


@dataclass(frozen=True)
class Measured:
    """One ranking's figures, in the outcome's own unit and sign.

    `top`, `by_k`, `everyone` and each column of lines are per unit targeted. `curve`, `qini` and `auuc` are per unit
    of the trial. `deciles` is each tenth's mean outcome over the trial's.
    """

    figures: dict[str, Replicates]
    truth: dict[str, Floats]
    units: int
    """In the top."""
    members: dict[str, Ints]
    """For each column of lines and each counted one, the top's units by its values."""


class _Slices:
    """A ranking, cut wherever a figure needs a running sum. Sums by slice and arm are all that a resample needs."""

    def __init__(self, sample: Sample, score: str, reading: Reading) -> None:
        prefix, cuts = top_sizes(len(sample), PERCENTS), top_sizes(len(sample), [reading.top, *reading.sweep, 100])
        found = sample.locate(score, np.concatenate([prefix, cuts]))
        # A prefix that ends inside a group of ties takes the same share of each of them.
        group, exact = found[: len(prefix)], sample.cuts(score, cuts, found=found[len(prefix) :])
        torn = prefix > group.start
        before, after = group.start, np.where(torn, group.end, prefix)
        points = [Cuts.at(group.value, 0).points, Cuts.at(group.value, TIES * torn).points, exact.points]
        self.edges, first = np.unique(np.concatenate([before, after, cuts]), return_index=True)
        self.count, self.share, self.all_tied = len(self.edges) - 1, prefix / len(sample), group.end[0] == len(sample)
        self.units_in_top, self._score, self._starts = int(cuts[0]), score, Cuts(np.concatenate(points)[first[1:]])
        self._before, self._after, self._cuts = (np.searchsorted(self.edges, at) for at in (before, after, cuts))
        self._into_group = (prefix - before) / np.maximum(after - before, 1)

    def of_units(self, units: Columns) -> tuple[Ints, Mask]:
        """Each unit's slice, and whether it is in the top."""
        slices = self._starts.passed(units[self._score], units["tie"])
        return slices, slices < self._cuts[0]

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


@dataclass(frozen=True)
class _Tallies:
    """What some units add to the sums of every ranking. A key is a ranking, an amount, and any column of lines."""

    slices: Mapping[str, _Slices]
    reading: Reading
    arm: int
    centre: float
    scales: tuple[float | None, float | None]
    """For the control and the treatment, what makes inverse chances average 1. None where they do not vary."""

    def __call__(self, units: Columns) -> Iterator[tuple[tuple[str, str, str], Tally]]:
        treated, weight = units["arm"] == self.arm, np.ones(len(units["arm"]))
        for side, scale in zip((~treated, treated), self.scales, strict=True):
            if scale:
                weight[side] = scale / units["chance"][side]
        amounts = {"count": weight, "outcome": weight * (units["outcome"] - self.centre)}
        for name, cut in self.slices.items():
            of_unit, in_top = cut.of_units(units)
            for amount, value in amounts.items():
                yield (name, amount, ""), Tally(of_unit + treated * cut.count, 2 * cut.count, value)
                for column, lines in self.reading.lines.items():
                    yield (name, amount, column), Tally(units[column] + treated * lines, 2 * lines, value * in_top)
            for column, lines in {**self.reading.lines, **self.reading.counted}.items():
                yield (name, "members", column), Tally(units[column], lines, in_top.astype(np.float64))
            if "effect" in units:
                yield (name, "effect", ""), Tally(of_unit, cut.count, units["effect"])
                for column, lines in self.reading.lines.items():
                    yield (name, "effect", column), Tally(units[column], lines, units["effect"] * in_top)


def _scale(side: Sample) -> float | None:
    found = [(chance, units) for it in side.groups("chance") for chance, units in zip(*it[:2], strict=True)]
    return sum(units for _, units in found) / fsum(units / it for it, units in found) if len(found) > 1 else None


def measure(
    scores: Mapping[str, Floats], trial: Trial, reading: Reading, resampling: Resampling
) -> dict[str, Measured]:
    """Read each ranking on the same resamples, so that any two figures can be subtracted. Higher scores come first."""
    columns = {f"score {name}": settled(score, usual_size(score)) for name, score in scores.items()}
    sample = InMemory({**trial.columns, **columns})
    return measure_sample(sample, dict(zip(scores, columns, strict=True)), (0, 1), reading, resampling)


def measure_sample(
    sample: Sample, scores: Mapping[str, str], arms: tuple[int, int], reading: Reading, resampling: Resampling
) -> dict[str, Measured]:
    """The same for a sample with the columns of a `Trial`. `scores` names columns, and `arms` has the control first."""
    slices = {name: _Slices(sample, column, reading) for name, column in scores.items()}
    # Centring keeps the digits of a huge mean, and the median leaves a mostly zero outcome sparse.
    centre = float(sample.locate("outcome", np.array([len(sample) // 2])).value[0])
    control, treated = (_scale(sample.among("arm", [arm])) for arm in arms)
    tallies = sample.tallied(_Tallies(slices, reading, arms[1], centre, (control, treated)))

    def statistic(sums: Mapping[tuple[str, str, str], Floats]) -> dict[tuple[str, str], Floats]:
        by_arm = {key: cells.reshape(len(cells), 2, -1) for key, cells in sums.items()}
        found: dict[tuple[str, str], Floats] = {}
        for name, cut in slices.items():
            cut_count, count = cut.running(by_arm[name, "count", ""])
            cut_outcome, outcome = cut.running(by_arm[name, "outcome", ""])
            figures = cut.figures(_uplift(cut_outcome, cut_count), _uplift(outcome, count), count, reading.scaling)
            figures["deciles"] = _decile_lift(outcome[:, 0] + outcome[:, 1], count[:, 0] + count[:, 1], centre)
            for column in reading.lines:
                figures[column] = _uplift(by_arm[name, "outcome", column], by_arm[name, "count", column])
            found |= {(name, figure): values for figure, values in figures.items()}
        return found

    drawn = resample({key: it for key, it in tallies.items() if key[1] in ("count", "outcome")}, statistic, resampling)
    members = {
        name: {it: tallies[name, "members", it].sums().astype(np.int64) for it in (*reading.lines, *reading.counted)}
        for name in slices
    }
    if resampling.score_hull:
        shape = Shape.of(sample, max(arms) + 1)
        for name in slices:
            lines = {it: members[name][it] / len(sample) for it in reading.lines}
            for figure, slopes in _slopes(shape, arms, reading, lines).items():
                drawn[name, figure] = replace(drawn[name, figure], slopes=slopes)
    return {
        name: Measured(
            {figure: it for (ranking, figure), it in drawn.items() if ranking == name},
            _truth(cut, {key[1:]: it for key, it in tallies.items() if key[0] == name}, reading),
            cut.units_in_top,
            members[name],
        )
        for name, cut in slices.items()
    }


def _slopes(shape: Shape, arms: tuple[int, int], reading: Reading, lines: Mapping[str, Floats]) -> dict[str, Floats]:
    """By figure. `lines` has each line's share of the sample."""
    control, treated = shape.weights[list(arms)]
    shares = {"top": reading.top / 100, "by_k": np.array(reading.sweep) / 100, "everyone": 1.0, **lines}
    found = {it: shape.slopes(treated, control) / np.maximum(share, 1e-12)[..., None] for it, share in shares.items()}
    curve = found["everyone"] * (1 if reading.scaling == "all-units" else control / (control + treated))
    # In the area under the curve, weights fall evenly from 1 to 0, which makes a typical one 3/4. Over the chord they
    # fall from 1/2 to −1/2, so each arm is on both sides.
    return found | {"curve": curve, "auuc": curve * 3 / 4, "qini": np.full(2, max(curve, key=abs) * 3 / 8)}


def _uplift(outcome: Floats, count: Floats) -> Floats:
    means = ratio(outcome, count)
    return means[:, 1] - means[:, 0]


def _decile_lift(outcome: Floats, count: Floats, centre: float) -> Floats:
    tenths = ratio(np.diff(outcome[:, ::10]), np.diff(count[:, ::10])) + centre
    overall = ratio(outcome[:, -1:], count[:, -1:]) + centre
    return ratio(tenths, np.where(overall > 0, overall, 0.0))


def _truth(cut: _Slices, tallies: Mapping[tuple[str, str], Tallied], reading: Reading) -> dict[str, Floats]:
    if ("effect", "") not in tallies:
        return {}
    cut_effect, effect = cut.running(tallies["effect", ""].sums())
    cut_units, units = cut.running(np.diff(cut.edges).astype(np.float64))
    _, by_arm = cut.running(tallies["count", ""].sums().reshape(2, -1))
    truth = cut.figures(ratio(cut_effect, cut_units), ratio(effect, units), by_arm, reading.scaling)
    return truth | {it: ratio(tallies["effect", it].sums(), tallies["members", it].sums()) for it in reading.lines}


def auc(sample: Sample, score: str) -> tuple[float, float] | None:
    """The area under the ROC curve of a 0/1 "outcome", with DeLong's standard error. None without two of each."""
    # For the zeros and the ones: their number, and the sums of twice the others above each, and of its square.
    # Whole numbers of any size, so that it does not matter how the groups arrive.
    sums = [[0, 0, 0], [0, 0, 0]]
    for _, units, ones in sample.groups(score, "outcome"):
        sides = units - ones, ones
        above = [2 * (earlier[0] + np.cumsum(side)) - side for earlier, side in zip(sums, sides, strict=True)]
        for own, side, others in zip(sums, sides, reversed(above), strict=True):
            terms, others = (side * others)[side > 0].tolist(), others[side > 0].tolist()
            own[:] = own[0] + int(side.sum()), own[1] + sum(terms), own[2] + sum(map(mul, terms, others))
    if min(sums[0][0], sums[1][0]) < 2:
        return None
    variance = sum(
        Fraction(count * second - first**2, count**2 * (count - 1) * (2 * others[0]) ** 2)
        for (count, first, second), others in zip(sums, reversed(sums), strict=True)
    )
    return sums[0][1] / (2 * sums[0][0] * sums[1][0]), sqrt(variance)
