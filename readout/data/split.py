"""The holdout: who is in it, its seal, and the views on either side of it."""

import hashlib
from dataclasses import replace
from functools import cached_property, partial

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readout.data import variables
from readout.data.engines import Frame
from readout.data.streamed_rows import ID_ORDER, Reader, Streamed, covariate
from readout.data.units import Units
from readout.data.views import Rows, Training
from readout.errors import DataError
from readout.plan.targeting import Targeting
from readout.results.gates import Seal
from readout.stats.hashing import PRIME, seeded_hash
from readout.stats.moments import Array

MOST_RESAMPLED_UNITS = 500_000
MOST_PERMUTED_UNITS = 5_000_000

Holdout = Rows | Streamed


class Split:
    def __init__(self, units: Units, targeting: Targeting) -> None:
        self._units, self._plan, self._targeting, self._engine = units, units.plan, targeting, units.engine

    @cached_property
    def _frame(self) -> Frame:
        """Every unit, with `_held`."""
        (units, is_held), holdout = held(self._units, self._targeting), self._targeting.holdout
        # By unit even in a clustered design: a sample of whole clusters could be one cluster.
        lots = {"_lot": partial(seeded_hash, seed=self._plan.seed, purpose="training")}
        frame = self._engine.with_native(units.frame, "_key", lots)
        if holdout.column or holdout.path or holdout.method == "hash":
            return frame.with_columns(_held=is_held)
        marks = pa.schema({"_row": pa.int64(), "_mark": pa.int64()})
        marked = self._engine.mapped(frame.select("_row"), partial(_marked, self._permuted(), marks), marks)
        return frame.join(marked, "_row").with_columns(_held=nw.col("_mark") == 1)

    def _permuted(self) -> Array:
        """The rows that a seeded permutation of each arm holds out, in rising order."""
        units, design = self._units, self._plan.design
        if units.size > MOST_PERMUTED_UNITS:
            where, remedy = 'method = "permutation"', 'It lists every unit in memory. Use method = "hash".'
            raise DataError.at(
                where, expected=f"at most {MOST_PERMUTED_UNITS:,} units", found=f"{units.size:,}", remedy=remedy
            )
        wanted = {"row": nw.col("_row"), "arm": units.arm}
        roster = units.rows(wanted | ({"cluster": nw.col("_cluster_key")} if design.cluster else {}))
        drawn = roster.get("cluster", np.arange(units.size))
        rng, chosen = np.random.default_rng(self._plan.seed), []
        for arm in design.arms:
            members = np.unique(drawn[roster["arm"] == arm])
            chosen.append(rng.permutation(members)[: round(self._targeting.holdout.share * len(members))])
        return np.sort(roster["row"][np.isin(drawn, np.concatenate(chosen))])

    def seal(self) -> Seal:
        self._refuse_torn_clusters()
        self._refuse_gaps()
        units, arms = replace(self._units, frame=self._frame), self._plan.design.arms
        counts = units.counts(nw.col("_held"), units.arm)
        training, holdout = ({arm: counts.get((held, arm), 0) for arm in arms} for held in (False, True))
        return Seal(sha256=self._digest(), training=training, holdout=holdout)

    def _refuse_torn_clusters(self) -> None:
        if not (self._plan.design.cluster and (self._targeting.holdout.column or self._targeting.holdout.path)):
            return
        sides = self._frame.group_by("_cluster_key", "_held").agg(nw.len()).group_by("_cluster_key").agg(sides=nw.len())
        if torn := self._engine.row(sides.filter(nw.col("sides") > 1), {"torn": nw.len()})["torn"]:
            found, remedy = f"{torn:,} on both sides", "Hold out whole clusters, or let `share` draw the holdout."
            raise DataError.at("The holdout", expected="each cluster wholly in or out", found=found, remedy=remedy)

    def _refuse_gaps(self) -> None:
        """Training would not see a gap in the holdout, which would then be opened in vain."""
        needed = {it.column: "score" for it in self._targeting.rankings.values() if it.column}
        needed |= {self._targeting.truth.effect: "true effect"} if self._targeting.truth else {}
        for column, what in needed.items():
            if gaps := self._units.profile(column).missing:
                expected, remedy = f"a {what} for every unit", f"Give those units a {what}, or exclude them."
                raise DataError.at(f'Column "{column}"', expected=expected, found=f"{gaps:,} empty", remedy=remedy)

    def _digest(self) -> str:
        held = self._frame.filter(nw.col("_held")).select(**self._ids)
        if self._plan.data.unit:
            held = self._engine.bytewise(held, "id")
        digest, comma = hashlib.sha256(), b""
        for batch in filter(len, self._engine.batches(held.sort(ID_ORDER))):
            ids = pa.ListArray.from_arrays([0, len(batch)], batch["id"].cast(pa.string()))
            digest.update(comma + pc.binary_join(ids, ",")[0].as_buffer().to_pybytes())
            comma = b","
        return digest.hexdigest()

    @property
    def _ids(self) -> dict[str, nw.Expr]:
        unit = self._plan.data.unit
        ids = self._units.columns[unit] if unit else nw.col("_row")
        return dict(zip(ID_ORDER, (ids.str.len_chars() if unit else nw.lit(0), ids), strict=True))

    def training(self) -> Training:
        """At most `training_units` of the training rows."""
        rows, cap = self._trained
        return Training(rows if cap is None else replace(rows, outcome=np.minimum(rows.outcome, cap)))

    @cached_property
    def _training(self) -> Streamed:
        return self._observed(~nw.col("_held"), None, {})

    @property
    def training_rows(self) -> int:
        return len(self._training)

    @cached_property
    def _trained(self) -> tuple[Rows, float | None]:
        """The rows uncapped, and the cap. It comes from them alone, so that no holdout outcome reaches a model."""
        metric = self._plan.metrics[self._targeting.metric]
        rows = self._training.sampled(self._targeting.training_units)
        cap, share = metric.caps[0]
        return rows, variables.quantile_cap(np.sort(rows.outcome[rows.outcome != 0]), share) if share else cap

    def holdout(self) -> Holdout:
        """In memory, unless the plan names buckets."""
        return self._holdout

    @cached_property
    def _holdout(self) -> Holdout:
        units, truth, metric = self._units, self._targeting.truth, self._plan.metrics[self._targeting.metric]
        known = {"effect": units.columns[truth.effect]} if truth else {}
        known |= {"type": units.level(truth.type)} if truth and truth.type else {}
        holdout = self._observed(
            nw.col("_held"), self._trained[1] if metric.cap_quantile else metric.caps[0].value, known
        )
        if self._targeting.buckets:
            return holdout
        if len(holdout) > MOST_RESAMPLED_UNITS:
            expected = f"at most {MOST_RESAMPLED_UNITS:,} units to resample one by one"
            remedy = "Add `buckets = 1_000` under [targeting], so that sums by bucket are resampled."
            raise DataError.at("The holdout", expected=expected, found=f"{len(holdout):,}", remedy=remedy)
        return holdout.rows()

    def held_out(self) -> Streamed:
        """Every unit of the holdout. One that lacks the targeting's outcome may yet have been harmed."""
        return self._streamed(self._frame.filter(nw.col("_held")), {})

    def everyone(self) -> Streamed:
        """Every unit, with no outcome."""
        return self._streamed(self._frame, {})

    def _observed(self, side: nw.Expr, cap: float | None, more: dict[str, nw.Expr]) -> Streamed:
        (outcome,) = variables.outcome(self._units, self._plan.metrics[self._targeting.metric], [cap])
        frame = self._frame.filter(side if outcome.complete else side & ~outcome.values.is_null())
        return self._streamed(frame, more | {"outcome": outcome.values})

    def _streamed(self, frame: Frame, more: dict[str, nw.Expr]) -> Streamed:
        units, design, reader = self._units, self._plan.design, self._reader
        wanted = self._ids | {"key": nw.col("_key"), "lot": nw.col("_lot"), "arm": units.arm}
        wanted |= {"cluster": nw.col("_cluster_key")} if design.error_groups else {}
        wanted |= {"block": units.columns[design.block]} if design.block and reader.blocks else {}
        wanted |= {alias: covariate(units, name) for name, alias in reader.covariates.items()}
        return Streamed(self._engine, frame.select(**wanted, **more), reader)

    @cached_property
    def _reader(self) -> Reader:
        units, design = self._units, self._plan.design
        covariates = {name: f"x{at}" for at, name in enumerate(self._targeting.covariates)}
        blocks: list[str] = list(design.block_allocation)
        counts = {}
        if design.shares() is None:
            counts = units.counts(units.columns[design.block] if design.block else nw.lit(""), units.arm)
            blocks = sorted({block for block, _ in counts}) if design.block else []

        def chances(block: str) -> list[float]:
            if planned := design.shares(block):
                return list(planned.values())
            sizes = [counts.get((block, arm), 0) for arm in design.arms]
            return [size / (sum(sizes) or 1) for size in sizes]

        return Reader(covariates, design.arms, blocks, np.array([chances(block) for block in (*blocks, "")]))


def held(units: Units, targeting: Targeting) -> tuple[Units, nw.Expr]:
    """With a test that holds for the holdout. In place of a permutation it gives a hashed holdout of the same share."""
    holdout = targeting.holdout
    if holdout.column or holdout.path:
        return units, units.columns[holdout.column] == 1 if holdout.column else nw.col("_appended")
    units, lot = units.hashed("holdout")
    return units, lot < int(holdout.share * PRIME)


def _marked(held: Array, schema: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([batch["_row"], np.isin(batch["_row"].to_numpy(), held).astype(np.int64)], schema=schema)
