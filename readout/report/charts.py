"""Charts as positions in percent. Their words are HTML, which stays legible at any width."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil, floor, log10

from readout.report.blocks import Block
from readout.report.numbers import Format
from readout.report.phrases import Text

MOST_TICKS = 5


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    form: Format
    room: int = 36
    """How many letters fit along it on a phone."""

    @classmethod
    def over(cls, values: Iterable[float | None], form: Format, *, margin: float = 0.05, room: int = 36) -> "Axis":
        known = [value for value in values if value is not None]
        low, high = min(known, default=0), max(known, default=0)
        if low == high:
            low, high = low - 1 / form.factor, high + 1 / form.factor
        return cls(low - (high - low) * margin, high + (high - low) * margin, form, room)

    def at(self, value: float) -> float:
        return round((value - self.low) / (self.high - self.low) * 100, 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Round values, and fewer of them where their labels are long."""
        power = 10.0 ** floor(log10((self.high - self.low) / MOST_TICKS))
        for step in (power * multiple for multiple in (1, 2, 2.5, 5, 10, 20, 50)):
            values = [at * step for at in range(ceil(self.low / step - 1e-9), floor(self.high / step + 1e-9) + 1)]
            decimals = self.form.exact_decimals(*values)
            labels = [self.form(value, decimals if value else 0) for value in values]
            needed = max(map(len, labels), default=0) + 1
            if len(values) <= 2 or (len(values) <= MOST_TICKS and needed <= self.room * step / (self.high - self.low)):
                break
        return list(zip(map(self.at, values), labels, strict=True))


@dataclass(frozen=True)
class Row:
    label: Text
    value: Text = ""
    aside: Text = ""
    points: Sequence[float] = ()
    span: tuple[float, float] | None = None
    truth: float | None = None
    mark: float | None = None
    """A line of this row's own, such as its cost."""
    style: str = ""
    """Any of "group", "beside" and "absent", and a tone such as "gain". Tones differ in shape as well as colour."""


@dataclass(frozen=True)
class Intervals(Block):
    """One row a value, with the value in words beside it."""

    title: Text
    subtitle: Text
    rows: Sequence[Row]
    form: Format
    lines: Sequence[float] = ()
    """Dashed, across every row."""
    reach: Sequence[float] = ()
    """Further values that the axis must hold."""
    style: str = ""

    @property
    def axis(self) -> Axis:
        values = (value for row in self.rows for value in (*row.points, *(row.span or ()), row.truth, row.mark))
        room = 22 if "compact" in self.style else 36
        return Axis.over([0, *self.lines, *self.reach, *values], self.form, room=room)

    def marks(self, row: Row, axis: Axis) -> Iterator[tuple[str, float, float]]:
        """Each one's kind, place and width."""
        yield from (("line", axis.at(line), 0) for line in (*self.lines, row.mark) if line is not None)
        if row.span:
            start, end = map(axis.at, row.span)
            yield "span", start, round(end - start, 2)
        yield from (("point", axis.at(point), 0) for point in row.points)
        if row.truth is not None:
            yield "truth", axis.at(row.truth), 0


@dataclass(frozen=True)
class Series:
    """A curve with its band. A point that is None is a gap."""

    name: Text
    x: Sequence[float]
    estimate: Sequence[float | None]
    lower: Sequence[float | None] = ()
    upper: Sequence[float | None] = ()
    truth: Sequence[float] = ()


@dataclass(frozen=True)
class Plot(Block):
    """Curves on one set of axes. Plots that are compared share their `y`."""

    title: Text
    subtitle: Text
    alternative: Text
    series: Sequence[Series]
    x: Axis
    y: Axis
    x_title: Text
    values: Block
    chord: bool = False
    """Whether to join the first curve's ends by a dashed line."""
    mark: float | None = None
    """A dashed line at this x."""

    def _runs(self, xs: Sequence[float], ys: Sequence[float | None]) -> list[list[str]]:
        """The stretches where a curve is defined."""
        points = (
            "" if y is None else f"{self.x.at(x):g},{100 - self.y.at(y):.4g}" for x, y in zip(xs, ys, strict=False)
        )
        return [list(run) for defined, run in groupby(points, key=bool) if defined]

    @property
    def paths(self) -> Iterator[tuple[str, str]]:
        """Each one's kind and outline, from the back to the front."""
        yield "grid", "".join(f"M0,{100 - at:.4g}H100" for at, _ in self.y.ticks)
        if self.y.low <= 0:
            yield "zero", f"M0,{100 - self.y.at(0):.4g}H100"
        if self.chord and (runs := self._runs(self.series[0].x, self.series[0].estimate)):
            yield "guide", f"M0,{100 - self.y.at(0):.4g} {runs[-1][-1]}"
        if self.mark is not None:
            yield "guide", f"M{self.x.at(self.mark):g},0V100"
        for at, it in enumerate(self.series):
            edges = zip(self._runs(it.x, it.upper), self._runs(it.x, it.lower), strict=True)
            yield f"band s{at}", "".join(f"M{' '.join([*upper, *reversed(lower)])}Z" for upper, lower in edges)
            # A lone point shows as the round cap of a line of no length.
            for kind, values in ((f"curve s{at}", it.estimate), ("true", it.truth)):
                yield kind, "".join(f"M{' '.join(run)}h0" for run in self._runs(it.x, values))
