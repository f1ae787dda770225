"""From a plan's tables to one table of units: events joined, columns derived and exclusions marked."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import narwhals as nw

from readout.data import files
from readout.data.columns import Columns
from readout.data.engines import Frame, open_engine
from readout.data.engines.embedded import Embedded
from readout.data.events import with_events
from readout.data.table import Table, refuse_near_misses
from readout.plan import roles
from readout.plan.columns import Events
from readout.plan.schema import Plan
from readout.results.gates import DataIdentity


class Tables:
    """Every table of a study, as read. `frames` stand in for sources, by the name of their section."""

    def __init__(self, plan: Plan, folder: Path, data_folders: Sequence[Path], frames: Mapping[str, object]) -> None:
        self.plan, self.engine = plan, Embedded() if "data" in frames else open_engine(plan.data)
        self.files: dict[str, Path] = {}
        self.tables: dict[str, Table] = {}
        for section, source in files.sources(plan):
            if isinstance(source, Events):
                wanted, unit = roles.to_read_of_events(plan, source), source.unit or plan.data.unit
            else:
                first = self.tables.get("data")
                wanted, unit = first.columns.types if first else roles.to_read(plan), plan.data.unit
            if isinstance(self.engine, Embedded) and section in frames:
                loaded = self.engine.load_frame(frames[section], wanted, unit=unit)
            else:
                file = files.locate(source, folder, data_folders)
                self.files |= {section: file} if file else {}
                loaded = self.engine.load(source, file, folder, wanted, section=section, unit=unit)
            columns = Columns()
            for name, kind in zip(wanted, loaded.types, strict=True):
                columns.add(name, kind)
            frame, arm = loaded.frame, plan.design.arm
            arms = (
                columns.respelled(arm, plan.design.arms) if arm in wanted and not isinstance(source, Events) else None
            )
            self.tables[section] = Table(
                self.engine, frame if arms is None else frame.with_columns(arms), columns, unit
            )

    @cached_property
    def identity(self) -> DataIdentity:
        """Each table's row count and column digests, to which a recording is bound."""
        return DataIdentity(tables={section: table.identity() for section, table in self.tables.items()})

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Each file's SHA-256, by the name of its section."""
        return {section: files.file_sha256(file) for section, file in self.files.items()}

    def assembled(self) -> tuple[Frame, Columns]:
        """Every row, with `_key`, `_appended`, `_unfinished`, and in `_removed` the first exclusion that applies."""
        plan, first = self.plan, self.tables["data"]
        columns = Columns(dict(first.columns.aliases), dict(first.columns.types))
        frame = first.frame.with_columns(_appended=nw.lit(False))
        if second := self.tables.get(files.HOLDOUT_TABLE):
            before = self.engine.row(frame, {"rows": nw.len()})["rows"]
            frame = nw.concat([frame, second.frame.with_columns(nw.col("_row") + before, _appended=nw.lit(True))])
        frame = frame.with_columns(_unfinished=nw.lit(False), _removed=nw.lit(None, nw.Int32()))
        for name in plan.events:
            frame = with_events(
                Table(self.engine, frame, columns, plan.data.unit), plan, name, self.tables[f"events.{name}"]
            )
        for name in roles.derivation_order(plan):
            values, kind = columns.derived(plan.derived[name])
            frame = frame.with_columns(values.alias(columns.add(name, kind)))
        refuse_near_misses(Table(self.engine, frame, columns, plan.data.unit), roles.conditions(plan))
        for index, exclusion in enumerate(plan.exclusions):
            applies = columns.holds(exclusion.when) if exclusion.when else self._repeated(columns, exclusion.repeats)
            frame = frame.with_columns(_applies=applies & nw.col("_removed").is_null())
            removed = nw.when("_applies").then(nw.lit(index, nw.Int32())).otherwise("_removed")
            frame = frame.with_columns(_removed=removed).drop("_applies")
        if plan.events or any(exclusion.repeats for exclusion in plan.exclusions):
            frame = self.engine.stored(frame)
        if not plan.data.unit:
            frame = frame.with_columns(_key=nw.col("_row"))
        if groups := plan.design.error_groups:
            frame = self.engine.keyed(frame, columns.aliases[groups], "_cluster_key")
        return frame, columns

    def _repeated(self, columns: Columns, rule: str | None) -> nw.Expr:
        """Whether a `repeats` exclusion removes the row: any row of a repeated id, or any but its first."""
        data = self.plan.data
        unit = columns.aliases[data.unit or ""]
        remaining = nw.col("_removed").is_null().cast(nw.Int32)
        if rule == "drop-all":
            seen = remaining.sum().over(unit)
        else:
            order = [columns.aliases[data.assigned_at]] if data.assigned_at else []
            seen = remaining.cum_sum().over(unit, order_by=[*order, "_row"])
        return (seen > 1) & ~nw.col(unit).is_null()
