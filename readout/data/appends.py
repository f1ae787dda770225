"""Checks that rows were only appended between two interim looks."""

from dataclasses import replace

from readout.data.assembly import Tables
from readout.results.gates import DataIdentity


def changes_since(earlier: DataIdentity, tables: Tables) -> list[str]:
    """How the first rows differ from the earlier table. They are first by `assigned_at`, or else in the file."""
    table, time = tables.tables["data"], tables.plan.data.assigned_at
    order = [table.columns.aliases[time], "_row"] if time else ["_row"]
    first = replace(table, frame=table.frame.sort(*order).head(earlier.tables["data"].rows))
    return earlier.changes_to(DataIdentity(tables={"data": first.identity()}))
