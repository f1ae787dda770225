"""From a plan's tables to one table of units: events joined, columns derived and exclusions marked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import narwhals as nw
import pandas as pd

from readout.data import files
from readout.data.columns import Columns, utc
from readout.data.engines import Engine, Frame, open_engine
from readout.data.engines.embedded import Embedded
from readout.data.summing import folds
from readout.errors import DataError
from readout.plan import roles
from readout.plan.columns import EventColumn, Events
from readout.plan.schema import Plan
from readout.results.gates import DataIdentity, TableIdentity

MICROSECONDS_A_DAY = 86_400_000_000


@dataclass(frozen=True)
class Table:
    engine: Engine
    frame: Frame
    columns: Columns
    unit: str | None

    def to_pandas(self) -> pd.DataFrame:
        table = self.engine.in_order(self.frame.drop("_key"), ["_row"]).drop_columns("_row")
        rows: pd.DataFrame = table.to_pandas()
        return rows.set_axis(list(self.columns.aliases), axis="columns")

    def identity(self) -> TableIdentity:
        aliases = {name: "_key" if name == self.unit else alias for name, alias in self.columns.aliases.items()}
        rows, digests = self.engine.digests(self.frame, list(aliases.values()))
        return TableIdentity(rows=rows, columns=dict(zip(aliases, digests, strict=True)))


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
            self.tables[section] = Table(self.engine, loaded.frame, columns, unit)

    @cached_property
    def identity(self) -> DataIdentity:
        return DataIdentity(tables={section: table.identity() for section, table in self.tables.items()})

    @cached_property
    def hashes(self) -> dict[str, str]:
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
        for name, events in plan.events.items():
            frame = self._with_events(frame, columns, name, events)
        for name in roles.derivation_order(plan):
            values, kind = columns.derived(plan.derived[name])
            frame = frame.with_columns(values.alias(columns.add(name, kind)))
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
        data = self.plan.data
        unit = columns.aliases[data.unit or ""]
        remaining = nw.col("_removed").is_null().cast(nw.Int64)
        if rule == "drop-all":
            seen = remaining.sum().over(unit)
        else:
            order = [columns.aliases[data.assigned_at]] if data.assigned_at else []
            seen = remaining.cum_sum().over(unit, order_by=[*order, "_row"])
        return (seen > 1) & ~nw.col(unit).is_null()

    def _with_events(self, frame: Frame, columns: Columns, name: str, events: Events) -> Frame:
        table, data = self.tables[f"events.{name}"], self.plan.data
        log, unit = table.columns, columns.aliases[data.unit or ""]
        facts = self._checked_log(name, events, table)
        start = columns[data.assigned_at].dt.timestamp("us") if data.assigned_at else nw.lit(0)
        units = frame.select(_unit_row="_row", _unit=unit, _start=start)
        joined = table.frame.drop("_key").join(units, left_on=log.aliases[table.unit or ""], right_on="_unit")
        if facts["rows"] and not self.engine.row(joined.head(1), {"rows": nw.len()})["rows"]:
            expected, remedy = "ids that [data] also has", "Check `unit`, and that both tables spell ids alike."
            raise DataError.at(f"[events.{name}]", expected=expected, found="none", remedy=remedy)

        def counted(rule: EventColumn) -> nw.Expr:
            inside = log.holds(rule.where) if rule.where else nw.lit(True)
            if events.time and data.assigned_at:
                after = log[events.time].dt.timestamp("us") - nw.col("_start")
                inside &= (after >= 0) & (after < round(rule.days * MICROSECONDS_A_DAY) if rule.days else True)
            return inside

        terms: dict[str, nw.Expr] = {}
        made = []
        for column, rule in events.columns.items():
            alias = columns.add(column, "number")
            value = log[rule.of] if rule.of else nw.lit(1.0, nw.Float64())
            bound = facts[log.aliases[rule.of]] or 0 if rule.of else 1
            high, low = folds(nw.when(counted(rule)).then(value), bound, facts["rows"])
            blank = nw.when(counted(rule) & value.is_null()).then(1)
            terms |= {f"{alias}_high": high, f"{alias}_low": low, f"{alias}_blank": blank}
            total = (nw.col(f"{alias}_high") + nw.col(f"{alias}_low")).fill_null(0.0)
            total = (total > 0).cast(nw.Float64) if rule.take == "any" else total
            # An event with no amount leaves its unit's total unknown, which the metric's `missing` then governs.
            made.append(nw.when(nw.col(f"{alias}_blank").fill_null(0) == 0).then(total).alias(alias))
        totals = joined.select("_unit_row", **terms).group_by("_unit_row").agg(nw.col(*terms).sum())
        frame = frame.join(totals, left_on="_row", right_on="_unit_row", how="left").with_columns(*made).drop(*terms)
        if days := max(rule.days or 0 for rule in events.columns.values()):
            through = utc(events.complete_through, f"[events.{name}]") if events.complete_through else facts["last"]
            end = nw.lit(through, nw.Datetime("us")).dt.timestamp("us")
            unfinished = (start + round(days * MICROSECONDS_A_DAY) > end).fill_null(through is None)
            frame = frame.with_columns(_unfinished=nw.col("_unfinished") | unfinished)
        return frame

    def _checked_log(self, name: str, events: Events, table: Table) -> dict[str, Any]:
        log = table.columns
        amounts = {log.aliases[rule.of]: log[rule.of].abs().max() for rule in events.columns.values() if rule.of}
        times = {"last": log[events.time].max(), "untimed": log[events.time].null_count()} if events.time else {}
        facts = self.engine.row(table.frame, {"rows": nw.len()} | amounts | times)
        if facts.get("untimed"):
            where, remedy = f'[events.{name}], column "{events.time}"', "Fill them in, or remove those events."
            raise DataError.at(
                where, expected="a time for each event", found=f"{facts['untimed']:,} empty", remedy=remedy
            )
        return facts
