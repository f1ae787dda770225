"""Sums of hashes, by which later data is recognised though it is no longer the same. They hold no outcome by arm."""

from readout.results.estimates import Result


class EventFingerprint(Result):
    """Of the events of one look's units, in buckets by their hash and, in a large table, by their day."""

    columns: list[str]
    until: int | None = None
    """The last time that it covers, in microseconds from 1970."""
    days: int
    parts: int
    counts: list[int]
    sums: list[str]


class Fingerprints(Result):
    assignment: list[int] | None = None
    """A count sketch of which id is in the control (Charikar, Chen and Farach-Colton 2002)."""
    events: dict[str, EventFingerprint] | None = None
    rows: EventFingerprint | None = None
    """Of [data] itself, if `assigned_at` makes it a log whose rows can arrive late."""
