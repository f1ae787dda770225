"""The rows of a study's source tables, as parsed: all of them, or those of a seeded sample of its ids."""

import narwhals as nw
import pandas as pd

from readout.data.assembly import Tables
from readout.data.engines import Frame
from readout.data.files import HOLDOUT_TABLE

MOST_UNITS = 200_000
# Of any one table, since a unit may have many events, and exclusions may leave few of many rows.
MOST_ROWS = 2_000_000


def sample_size(tables: Tables, units: int) -> int:
    """How many of the study's units to recompute."""
    largest = max(table.rows for table in tables.identity.tables.values())
    return min(units, MOST_UNITS, max(units * MOST_ROWS // max(largest, 1), 1))


def source_rows(tables: Tables, keys: Frame | None) -> dict[str, pd.DataFrame]:
    """Each table by its section, indexed by row position. A holdout's own file follows the rows of [data].

    `keys` are those of a sample of the ids, each of which keeps all of its rows and events.
    """
    plan, engine, found = tables.plan, tables.engine, {}
    for section, table in tables.tables.items():
        frame = table.frame
        if section == HOLDOUT_TABLE:
            frame = frame.with_columns(nw.col("_row") + tables.identity.tables["data"].rows)
            frame = frame if plan.data.unit else frame.with_columns(_key=nw.col("_row"))
        frame = frame if keys is None else frame.join(keys, on="_key", how="semi")
        # Where rows have no position, their cells put them in order.
        cells = [] if plan.data.ordered or section != "data" else list(table.columns.aliases.values())
        collected = engine.in_order(frame.drop("_key"), cells)
        rows = collected.to_pandas(split_blocks=True, self_destruct=True).set_index("_row")
        rows = rows.reset_index(drop=True) if cells else rows
        rows = rows.rename(columns={alias: name for name, alias in table.columns.aliases.items()})
        zoned = [name for name, clock in table.columns.clocks.items() if clock.zoned]
        found[section] = rows.assign(**{name: rows[name].dt.tz_localize("UTC") for name in zoned})
    if HOLDOUT_TABLE in found:
        found["data"] = pd.concat([found["data"], found.pop(HOLDOUT_TABLE)])
    return found
