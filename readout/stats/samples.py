"""Units as columns of numbers, in memory or in an engine, and exact cuts of their order by a score."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from readout.stats.hashing import seeded_hash
from readout.stats.moments import Array
from readout.stats.resampling import Floats, Ints, Key, Mask, Tallied, Tally

Columns: TypeAlias = Mapping[str, Array]
Tallying: TypeAlias = Callable[[Columns], Iterable[tuple[Key, Tally]]]
"""What some units add to each tally. It gives the same keys and cells for any units, and for none."""

TIES = 2**42
"""A tie-break is below this, which leaves 11 of a double's bits to number the groups of ties."""


def tie_breaks(key: Ints, seed: int) -> Ints:
    """A seeded hash. The key's remainder parts two units that share one, as some among millions do."""
    return np.asarray(seeded_hash(key, seed, "ties") * 2**11 + key % 2039)


@dataclass(frozen=True)
class Located:
    """For each place, the value there, and the places at which that value starts and ends. Past the last it is -inf."""

    value: Floats
    start: Ints
    end: Ints

    def __getitem__(self, at: slice | Mask) -> "Located":
        return Located(self.value[at], self.start[at], self.end[at])


@dataclass(frozen=True)
class Cuts:
    """Points in the order by score, highest first, and then by tie-break. Each lies just above its own unit."""

    points: NDArray[np.complex128]

    @classmethod
    def at(cls, score: Floats, tie: Ints | int) -> "Cuts":
        # NumPy orders complex numbers by their real part, and then by the other.
        return cls(np.asarray(-score + 1j * tie))

    def passed(self, score: Floats, tie: Ints) -> Ints:
        """How many of the cuts, which run from the top down, lie above each unit."""
        return np.searchsorted(self.points, Cuts.at(score, tie).points, side="right")


class Sample(ABC):
    """Places count from the highest value, which is at 0. With a `weight`, a unit takes up that many of them."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def empty(self) -> Columns:
        """The columns, with no units in them."""

    @property
    def cluster(self) -> Ints | None:
        """What `resample` must be told of the units that go together."""
        return None

    @abstractmethod
    def among(self, column: str, values: Sequence[float]) -> "Sample": ...

    @abstractmethod
    def groups(self, column: str, weight: str | None = None) -> Iterator[tuple[Array, Ints, Ints]]:
        """Each value from the highest down, its units and their weight, in one or more stretches."""

    @abstractmethod
    def tallied(self, tallying: Tallying[Key]) -> Mapping[Key, Tallied]:
        """To be resampled by the column "cluster", where there is one."""

    @abstractmethod
    def _tied(self, column: str, values: Floats) -> "Sample":
        """The units with these values, given in rising order. Its "rank" is the value's number × TIES − "tie"."""

    def locate(self, column: str, places: Ints, weight: str | None = None) -> Located:
        return located(self.groups(column, weight), places)

    def cuts(self, column: str, places: Ints, weight: str | None = None, found: Located | None = None) -> Cuts:
        """What has these numbers of places above it. The column "tie" orders the units of one value."""
        found = found or self.locate(column, places, weight)
        tie, inside = np.zeros(len(places), dtype=np.int64), places > found.start
        if (inside := inside & np.isfinite(found.value)).any():
            torn = found[inside]
            values, first, group = np.unique(torn.value, return_index=True, return_inverse=True)
            sizes = (torn.end - torn.start)[first]
            above = sizes.sum() - np.cumsum(sizes)
            ranks = self._tied(column, values).locate("rank", above[group] + places[inside] - torn.start, weight)
            tie[inside] = group * TIES - ranks.value
        return Cuts.at(found.value, tie)


def located(groups: Iterable[tuple[Array, Ints, Ints]], places: Ints) -> Located:
    value, start, end = np.full(len(places), -np.inf), np.zeros_like(places), np.zeros_like(places)
    above = 0
    for values, _, weights in groups:
        ends = above + np.cumsum(weights)
        here = (places >= above) & (places < ends[-1])
        at = np.searchsorted(ends, places[here], side="right")
        value[here], start[here], end[here] = values[at], ends[at] - weights[at], ends[at]
        above = ends[-1]
    start[places >= above] = end[places >= above] = above
    return Located(value, start, end)


@dataclass(frozen=True, repr=False)
class InMemory(Sample):
    columns: Columns

    def __len__(self) -> int:
        return len(self.columns["tie"])

    @property
    def empty(self) -> Columns:
        return self._where(slice(0)).columns

    @property
    def cluster(self) -> Ints | None:
        return self.columns.get("cluster")

    def _where(self, units: Mask | slice) -> "InMemory":
        return InMemory({name: values[units] for name, values in self.columns.items()})

    def among(self, column: str, values: Sequence[float]) -> "InMemory":
        return self._where(np.isin(self.columns[column], values))

    def groups(self, column: str, weight: str | None = None) -> Iterator[tuple[Array, Ints, Ints]]:
        values, weights = np.unique(self.columns[column], return_counts=True)
        counts = weights.copy()
        if weight:
            weights[:] = 0
            np.add.at(weights, np.searchsorted(values, self.columns[column]), self.columns[weight].astype(np.int64))
        if len(values):
            yield values[::-1], counts[::-1], weights[::-1]

    def tallied(self, tallying: Tallying[Key]) -> Mapping[Key, Tallied]:
        return dict(tallying(self.columns))

    def _tied(self, column: str, values: Floats) -> "InMemory":
        tied = self.among(column, values.tolist()).columns
        return InMemory({**tied, "rank": np.searchsorted(values, tied[column]) * TIES - tied["tie"]})


def cuts_passed(score: Floats, tie: Ints, places: Ints) -> Ints:
    """For each of these units, how many of the places, given in rising order, are at or above its own."""
    return InMemory({"score": score, "tie": tie}).cuts("score", places).passed(score, tie)
