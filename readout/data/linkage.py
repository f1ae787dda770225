"""Record linkage: whether two tables are of one experiment, with rows reordered, dropped, rescaled or renumbered."""

from dataclasses import replace
from math import sqrt

import narwhals as nw
import numpy as np
import pandas as pd

from readout.data.units import Units
from readout.plan import roles
from readout.stats.hashing import seeded_hash

MOST_COMPARED = 200_000
# As Cohen's kappa, and in standard errors: two assignments that were drawn apart never come near either.
LEAST_AGREEMENT, LEAST_EVIDENCE = 0.8, 5
# With fewer units to a bucket, a sketch would tell of single ones.
UNITS_A_BUCKET, FEWEST_BUCKETS, MOST_BUCKETS, SKETCH_SCALE = 8, 32, 512, 10
# Two experiments may well have the same counts of a few values, but not of so many.
MANY_VALUES = 20


def same_experiment(first: Units, second: Units) -> bool:
    """Whether units that can be recognised on both sides are in the same arms.

    Ids alone show nothing, since a simulated world numbers its units from 1 too. A unit is recognised by a value that
    no other has, such as an id or an amount, or else by all of its values together.
    """
    shared = [name for name in first.columns.aliases if second.columns.types.get(name) == first.columns.types[name]]
    values = [name for name in shared if name not in (first.plan.design.arm, second.plan.design.arm)]
    old, new = (_rows(units, values) for units in (first, second))
    unnumbered = [str(at) for at, name in enumerate(values) if name != first.plan.data.unit]
    marks = [*([str(at)] for at in range(len(values))), unnumbered]
    return old.equals(new) or any(_agree(old, new, mark) for mark in marks if mark)


def assignment_sketch(units: Units) -> list[int] | None:
    """In each bucket of ids, the treated less the controls, centred and with a sign that each id draws.

    Two sketches are correlated as far as their studies have the same ids in the same arms.
    """
    buckets = min(2 ** (units.size // UNITS_A_BUCKET).bit_length() // 2, MOST_BUCKETS)
    if not units.plan.data.unit or buckets < FEWEST_BUCKETS:
        return None
    hashed = {"_place": lambda key: seeded_hash(key, seed=0, purpose="sketch") % (2 * MOST_BUCKETS)}
    placed = replace(units, frame=units.engine.with_native(units.frame, "_key", hashed))
    counts = np.zeros((2 * MOST_BUCKETS, 2))
    for (place, treated), count in placed.counts(nw.col("_place"), units.arm != units.plan.design.control).items():
        counts[place, int(treated)] = count
    centred = counts[:, 1] - counts.sum(1) * counts[:, 1].sum() / counts.sum()
    signed = centred[:MOST_BUCKETS] - centred[MOST_BUCKETS:]
    return [round(it) for it in SKETCH_SCALE * signed.reshape(-1, buckets).sum(0)]


def outcome_marks(units: Units) -> list[str]:
    """Digests that show each outcome to be the same in each arm.

    One of many values is known by those alone, in any order and under any ids. Any other needs its ids or its rows.
    """
    rows, marks = units.loaded, list[str]()
    for alias in _outcomes(units):
        values = units.engine.collect(rows.group_by(alias).agg(nw.len()).drop_nulls().head(MANY_VALUES)).num_rows
        for key in [None] if values == MANY_VALUES else ["_key", "_row"] if values > 1 else []:
            marks += _digests(units, [alias], key)
    return list(dict.fromkeys(marks))


def possible_marks(units: Units) -> set[str]:
    """All that `outcome_marks` may have made of these units, under this plan or another."""
    return {mark for key in (None, "_key", "_row") for mark in _digests(units, _outcomes(units), key)}


def _outcomes(units: Units) -> list[str]:
    names = {column for metric in units.plan.metrics.values() for column in metric.columns}
    return [units.columns.aliases[name] for name in sorted({*names, *roles.inputs(units.plan, names)})]


def _digests(units: Units, aliases: list[str], key: str | None) -> list[str]:
    treated = (units.arm != units.plan.design.control).cast(nw.Int32).cast(nw.Int64)  # PostgreSQL needs both
    keyed = units.loaded.select(*aliases, _key=nw.col(key) * 2 + treated if key else treated)
    return units.engine.digests(keyed, aliases)[1]


def _rows(units: Units, names: list[str]) -> pd.DataFrame:
    """Each column under its position, so that no name of the user's is taken for the arm's."""
    wanted = {str(at): units.columns[name] for at, name in enumerate(names)}
    return pd.DataFrame(units.subsample(MOST_COMPARED).rows(wanted | {"arm": units.arm}))


def _agree(old: pd.DataFrame, new: pd.DataFrame, mark: list[str]) -> bool:
    """Whether units that these columns link are in the same arm far more often than by chance (Cohen's kappa)."""
    before, after = (rows.drop_duplicates(mark, keep=False)[[*mark, "arm"]] for rows in (old, new))
    both = before.merge(after, on=mark)
    chance = (both["arm_x"].value_counts(normalize=True) * both["arm_y"].value_counts(normalize=True)).sum()
    if both.empty or not 0 < chance < 1:
        return False
    beyond = (both["arm_x"] == both["arm_y"]).mean() - chance
    return bool(beyond > max(LEAST_AGREEMENT * (1 - chance), LEAST_EVIDENCE * sqrt(chance * (1 - chance) / len(both))))
