"""Comparing a recomputed result with the recorded one: its numbers, ids, statuses and verdicts, and not its wording."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from math import isclose
from statistics import NormalDist
from typing import Any

from packaging.version import Version
from pydantic_core import to_jsonable_python

from readout.record.canonical import described
from readout.results.estimates import DIGEST, WORDING, Curve, Descriptive, Estimate, Result, Since

SHARE_OF_STANDARD_ERROR = 0.01
# For a number with no standard error, as a share of its size. A learner's figures move by whole units changing places.
SHARE_OF_SIZE, SHARE_OF_SIZE_IF_FITTED = 1e-4, 0.01
FITTED = ("selection", "holdout", "card", "decision")
LAST_DIGIT, ALMOST_ZERO = 2e-9, 1e-9
MOST_SHOWN = 7
LOCATIONS = ("estimate", "value", "lower", "upper", "se", "truth")

# Whether a recomputed number is near enough to the recorded one.
Near = Callable[[float, float], bool]


@dataclass(frozen=True)
class Difference:
    path: str
    """Such as "H1.lower". What has an id is named by it."""
    recorded: Any
    recomputed: Any
    negligible: bool = False
    """Whether it is no more than another machine, or another version of a library, may cause."""

    def __str__(self) -> str:
        sides = (to_jsonable_python(side, exclude_none=True) for side in (self.recorded, self.recomputed))
        return described(self.path, *sides)


def compare(recorded: Any, recomputed: Any, release: str, stage: str = "", path: str = "") -> list[Difference]:
    """`release` made the record, which therefore lacks the fields that came later."""
    share = SHARE_OF_SIZE_IF_FITTED if stage in FITTED else SHARE_OF_SIZE
    walk = _Walk(release, partial(_near_in_size, share))
    return list(walk.values(recorded, recomputed, path, walk.near))


def listing(found: list[Difference], most: int = MOST_SHOWN) -> list[str]:
    """The larger differences first, and among them the estimates: their limits and p-values move with them."""
    ordered = sorted(found, key=lambda it: (it.negligible, not it.path.endswith(".estimate")))
    lines = list(dict.fromkeys(f"  {it}" for it in ordered))
    return lines[:most] + ([f"  and {len(lines) - most:,} more"] if len(lines) > most else [])


@dataclass(frozen=True)
class _Walk:
    release: str
    near: Near

    def values(self, old: Any, new: Any, path: str, near: Near | list[Near]) -> Iterator[Difference]:
        if old == new:
            return
        if isinstance(old, Result) and isinstance(new, Result):
            yield from self._results(old, new, path)
        elif isinstance(old, dict) and isinstance(new, dict):
            for key in old | new:
                yield from self.values(old.get(key), new.get(key), f"{path}.{key}".lstrip("."), near)
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for at, pair in enumerate(zip(old, new, strict=True)):
                yield from self.values(*pair, f"{path}[{at + 1}]", near[at] if isinstance(near, list) else near)
        else:
            numbers = all(isinstance(it, int | float) and not isinstance(it, bool) for it in (old, new))
            yield Difference(path, old, new, numbers and not isinstance(near, list) and near(old, new))

    def _results(self, old: Result, new: Result, path: str) -> Iterator[Difference]:
        if (name := getattr(old, "id", None)) and name == getattr(new, "id", None):
            path = name
        if type(old) is not type(new):
            yield Difference(f"{path}.status", _status(old), _status(new))
            return
        for name, is_digest in _compared_fields(type(old), self.release):
            before, after, place = getattr(old, name), getattr(new, name), f"{path}.{name}".lstrip(".")
            if name == "se" and before is None:
                continue  # release 0.1.0 gave none for two proportions
            if before != after and is_digest:
                yield Difference(place, before, after, negligible=True)
            elif before != after:
                yield from self.values(before, after, place, self._tolerance(old, name))

    def _tolerance(self, recorded: Result, field: str) -> Near | list[Near]:
        if field in ("p_value", "p_adjusted"):
            return _near_as_z_scores
        if field in LOCATIONS and isinstance(recorded, Curve):
            limits = zip(recorded.lower, recorded.upper, strict=True)
            return [self._within_error(lower, upper, recorded.level) for lower, upper in limits]
        if field in LOCATIONS and isinstance(recorded, Estimate | Descriptive):
            return self._within_error(recorded.lower, recorded.upper, recorded.level, getattr(recorded, "se", None))
        return self.near

    def _within_error(
        self, low: float | None, high: float | None, level: float | None, se: float | None = None
    ) -> Near:
        """Where no standard error is recorded, the interval's width gives one."""
        if low is None or high is None or level is None:
            return self.near
        error = se or (high - low) / 2 / NormalDist().inv_cdf((1 + level) / 2)
        return partial(isclose, rel_tol=LAST_DIGIT, abs_tol=SHARE_OF_STANDARD_ERROR * error)


@cache
def _compared_fields(kind: type[Result], release: str) -> list[tuple[str, bool]]:
    """Each one's name, and whether it is a digest of floating-point numbers."""
    found = []
    for name, field in kind.model_fields.items():
        newer = any(isinstance(it, Since) and Version(release) < Version(it.release) for it in field.metadata)
        if not newer and WORDING not in field.metadata:
            found.append((name, DIGEST in field.metadata))
    return found


def _status(figure: Result) -> str:
    return "estimated" if isinstance(figure, Estimate | Descriptive) else "not estimable"


def _near_in_size(share: float, old: float, new: float) -> bool:
    if isinstance(old, int) and share < SHARE_OF_SIZE_IF_FITTED:
        return False  # a count that no model had a hand in
    return abs(new - old) < max(share * abs(old), ALMOST_ZERO)


def _near_as_z_scores(old: float, new: float) -> bool:
    before, after = (-NormalDist().inv_cdf(min(max(p, 1e-300), 1) / 2) for p in (old, new))
    return abs(after - before) < SHARE_OF_STANDARD_ERROR * max(before, 1)
