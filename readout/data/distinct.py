"""A frame's rows by hashing: the distinct ones, those that share a key, and partitions by key."""

import narwhals as nw

from readout.data.engines import Engine, Frame


def distinct(frame: Frame) -> Frame:
    """Narwhals' `unique` numbers the rows in a window, which sorts them all."""
    return frame.group_by(frame.columns).agg(nw.len()).drop("len")


def shares_keys(engine: Engine, frame: Frame) -> bool:
    """Whether any two rows have the same `_key`."""
    keys = frame.select("_key").drop_nulls()
    return not engine.distinct_keys(keys, engine.row(keys, {"rows": nw.len()})["rows"])


def partitions(engine: Engine, frame: Frame, count: int) -> list[Frame]:
    """By `_key`, with the rows that have none in the first. The prime evens out ids that go up in steps."""
    marked = engine.with_native(frame, "_key", {"_part": lambda key: key % 1_000_003 % count})
    return [marked.filter(nw.col("_part").fill_null(0) == at).drop("_part") for at in range(count)]
