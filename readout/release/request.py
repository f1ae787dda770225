"""What a release is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Request:
    """What is None is taken from [targeting.audience]."""

    destination: str | None = None
    policy: str | None = None
    by: str | None = None
    suppress: Sequence[str] = ()
    """Honoured beside the plan's and those of earlier releases, and never in place of them."""
    hold_back: float | None = None
    merge: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By new name, the levels of `by` that it joins."""
    approver: str | None = None
    data: Path | None = None
    """New units to draw the audience from, in place of the study's own."""
    opt_outs: Sequence[Path] = ()
    """Files of ids to suppress."""
    reading: Mapping[str, object] = field(default_factory=dict)
    """Keys of [data] that differ for `data`."""
