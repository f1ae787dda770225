"""A sample that stays in the engine. Counts and sums by bucket leave it, and the few scores that lie around a cut."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import frexp, isfinite, isqrt, ldexp

import narwhals as nw
import numpy as np
import pyarrow as pa

from readout.data.engines import Engine, Frame
from readout.data.step_functions import step_function
from readout.errors import DataError
from readout.stats.moments import Array
from readout.stats.resampling import Bucketed, Floats, Ints, Key, Tallied, Tally
from readout.stats.samples import TIES, Columns, Located, Sample, Tallying, located

# Finding this many places, as a curve does, moves as many counts of bins as it does values within them.
USUAL_PLACES = 100
# So few rows are fetched at once and sorted here, which on a cluster takes one job in place of several.
FEW_ROWS = 100_000


@dataclass(frozen=True)
class Extent:
    """Bounds on the size and on each column of a sample, which hold for any subset of it too."""

    units: int
    ranges: Mapping[str, tuple[float, float]]


@dataclass(frozen=True, repr=False)
class StoredSample(Sample):
    """A `Sample` whose rows are a frame in the engine."""

    engine: Engine
    frame: Frame
    aliases: Mapping[str, str]
    """By column, its name in the frame, so that no name of the user's reaches a query."""
    schema: pa.Schema
    part_of: Extent | None = None

    @classmethod
    def made(
        cls, engine: Engine, frame: Frame, function: Callable[[pa.RecordBatch], Columns], like: Columns
    ) -> "StoredSample":
        """Store what a function makes of each batch. `like` is its result for some units, for its names and types."""
        aliases = {name: f"s{at}" for at, name in enumerate(like)}
        schema = pa.schema({aliases[name]: pa.from_numpy_dtype(values.dtype) for name, values in like.items()})
        return cls(engine, engine.mapped(frame, partial(_as_batch, function, schema), schema), aliases, schema)

    def mapped(self, function: Callable[[Columns], Columns]) -> "StoredSample":
        names = list(self.aliases)
        return self.made(self.engine, self.frame, lambda it: function(_as_columns(names, it)), function(self.empty))

    def __getitem__(self, column: str) -> nw.Expr:
        return nw.col(self.aliases[column])

    @cached_property
    def _extent(self) -> Extent:
        if self.part_of:
            return self.part_of
        lows = {f"{it}_low": nw.col(it).min() for it in self.aliases.values()}
        highs = {f"{it}_high": nw.col(it).max() for it in self.aliases.values()}
        found = self.engine.row(self.frame, {"units": nw.len()} | lows | highs)
        return Extent(
            found["units"], {name: (found[f"{it}_low"], found[f"{it}_high"]) for name, it in self.aliases.items()}
        )

    @cached_property
    def _size(self) -> int:
        return int(self.engine.row(self.frame, {"units": nw.len()})["units"]) if self.part_of else self._extent.units

    def __len__(self) -> int:
        return self._size

    @property
    def empty(self) -> Columns:
        return _as_columns(list(self.aliases), pa.RecordBatch.from_pylist([], self.schema))

    def among(self, column: str, values: Sequence[float]) -> "StoredSample":
        return replace(self, frame=self.frame.filter(self[column].is_in(values)), part_of=self._extent)

    def _tied(self, column: str, values: Floats) -> "StoredSample":
        offset = step_function(self[column], values[1:].tolist(), range(0, len(values) * TIES, TIES))
        ranked = self.among(column, values.tolist()).frame.with_columns(rank=offset - self["tie"])
        extent = Extent(self._extent.units, {"rank": (-TIES, len(values) * TIES)})
        return replace(self, frame=ranked, aliases={**self.aliases, "rank": "rank"}, part_of=extent)

    def _weighted(self, column: str, weight: str | None) -> Frame:
        each = self[weight].cast(nw.Int64) if weight else nw.lit(1, nw.Int64())
        return self.frame.select(value=self[column].cast(nw.Float64), weight=each)

    def _grouped(self, frame: Frame, by: str, most: int) -> Iterator[tuple[Array, Ints, Ints]]:
        sums = frame.group_by(by).agg(nw.col("weight").sum(), units=nw.len())
        sums = sums.select(by, nw.col("units", "weight").cast(nw.Int64))
        parts: Iterable[pa.Table | pa.RecordBatch]
        if most <= FEW_ROWS:
            parts = [self.engine.collect(sums).sort_by([(by, "descending")])]
        else:
            parts = self.engine.batches(sums.sort(by, descending=True))
        for part in filter(len, parts):
            yield part[by].to_numpy(), part["units"].to_numpy(), part["weight"].to_numpy()

    def groups(self, column: str, weight: str | None = None) -> Iterator[tuple[Array, Ints, Ints]]:
        return self._grouped(self._weighted(column, weight), "value", self._extent.units)

    @cached_property
    def _histograms(self) -> dict[tuple[str, str | None], list[tuple[Array, Ints, Ints]]]:
        return {}

    def locate(self, column: str, places: Ints, weight: str | None = None) -> Located:
        """Order statistics, by counting in bins of equal width and sorting only the bins that hold a place.

        Skew costs time, never memory.
        """
        if self._extent.units <= FEW_ROWS:
            return super().locate(column, places, weight)
        (low, high), count = self._extent.ranges[column], isqrt(USUAL_PLACES * self._extent.units)
        number = ((nw.col("value") - float(low)) / max((high - low) / count, 1e-200)).floor().cast(nw.Int64)
        frame = self._weighted(column, weight).with_columns(bin=number)
        if (column, weight) not in self._histograms:
            self._histograms[column, weight] = list(self._grouped(frame, "bin", count))
        bins = located(histogram := self._histograms[column, weight], places)
        wanted, first, of_place = np.unique(bins.value, return_index=True, return_inverse=True)
        sizes = (bins.end - bins.start)[first]
        skipped = bins.start - (sizes.sum() - np.cumsum(sizes))[of_place]
        numbers = [int(it) for it in wanted if np.isfinite(it)]
        if not numbers:
            return bins
        inside = sum(int(units[np.isin(each, numbers)].sum()) for each, units, _ in histogram)
        found = located(self._grouped(frame.filter(nw.col("bin").is_in(numbers)), "value", inside), places - skipped)
        return Located(found.value, found.start + skipped, found.end + skipped)

    def tallied(self, tallying: Tallying[Key]) -> Mapping[Key, Tallied]:
        """Exact sums by cell and bucket, in one scan. The column "cluster" numbers the buckets from 0."""
        cells = {key: tally.cells for key, tally in tallying(self.empty)}
        buckets, bits = int(self._extent.ranges["cluster"][1]) + 1, 53 - self._extent.units.bit_length()
        parts = self.engine.summed(self.frame, partial(_by_bucket, tallying, list(self.aliases), buckets, bits))
        sums = [np.zeros(size * buckets) for size in (1, *cells.values())]
        for at, place in sorted(parts):
            part = parts.pop((at, place))
            sums[at][: len(part)] += part
        filled = sums[0] > 0
        return {key: Bucketed(it.reshape(-1, buckets)[:, filled]) for key, it in zip(cells, sums[1:], strict=True)}


