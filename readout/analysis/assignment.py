"""The gate on the draw: that the data has the drawn units, in the drawn arms, and analyses no other."""

from collections.abc import Sequence
from itertools import accumulate

import narwhals as nw
import pyarrow as pa
import pyarrow.compute as pc

from readout.data import rosters
from readout.data.exclusions import IMMATURE, REMOVED, REPEAT, planned_arm
from readout.data.units import Units
from readout.errors import listed
from readout.record.draws import DRAWN, Draw
from readout.results.gates import Check

SHOWN = 5


def as_drawn(units: Units, draws: Sequence[Draw], store: rosters.Store, *, final: bool) -> Check | None:
    """Short of the `final` look, units may be absent. None where it takes a roster that the store lacks.

    Data that is just the drawn units passes by the ledger's digests alone, so a clone needs no roster.
    """
    plan, design = units.plan, draws[0].design
    if not plan.data.unit:
        return Check(key=DRAWN, faults=1, found="no `unit` under [data], by which to know the drawn units")
    # An amendment may have changed these, which the ledger shows.
    same = {
        role: name for role in ("block", "cluster") if (name := getattr(design, role)) == getattr(plan.design, role)
    }
    labels = rosters.labels(units.columns, id=plan.data.unit, block=same.get("block"), cluster=same.get("cluster"))
    marks = {"analysed": REMOVED.fill_null(IMMATURE) == IMMATURE, "repeat": REMOVED.fill_null(0) == REPEAT}
    frame = units.loaded.with_columns(**labels, **marks, arm=planned_arm(plan, units.columns))
    rows = units.engine.collect(frame.select(*rosters.ROSTER.names, *marks).filter(~nw.col("id").is_null()))
    rows = rows.cast(pa.schema([*rosters.ROSTER, *((it, pa.bool_()) for it in marks)]))
    sums = [it % rosters.MODULUS for it in accumulate(int(draw.digest, 16) for draw in draws)]
    if rosters.digest(rows.filter(pc.field("arm").is_valid() & ~pc.field("repeat"))) in sums[-1 if final else 0 :]:
        return Check(key=DRAWN, faults=0)
    kept = [store.read(draw) for draw in draws]
    return None if any(it is None for it in kept) else _compared(rows, kept, list(same), final=final)


def _compared(rows: pa.Table, kept: list[pa.Table], same: list[str], *, final: bool) -> Check:
    while not final and kept and not pc.any(rosters.among(kept[-1], rows)).as_py():
        kept = kept[:-1]  # a batch that is still to come
    drawn = rosters.union(kept)
    theirs, analysed = rosters.beside(rows, drawn), rows["analysed"]
    # An excluded unit counts against an arm in the flow, so one of its rows must have the right one, if any has an arm.
    excused = pc.and_not(rosters.among(rows, rows.filter(pc.equal(rows["arm"], theirs["arm"]))), analysed)
    wrong = {"in another arm than was drawn": pc.and_not(pc.not_equal(rows["arm"], theirs["arm"]), excused)}
    wrong |= {f"in another {it}": pc.and_(analysed, pc.not_equal(rows[it], theirs[it])) for it in same}
    wrong["analysed but never drawn"] = pc.and_(analysed, theirs["id"].is_null())
    faults = {words: ids for words, test in wrong.items() if len(ids := rows["id"].filter(test).unique())}
    waiting, absent = not faults, rosters.without(drawn, rows)["id"].unique()
    if len(absent) and final:
        faults["drawn but not in the data"] = absent
    if not faults:
        return Check(key=DRAWN, faults=0, found=f"{_units(absent)} drawn but not in this look" if len(absent) else None)
    counts = {f"{_units(ids)} {words}": ids for words, ids in faults.items()}
    return Check(
        key=DRAWN,
        faults=sum(map(len, faults.values())),
        found="; ".join(f"{words} ({listed(ids.sort().to_pylist(), SHOWN)})" for words, ids in counts.items()),
        public="; ".join(counts),
        waiting=waiting or None,
    )


def _units(ids: pa.Array) -> str:
    return f"{len(ids):,} unit{'' if len(ids) == 1 else 's'}"
