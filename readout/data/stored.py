"""A sample that stays in the engine. Counts and sums by bucket leave it, and the few scores that lie around a cut."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import frexp, isqrt, ldexp

import narwhals as nw
import numpy as np
import pyarrow as pa

from readout.data.engines import Engine, Frame
from readout.stats.moments import Array
from readout.stats.resampling import Bucketed, Floats, Ints, Key, Tallied, Tally
from readout.stats.samples import TIES, Columns, Located, Sample, Tallying, located

# Finding this many places, as a curve does, moves as many counts of bins as it does values within them.
USUAL_PLACES = 100


@dataclass(frozen=True, repr=False)
class Stored(Sample):
    engine: Engine
    frame: Frame
    aliases: Mapping[str, str]
    """By column, its name in the frame, so that no name of the user's reaches a query."""
    schema: pa.Schema

    @classmethod
    def made(
        cls, engine: Engine, frame: Frame, function: Callable[[pa.RecordBatch], Columns], like: Columns
    ) -> "Stored":
        """`like` is what the function makes of some units, for its names and types."""
        aliases = {name: f"s{at}" for at, name in enumerate(like)}
        schema = pa.schema({aliases[name]: pa.from_numpy_dtype(values.dtype) for name, values in like.items()})
        return cls(engine, engine.mapped(frame, partial(_as_batch, function, schema), schema), aliases, schema)

    def mapped(self, function: Callable[[Columns], Columns]) -> "Stored":
        names = list(self.aliases)
        return self.made(self.engine, self.frame, lambda it: function(_as_columns(names, it)), function(self.empty))

    def __getitem__(self, column: str) -> nw.Expr:
        return nw.col(self.aliases[column])

    @cached_property
    def _size(self) -> int:
        return int(self.engine.row(self.frame, {"units": nw.len()})["units"])

    def __len__(self) -> int:
        return self._size

    @property
    def empty(self) -> Columns:
        return _as_columns(list(self.aliases), pa.RecordBatch.from_pylist([], self.schema))

    def among(self, column: str, values: Sequence[float]) -> "Stored":
        return replace(self, frame=self.frame.filter(self[column].is_in(values)))

    def _tied(self, column: str, values: Floats) -> "Stored":
        def offset(low: int, high: int) -> nw.Expr:
            if high - low == 1:
                return nw.lit(low * TIES, nw.Int64())
            middle = (low + high) // 2
            return (
                nw.when(self[column] < float(values[middle])).then(offset(low, middle)).otherwise(offset(middle, high))
            )

        ranked = self.among(column, values.tolist()).frame.with_columns(rank=offset(0, len(values)) - self["tie"])
        return replace(self, frame=ranked, aliases={**self.aliases, "rank": "rank"})

    def _weighted(self, column: str, weight: str | None) -> Frame:
        each = self[weight].cast(nw.Int64) if weight else nw.lit(1, nw.Int64())
        return self.frame.select(value=self[column].cast(nw.Float64), weight=each)

    def _grouped(self, frame: Frame, by: str = "value") -> Iterator[tuple[Array, Ints, Ints]]:
        sums = frame.group_by(by).agg(nw.col("weight").sum(), units=nw.len())
        ordered = sums.select(by, nw.col("units", "weight").cast(nw.Int64)).sort(by, descending=True)
        for batch in filter(len, self.engine.batches(ordered)):
            yield batch[by].to_numpy(), batch["units"].to_numpy(), batch["weight"].to_numpy()

    def groups(self, column: str, weight: str | None = None) -> Iterator[tuple[Array, Ints, Ints]]:
        return self._grouped(self._weighted(column, weight))

    def locate(self, column: str, places: Ints, weight: str | None = None) -> Located:
        """Count by bins of equal width, and sort only the bins that hold a place. Skew costs time, never memory."""
        frame, value = self._weighted(column, weight), nw.col("value")
        facts = self.engine.row(frame, {"low": value.min(), "high": value.max(), "units": nw.len()})
        if not facts["units"]:
            return located([], places)
        width = max((facts["high"] - facts["low"]) / isqrt(USUAL_PLACES * facts["units"]), 1e-300)
        frame = frame.with_columns(bin=((value - facts["low"]) / width).floor().cast(nw.Int64))
        bins = located(self._grouped(frame, "bin"), places)
        wanted, first, of_place = np.unique(bins.value, return_index=True, return_inverse=True)
        sizes = (bins.end - bins.start)[first]
        skipped = bins.start - (sizes.sum() - np.cumsum(sizes))[of_place]
        numbers = [int(it) for it in wanted if np.isfinite(it)]
        if not numbers:
            return bins
        found = located(self._grouped(frame.filter(nw.col("bin").is_in(numbers))), places - skipped)
        return Located(found.value, found.start + skipped, found.end + skipped)

    def tallied(self, tallying: Tallying[Key]) -> Mapping[Key, Tallied]:
        """In one scan. The column "cluster" numbers the buckets from 0."""
        cells = {key: tally.cells for key, tally in tallying(self.empty)}
        facts = self.engine.row(self.frame, {"last": self["cluster"].max(), "units": nw.len()})
        buckets, bits = facts["last"] + 1, 53 - facts["units"].bit_length()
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
        place = (frexp(largest)[1] - 1) // bits
        step = ldexp(1, max(place * bits, -1074))
        digit = np.trunc(values / step) * step
        yield place, digit
        values = values - digit
