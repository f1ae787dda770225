"""`readout.Study`: a study as notebooks and its own tests see it."""

import json
import re
import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from pydantic_core import PydanticSerializationError, to_jsonable_python

from readout import progress
from readout.data.files import sources
from readout.errors import ChangedError, HaltError, NotYetDueError, ReadoutError, nearest
from readout.plan import load
from readout.plan.schema import Plan
from readout.plan.settings import data_folders
from readout.record.canonical import described, differences, json_bytes, rounded
from readout.record.contents import OWN, file_of
from readout.record.store import Record
from readout.results.audience import Card
from readout.results.decision import Decision
from readout.results.effects import Effects, Segments
from readout.results.estimates import Descriptive, Estimate, NotEstimable
from readout.results.gates import Calibration, Gates, Seal
from readout.results.targeting import Evaluation, Selection
from readout.study.order import unblinding_stage
from readout.study.stages import Stages
from readout.study.standing import OPENED_ONCE

if TYPE_CHECKING:
    import pandas as pd


def open_stages(path: Path, **options: Any) -> Stages:
    file = load.plan_file(path)
    plan = load.load(file)
    options.setdefault("data_folders", data_folders(file.parent))
    return Stages(plan, file.parent, Record(file.parent / plan.record), **options)


class Study:
    """A plan's results, recomputed on demand and checked against its record. It never records a stage.

    A result that is not recorded yet raises NotYetDueError, and one behind a broken commitment raises HaltError.
    """

    def __init__(self, path: str | PathLike[str] = ".") -> None:
        self._stages = open_stages(Path(path))

    @classmethod
    def _over(cls, stages: Stages) -> Self:
        study = cls.__new__(cls)
        study._stages = stages
        return study

    def __repr__(self) -> str:
        return f"Study({self.plan.title!r})"

    def _repr_html_(self) -> str:
        from readout.study import frames

        try:
            return frames.card(self.plan.title, self.summary())
        except ReadoutError as error:
            return frames.card(self.plan.title, f"No results: {error}")

    def _result(self, stage: str) -> Any:
        with progress.shown_on(sys.stderr):
            try:
                return self._stages.result(stage)
            except HaltError as halt:
                raise HaltError(f"{halt}{self._remedy()}") from None

    def _remedy(self) -> str:
        """A halt quotes the first line of its cause. Outside pytest no commitment shows the rest."""
        try:
            self._stages.check_standing()
            self._stages.settle("data")
            self._stages.settle("gates")
        except ReadoutError as cause:
            return "".join(str(cause).partition("\n")[1:])
        return ""

    @property
    def plan(self) -> Plan:
        return self._stages.plan

    @property
    def gates(self) -> Gates:
        return cast(Gates, self._result("gates"))

    @property
    def calibration(self) -> Calibration:
        return cast(Calibration, self._result("calibration"))

    @property
    def seal(self) -> Seal:
        return cast(Seal, self._result("seal"))

    @property
    def selection(self) -> Selection:
        return cast(Selection, self._result("selection"))

    @property
    def effects(self) -> Effects:
        return cast(Effects, self._result("effects"))

    @property
    def segments(self) -> Segments:
        return cast(Segments, self._result("segments"))

    @property
    def holdout(self) -> Evaluation:
        return cast(Evaluation, self._result("holdout"))

    @property
    def card(self) -> Card:
        return cast(Card, self._result("card"))

    @property
    def decision(self) -> Decision:
        return cast(Decision, self._result("decision"))

    def __getitem__(self, name: str) -> Estimate | NotEstimable | Descriptive:
        """A figure by its id in estimates.csv, such as "H1" or "policy.P1.net"."""
        stages = self._stages
        homes = {"segment": "segments", "policy": "holdout", "ranking": "holdout", "decision": "decision"}
        home = homes.get(name.partition(".")[0], "effects")
        for stage in dict.fromkeys([home, "effects", *stages.order]):
            if stage in stages.order:
                self._result(stage)
                if figure := stages.sections.figures().get(name):
                    return figure
        raise ReadoutError(f'There is no estimate "{name}". {nearest(name, stages.sections.figures())}')

    def estimates(self) -> "pd.DataFrame":
        """The rows of estimates.csv, by id."""
        from readout.study import frames

        self._result("decision")
        return frames.estimates(self.plan, self._stages.sections)

    def summary(self) -> "pd.DataFrame":
        """One row for each hypothesis: its estimate and limits, its relative lift and its adjusted p-value."""
        from readout.study import frames

        return frames.summary(self.plan, self.estimates())

    def flow(self) -> "pd.DataFrame":
        """By arm, the units that were loaded, that each rule removed and that remain. It is due while blind."""
        from readout.study import frames

        return frames.flow(self.plan, self._gates_with_sound_rows())

    def balance(self) -> "pd.DataFrame":
        """Each covariate's standardized mean difference from the control, by treatment. It is due while blind."""
        from readout.study import frames

        if not self.plan.gates.balance:
            raise ReadoutError("This plan names no covariates. List them in `balance` under [gates].")
        return frames.balance(self._gates_with_sound_rows())

    def _gates_with_sound_rows(self) -> Gates:
        from readout.analysis.gates import unsound

        if unsound(gates := self.gates):
            self._stages.pass_gates()
        return gates

    def rows(self, table: str = "data") -> "pd.DataFrame":
        """A copy of the columns that the plan reads, as parsed."""
        self._unblind()
        tables = self._stages.computing.tables.tables
        if table not in tables:
            raise ReadoutError(f'There is no table "{table}". {nearest(table, tables)}')
        return tables[table].to_pandas()

    def variant(self, data: object = None, plan: Mapping[str, Any] | None = None) -> "Study":
        """A scratch study that records nothing, on other data or under a changed plan.

        `data` is a pandas, Polars or Arrow table, or a dict of them by section. `plan` is merged into this study's
        plan.toml, and None removes a key.
        """
        stages = self._stages
        given = _merged(self.plan.as_written, plan or {})
        changed = load.from_tables(given)
        frames = data if isinstance(data, dict) else {} if data is None else {"data": data}
        sections = [section for section, _ in sources(changed)]
        for section in (section for section in frames if section not in sections):
            raise ReadoutError(f'This plan has no table "{section}". {nearest(str(section), sections)}')
        frames, origin = {**(stages.frames or {}), **frames}, stages.origin or stages
        if any(section not in frames for section in sections):
            self._over(origin)._unblind()
        if changed.targeting and origin.plan.targeting and "data" not in frames:
            raise ReadoutError(OPENED_ONCE)
        folders = stages.data_folders
        return self._over(Stages(changed, stages.folder, None, data_folders=folders, frames=frames, origin=origin))

    def _unblind(self) -> None:
        """Rows hold outcomes by arm, so they are due only after every stage that reads them."""
        self._result(unblinding_stage(self.plan))
        if self._stages.absent_data:
            raise self._stages.absent_data

    def snapshot(self, name: str, value: object) -> None:
        """Record a JSON-like value or a DataFrame with the study's results; from then on, fail if it changes."""
        stages, record = self._stages, self._stages.record
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,99}", name):
            remedy = "It becomes a file's name."
            raise ReadoutError.at(
                "snapshot", expected="lower-case letters, digits, - and _", found=f'"{name}"', remedy=remedy
            )
        if not record:
            raise ReadoutError("A variant has no record to keep a snapshot in. Call `snapshot` on the study itself.")
        self._unblind()
        file, content = OWN + file_of(name), _snapshot_bytes(name, value)
        if "decision" in stages.due:
            with record.writing():
                if file not in record.hashes and not stages.recorded("decision"):
                    record.append("recording", {file: content})
        if file not in record.hashes:
            if stages.recorded("decision"):
                raise ChangedError(
                    f'The snapshot "{name}" was not recorded with the study. Adding one takes an amendment.'
                )
            raise NotYetDueError(f'the snapshot "{name}" is not recorded yet')
        if content != (recorded := record.read(file)):
            changes = differences(json.loads(recorded), json.loads(content), name)
            raise ChangedError("\n".join([f'The snapshot "{name}" changed:', *(described(*it) for it in changes)]))


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(base.get(key), Mapping) and key != "allocation":
            merged[key] = _merged(base[key], value)
        else:
            merged[key] = value
    return merged


def _snapshot_bytes(name: str, value: object) -> bytes:
    def plain(other: Any) -> Any:
        if hasattr(other, "to_json"):
            return json.loads(other.to_json(orient="split", double_precision=15, date_format="iso"))
        return other.tolist()

    try:
        return json_bytes(rounded(to_jsonable_python(value, exclude_none=True, inf_nan_mode="null", fallback=plain)))
    except (PydanticSerializationError, AttributeError, ValueError):
        expected, remedy = "finite numbers, text, lists, dicts or a DataFrame", "Convert it first."
        raise ReadoutError.at(
            f'snapshot "{name}"', expected=expected, found=type(value).__name__, remedy=remedy
        ) from None
