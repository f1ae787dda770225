"""Distinct rows and repeated keys."""

import narwhals as nw

from readout.data.engines import Engine, Frame


def distinct(frame: Frame) -> Frame:
    """By hashing. Narwhals' `unique` numbers the rows in a window, which sorts them all."""
    return frame.group_by(frame.columns).agg(nw.len()).drop("len")


def shares_keys(engine: Engine, frame: Frame) -> bool:
    """Whether any two rows have the same `_key`."""
    keys = frame.select("_key").drop_nulls()
    return not engine.distinct_keys(keys, engine.row(keys, {"rows": nw.len()})["rows"])