def _as_columns(names: Sequence[str], batch: pa.RecordBatch) -> Columns:
    return {name: values.to_numpy() for name, values in zip(names, batch.columns, strict=True)}


def _as_batch(
    function: Callable[[pa.RecordBatch], Columns], schema: pa.Schema, batch: pa.RecordBatch
) -> pa.RecordBatch:
    return pa.record_batch(list(function(batch).values()), schema=schema)


def _by_bucket(
    tallying: Tallying[Key], names: Sequence[str], buckets: int, bits: int, batch: pa.RecordBatch
) -> Iterator[tuple[tuple[int, int], Floats]]:
    """By tally and digit, the sums by cell and bucket. Tally 0 counts the units."""
    columns = _as_columns(names, batch)
    yield (0, 0), np.bincount(columns["cluster"]).astype(np.float64)
    for at, (_, tally) in enumerate(tallying(columns), start=1):
        adding = np.flatnonzero(tally.value)
        cell = tally.cell[adding] * buckets + columns["cluster"][adding]
        for place, digit in _digits(tally.value[adding], bits):
            yield (at, place), Tally(cell, 0, digit).sums()


def _digits(values: Floats, bits: int) -> Iterator[tuple[int, Floats]]:
    """Each value's digits in base 2^bits, which add without rounding. Unlike `summing.folds`, it needs no bound."""
    while largest := float(np.max(np.abs(values), initial=0)):
        if not isfinite(largest):
            raise DataError(
                "The holdout has a value too large to sum. Check the outcome, and what the learners predict."
            )
        place = (frexp(largest)[1] - 1) // bits
        step = ldexp(1, max(place * bits, -1074))
        digit = np.trunc(values / step) * step
        yield place, digit
        values = values - digit
