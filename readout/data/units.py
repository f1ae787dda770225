"""The study's units. Hands out counts and moments, and rows only to the few jobs that need them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readout.data.assembly import Assembled, Tables
from readout.data.clocks import day_of
from readout.data.columns import MISSING_LEVEL, Columns
from readout.data.engines import Engine, Frame
from readout.data.exclusions import IMMATURE, REMOVED
from readout.data.summing import Group, Variable, moments_by, require_moderate
from readout.errors import DataError
from readout.plan import roles
from readout.plan.base import MOST_LEVELS, natural_order
from readout.plan.schema import Plan
from readout.stats.hashing import PRIME, seeded_hash
from readout.stats.moments import Array, Moments

Purpose = Literal["holdout", "calibration", "bootstrap", "subsample"]
# Beyond this, summing every metric in every segment costs more than a second scan.
MOST_GROUPS_BY_SEGMENT = 12


def in_level_order(name: str, values: Iterable[str]) -> list[str]:
    if len(levels := set(values)) > MOST_LEVELS:
        remedy = "Group its values with `cases` under [derived], or leave it out."
        raise DataError.at(f'column "{name}"', expected=f"at most {MOST_LEVELS:,} levels", found="more", remedy=remedy)
    return sorted(levels, key=lambda level: (natural_order(level), level))


@dataclass(frozen=True)
class Profile:
    missing: int
    low: float
    high: float


@dataclass(frozen=True)
class Cells:
    """Each group's moments by (cell, arm), where a cell is one combination of the keys."""

    keys: list[Array]
    moments: dict[Group, Moments]

    @classmethod
    def of(cls, keys: Sequence[pa.ChunkedArray], arms: list[str], flat: Mapping[Group, Moments]) -> "Cells":
        """From moments by each combination of the keys, in order. The last key is the arm."""
        arm, labels = pc.index_in(keys[-1], pa.array(arms)).to_numpy(), [key.to_numpy() for key in keys[:-1]]
        starts = np.arange(len(arm)) == 0
        for label in labels:
            starts[1:] |= label[1:] != label[:-1]
        cell, spread = np.cumsum(starts) - 1, {}
        for group, found in flat.items():
            sums = np.zeros((max(int(starts.sum()), 1), len(arms), found.sums.shape[-1]))
            sums[cell, arm] = found.sums
            spread[group] = Moments(sums, found.origin)
        return cls([label[starts] for label in labels], spread)


