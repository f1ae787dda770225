"""Units that stay in the engine, and are seen as `Rows` a batch at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from readout.data.engines import Engine, Frame
from readout.data.stored_sample import StoredSample
from readout.data.units import Units
from readout.data.views import Rows
from readout.plan.base import MOST_LEVELS
from readout.stats.moments import Array
from readout.stats.samples import Columns

# Ids of digits then come in the order of their values.
ID_ORDER = ["id_length", "id"]


@dataclass(frozen=True, repr=False)
class Reader:
    """Turns a batch of the frame's columns into `Rows`. It holds no engine, so it can be sent to another machine."""

    covariates: Mapping[str, str]
    """By name, the column of the frame."""
    arms: list[str]
    blocks: list[str]
    chances: Array
    """By block and arm. The last row serves any block that is not listed."""

    def arm(self, rows: pa.Table | pa.RecordBatch) -> Array:
        """Each row's arm, as its position in `arms`."""
        return _positions(rows["arm"], self.arms)

    def chance(self, rows: pa.Table | pa.RecordBatch) -> Array:
        """Each row's assignment probabilities, as (rows, arms)."""
        return np.asarray(
            self.chances[_positions(rows["block"], self.blocks) if self.blocks else np.zeros(len(rows), int)]
        )

    def __call__(self, rows: pa.Table | pa.RecordBatch) -> Rows:
        def column(name: str) -> Any:
            return _values(rows[name]) if name in rows.column_names else None

        outcome = column("outcome")
        return Rows(
            covariates=covariates_of(rows, self.covariates),
            key=column("key"),
            cluster=column("cluster"),
            arm=self.arm(rows),
            chance=self.chance(rows),
            outcome=np.full(len(rows), np.nan) if outcome is None else outcome,
            true_effect=column("effect"),
            true_type=column("type"),
        )


def covariate(units: Units, name: str) -> nw.Expr:
    """A column as the models take it: numbers, or else levels."""
    return units.columns[name] if units.columns.types[name] == "number" else units.level(name)


def covariates_of(rows: pa.Table | pa.RecordBatch, aliases: Mapping[str, str]) -> pd.DataFrame:
    """A batch's `covariate` columns, as in `Rows`."""
    return pd.DataFrame({name: _values(rows[alias]) for name, alias in aliases.items()}, range(len(rows)))


def id_of(units: Units) -> nw.Expr:
    """Each unit's id, or else its row's position, as text."""
    return units.columns[unit] if (unit := units.plan.data.unit) else nw.col("_row").cast(nw.String)


def _positions(values: pa.Array | pa.ChunkedArray, among: list[str]) -> Array:
    return np.asarray(pc.index_in(values, pa.array(among, values.type)).fill_null(len(among)), dtype=np.int64)


def _values(values: pa.Array | pa.ChunkedArray) -> Any:
    if pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
        return values.to_numpy(zero_copy_only=False)
    levels = sorted(pc.unique(values).to_pylist())
    return pd.Categorical.from_codes(_positions(values, levels), pd.Index(levels))


@dataclass(frozen=True, repr=False)
class Streamed:
    """A holdout or training set that stays in the engine, with the interface of `Rows`.

    The frame has the reader's columns, ID_ORDER, and "lot": a seeded hash by which units are sampled.
    """

    engine: Engine
    frame: Frame
    reader: Reader

    @cached_property
    def _size(self) -> int:
        return int(self.engine.row(self.frame, {"units": nw.len()})["units"])

    def __len__(self) -> int:
        return self._size

    def rows(self) -> Rows:
        """Every unit in memory, in id order."""
        return self.reader(self.engine.in_order(self.frame.drop("lot"), ID_ORDER))

    def sampled(self, most: int) -> Rows:
        """A simple random sample of at most `most` units, which is the same in any row order."""
        if len(self) <= most:
            return self.rows()
        lots = StoredSample(self.engine, self.frame, {"lot": "lot"}, pa.schema({"lot": pa.int64()}))
        (first_left_out,) = lots.locate("lot", np.array([most])).value
        return replace(self, frame=self.frame.filter(nw.col("lot") > int(first_left_out))).rows()

    def distinct(self, name: str) -> pd.DataFrame:
        """The distinct values of one covariate."""
        return pd.DataFrame({name: self._distinct(self.reader.covariates[name])})

    def true_types(self) -> list[str]:
        return list(self._distinct("type").categories) if "type" in self.frame.columns else []

    def _distinct(self, column: str) -> Any:
        return _values(self.engine.collect(self.frame.group_by(column).agg(nw.len()).head(MOST_LEVELS + 1))[column])

    def assigned(self, *, clusters: bool) -> tuple[Array, Array]:
        """By arm, the observed and the expected number of units or clusters."""
        cells = ["arm", "block"] if self.reader.blocks else ["arm"]
        things = self.frame.group_by(*cells, "cluster").agg(nw.len()) if clusters else self.frame
        counted = self.engine.in_order(things.group_by(*cells).agg(things=nw.len()), cells)
        counts = counted["things"].to_numpy()
        expected = (self.reader.chance(counted) * counts[:, None]).sum(axis=0)
        return np.bincount(self.reader.arm(counted), counts, len(expected)).astype(np.int64), expected

    def mapped(self, function: Callable[[Rows], Columns]) -> StoredSample:
        """Apply a function to each batch, and store the columns that it returns."""
        frame, of_batch = self.frame.drop("lot", *ID_ORDER), partial(_of_batch, function, self.reader)
        return StoredSample.made(self.engine, frame, of_batch, of_batch(self.engine.collect(frame.head(1))))


def _of_batch(function: Callable[[Rows], Columns], reader: Reader, batch: pa.RecordBatch) -> Columns:
    return function(reader(batch))