@dataclass(frozen=True, repr=False)
class Units:
    plan: Plan
    engine: Engine
    columns: Columns
    assembled: Assembled
    loaded: Frame
    """Every row, excluded ones too."""
    frame: Frame
    most: int | None = None
    """For a part of the units, how many the whole has: enough to sum by, without a scan to count the part."""

    @classmethod
    def of(cls, tables: Tables) -> "Units":
        assembled = tables.assembled()
        loaded = assembled.frame
        return cls(tables.plan, tables.engine, assembled.columns, assembled, loaded, loaded.filter(REMOVED.is_null()))

    @cached_property
    def enrolled(self) -> "Units":
        """With the units whose windows are still open, which a look leaves out."""
        if not (self.plan.looks and self.plan.follow_up):
            return self
        return replace(self, frame=self.loaded.filter(REMOVED.fill_null(IMMATURE) == IMMATURE))

    def where(self, keep: nw.Expr) -> "Units":
        return replace(self, frame=self.frame.filter(keep), most=self.most or self.size)

    def of_arm(self, arm: int) -> "Units":
        return self.where(self.arm == self.plan.design.arms[arm])

    def having(self, variables: Group) -> "Units":
        tests = [~it.values.is_null() for it in variables if not it.complete]
        return self.where(nw.all_horizontal(*tests, ignore_nulls=False)) if tests else self

    def with_columns(self, named: Mapping[str, nw.Expr]) -> "Units":
        return replace(self, frame=self.frame.with_columns(**named), most=self.most or self.size)

    def new_names(self, count: int) -> list[str]:
        return [f"_held{at}" for at in range(len(self.frame.columns), len(self.frame.columns) + count)]

    def holding(self, values: Sequence[nw.Expr]) -> tuple["Units", list[nw.Expr]]:
        """With these values as columns, so that expressions which use them often stay small."""
        named = dict(zip(self.new_names(len(values)), values, strict=True))
        return self.with_columns(named) if named else self, [nw.col(name) for name in named]

    def looking_up(self, keys: Sequence[tuple[nw.Expr, pa.Array]], tables: Mapping[str, Array]) -> "Units":
        """With each table as a column, in which a unit finds the entry at its own keys' place, or none."""
        on = {f"_on{at}": key for at, key in enumerate(keys)}
        table = self.engine.uploaded(pa.table({name: values for name, (_, values) in on.items()} | {**tables}))
        keyed = self.with_columns({name: key for name, (key, _) in on.items()})
        return replace(keyed, frame=keyed.frame.join(table, on=list(on), how="left").drop(*on))

    def hashed(self, purpose: Purpose) -> tuple["Units", nw.Expr]:
        """With a seeded number below PRIME that the units of a cluster share, unless it is to sample them by."""
        # A sample is by unit, or a study of a few huge clusters would keep none.
        key = "_cluster_key" if self.plan.design.cluster and purpose != "subsample" else "_key"
        (name,), formula = self.new_names(1), partial(seeded_hash, seed=self.plan.seed, purpose=purpose)
        frame = self.engine.with_native(self.frame, key, {name: formula})
        return replace(self, frame=frame, most=self.most or self.size), nw.col(name)

    def sampled(self, most: int) -> "Units":
        """Those among about this many of the whole study's units, chosen by the seed."""
        units, lot = self.hashed("subsample")
        return units.where(lot < PRIME * most // (self.most or self.size))

    def subsample(self, most: int) -> "Units":
        """The same, stored for many scans."""
        if self.size <= most:
            return self
        if most not in self._subsamples:
            chosen = self.frame.join(self.sampled_keys(most), on="_key", how="semi")
            self._subsamples[most] = replace(self, frame=self.engine.stored(chosen))
        return self._subsamples[most]

    @cached_property
    def _subsamples(self) -> dict[int, "Units"]:
        return {}

    @cached_property
    def sampled_keys(self) -> Callable[[int], Frame]:
        """Of excluded rows too. A join on them is quicker than a filter, before which DuckDB computes every column."""
        keys = replace(self, frame=self.loaded.select("_key"), most=self.most or self.size)
        return cache(lambda most: self.engine.stored(keys.sampled(most).frame.select("_key")))

    @property
    def arm(self) -> nw.Expr:
        return self.columns[self.plan.design.arm]

    @property
    def enrolment_day(self) -> nw.Expr:
        """In days from 1970, by the calendar of the plan's zone."""
        assigned = self.assembled.assigned
        return day_of(assigned.on(assigned.local_to(assigned.clock))) if assigned else nw.lit(0)

    @cached_property
    def _binary(self) -> set[str]:
        """The columns that a gate holds to 0 and 1."""
        return set(roles.binary(self.plan))

    @cached_property
    def _facts(self) -> dict[str, Any]:
        facts = {"size": nw.len()}
        for name, alias in self.columns.aliases.items():
            facts[f"{alias}_present"] = nw.col("_key" if name == self.plan.data.unit else alias).count()
            if self.columns.types[name] == "number" and name not in self._binary:
                facts |= {f"{alias}_low": nw.col(alias).min(), f"{alias}_high": nw.col(alias).max()}
        return self.engine.row(self.frame, facts)

    @property
    def size(self) -> int:
        return int(self._facts["size"])

    def profile(self, name: str) -> Profile:
        alias = self.columns.aliases[name]
        low, high = (self._facts.get(f"{alias}_{end}") or 0.0 for end in ("low", "high"))
        high = 1.0 if name in self._binary else high
        require_moderate(max(low, high, key=abs), name, "data")
        return Profile(self.size - self._facts[f"{alias}_present"], low, high)

    def counts(self, *keys: nw.Expr, excluded_too: bool = False) -> dict[tuple[Any, ...], int]:
        table = self._counted(self.loaded if excluded_too else self.frame, keys)
        return {tuple(row[:-1]): row[-1] for row in zip(*table.to_pydict().values(), strict=True)}

    def _counted(self, frame: Frame, keys: Sequence[nw.Expr]) -> pa.Table:
        named = {f"k{at}": key for at, key in enumerate(keys)}
        return self.engine.in_order(frame.select(**named).group_by(*named).agg(nw.len()), list(named))

    @cached_property
    def crosstab(self) -> Callable[..., pa.Table]:
        """In order, each combination of these columns and the arm, and its number of units. Any cell may be empty."""
        return cache(lambda *names: self._counted(self.frame, [*(self.columns[it] for it in names if it), self.arm]))

    def tally_by(self, column: str, test: nw.Expr) -> tuple[Array, Array]:
        """For each value of a column, how many units of the planned arms the test holds for, and how many there are."""
        marked = self.frame.filter(self.arm.is_in(self.plan.design.arms)).select(
            value=self.columns[column], hits=test.cast(nw.Int32)
        )
        table = self.engine.in_order(marked.group_by("value").agg(nw.col("hits").sum(), nw.len()), ["value"])
        return table["hits"].cast(pa.int64()).to_numpy(), table["len"].to_numpy()

    def offenders(self, tests: Mapping[str, nw.Expr]) -> dict[str, tuple[int, int | None]]:
        """For each test, how many units it holds for, and the position of the first."""
        if not tests:
            return {}
        marked = self.frame.select(**{f"t{at}": nw.when(test).then("_row") for at, test in enumerate(tests.values())})
        facts = {f"{name}_n": nw.col(name).count() for name in marked.columns}
        row = self.engine.row(marked, facts | {name: nw.col(name).min() for name in marked.columns})
        return {key: (row[f"t{at}_n"], row[f"t{at}"]) for at, key in enumerate(tests)}

    def totals(self, values: Sequence[nw.Expr]) -> list[float]:
        """The engine's own sums, whose last digits depend on the order of the rows."""
        frame = self.frame.select(**{f"v{at}": it for at, it in enumerate(values)})
        return [it or 0.0 for it in self.engine.row(frame, {it: nw.col(it).sum() for it in frame.columns}).values()]

    def is_indicator(self, name: str) -> bool:
        """Whether a numeric column holds only 0 and 1."""
        return name in self._binary or not self.offenders({name: ~self.columns[name].is_in([0.0, 1.0])})[name][0]

    def spread_over(self, column: str, other: nw.Expr) -> tuple[int, int]:
        """How many values of a column occur with several values of another, and how many occur with any."""
        pairs = self.frame.select(value=self.columns[column], other=other).drop_nulls()
        ends = pairs.group_by("value").agg(low=nw.col("other").min(), high=nw.col("other").max())
        marked = ends.select(spread=nw.when(nw.col("low") != nw.col("high")).then(1))
        found = self.engine.row(marked, {"spread": nw.col("spread").count(), "present": nw.len()})
        return found["spread"], found["present"]

    def repeats(self, column: str) -> int:
        """How many values of a column have more than one row."""
        keyed = column == self.plan.data.unit and not self.profile(column).missing
        if keyed and self.engine.distinct_keys(self.frame, self.size):
            return 0
        sizes = self.frame.group_by(self.columns.aliases[column], drop_null_keys=True).agg(nw.len())
        return int(self.engine.row(sizes.filter(nw.col("len") > 1), {"n": nw.len()})["n"])

    def level(self, name: str) -> nw.Expr:
        label = self.columns.label(name)
        return label.fill_null(MISSING_LEVEL) if self.profile(name).missing else label

    @cached_property
    def levels(self) -> Callable[[str], list[str]]:
        return cache(self._levels)

    def _levels(self, name: str) -> list[str]:
        sizes = self.frame.select(level=self.level(name)).group_by("level").agg(nw.len())
        return in_level_order(name, self.engine.collect(sizes.head(MOST_LEVELS + 1))["level"].to_pylist())

    def variable(self, name: str, fill: float | None = None) -> Variable:
        profile, binary = self.profile(name), name in self._binary
        if fill is None or not profile.missing:
            return Variable(name, self.columns[name], profile.low, profile.high, binary, not profile.missing)
        low, high = min(profile.low, fill), max(profile.high, fill)
        return Variable(f"{name} or {fill}", self.columns[name].fill_null(fill), low, high, binary and fill in (0, 1))

    def computed(self, expressions: Mapping[str, nw.Expr]) -> list[Variable]:
        """Variables whose limits are not known beforehand, and take a scan."""
        if not expressions:
            return []
        frame = self.frame.select(**{f"v{at}": values for at, values in enumerate(expressions.values())})
        facts = {"size": nw.len()}
        for it in frame.columns:
            facts |= {f"{it}_low": nw.col(it).min(), f"{it}_high": nw.col(it).max(), it: nw.col(it).count()}
        found = self.engine.row(frame, facts)
        return [
            Variable(
                name, values, found[f"{it}_low"] or 0.0, found[f"{it}_high"] or 0.0, False, found[it] == found["size"]
            )
            for it, (name, values) in zip(frame.columns, expressions.items(), strict=True)
        ]

    def moments(self, groups: Sequence[Group], *keys: nw.Expr, by_arm: bool = True) -> Cells:
        """One scan for all groups. Without `by_arm` the arms are pooled into one, and never read."""
        groups = list(dict.fromkeys(groups))
        by = {f"_k{at}": key for at, key in enumerate([*keys, self.arm if by_arm else nw.lit("")])}
        found_keys, flat = moments_by(self.engine, self.frame, groups, by, self.most or self.size)
        return Cells.of(found_keys, self.plan.design.arms if by_arm else [""], dict(zip(groups, flat, strict=True)))

    @cached_property
    def census(self) -> Callable[..., Cells]:
        """The cells of these columns, and their sizes by arm."""
        return cache(self._census)

    def _census(self, *names: str | None) -> Cells:
        *keys, sizes = self.crosstab(*names).columns
        counts = Moments(sizes.to_numpy().astype(float)[:, None], np.zeros(0))
        return Cells.of(keys, self.plan.design.arms, {(): counts})

    @property
    def design_keys(self) -> list[nw.Expr]:
        return [self.columns[name] for name in (self.plan.design.block, self.plan.design.error_groups) if name]

    def by_design(self, groups: Sequence[Group]) -> Cells:
        """Moments by the design's own cells: its blocks, its clusters, or the whole sample."""
        design = self.plan.design
        if self.plan.segments and not self.design_keys and any(groups) and len(groups) <= MOST_GROUPS_BY_SEGMENT:
            finest = self.by_segment(groups).moments
            return Cells([], {group: finest[group].pooled(0, keep=True) for group in groups})
        return (
            self.moments(groups, *self.design_keys) if any(groups) else self.census(design.block, design.error_groups)
        )

    @cached_property
    def _segment_scans(self) -> list[Cells]:
        return []

    def by_segment(self, groups: Sequence[Group]) -> Cells:
        """Moments by all segments at once, and then by the design's cells. One scan serves effects and segments."""
        if done := next((it for it in self._segment_scans if it.moments.keys() >= set(groups)), None):
            return done
        cuts = self.plan.segments.columns if self.plan.segments else []
        # Refuses a column of ids or amounts before it makes a cell of every unit.
        first = self.frame.select(**{f"k{at}": self.level(name) for at, name in enumerate(cuts)}).head(20 * MOST_LEVELS)
        for name, cells in zip(cuts, self.engine.collect(first).columns, strict=True):
            in_level_order(name, cells.unique().to_pylist())
        self._segment_scans.append(self.moments(groups, *map(self.level, cuts), *self.design_keys))
        return self._segment_scans[-1]

    def rows(self, values: Mapping[str, nw.Expr]) -> dict[str, Array]:
        """In id order, with whole-number ids by value; or in file order where the plan names no id."""
        unit = self.plan.data.unit
        order = {"_size": self.columns[unit].str.len_chars(), "_id": self.columns[unit]} if unit else {"_id": "_row"}
        aliases = {f"r{at}": expression for at, expression in enumerate(values.values())}
        table = self.engine.in_order(self.frame.select(**aliases, **order), list(order))
        return {name: table[alias].to_numpy() for name, alias in zip(values, aliases, strict=True)}

    def ascending(self, group: Group) -> Array:
        """By unit and variable, the group's values where all are present, in an order that the file cannot affect."""
        frame = self.frame.select(**{f"v{at}": variable.values for at, variable in enumerate(group)}).drop_nulls()
        values = np.column_stack([column.to_numpy() for column in self.engine.collect(frame).columns])
        return np.sort(values, axis=0) if len(group) == 1 else values[np.lexsort(values.T[::-1])]
