"""The `study` and `snapshot` fixtures of a trial run: a simulated study, whose snapshots are made and thrown away."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from readout.data.files import sources
from readout.plan.schema import Plan
from readout.plugin.session import Session
from readout.plugin.snapshots import RecordExtension, study_snapshot
from readout.power.trial_study import trial_runner
from readout.study import Study
from readout.workflow import snapshots
from readout.workflow.runner import Runner


class TrialStudy(Study):
    locked_plan: Plan | None = None
    """Tests see this, and not the smaller plan that is run. A variant has none."""

    @property
    def plan(self) -> Plan:
        return self.locked_plan or super().plan

    def variant(self, data: object = None, plan: Mapping[str, Any] | None = None) -> Study:
        made = super().variant(data, plan)
        if any(section not in (made._runner.frames or {}) for section, _ in sources(made.plan)):
            pytest.skip("it reads a table that is not simulated")
        return made

    def snapshot(self, name: str, value: object) -> None:
        if self._origin:
            super().snapshot(name, value)  # refuses
        snapshots.file_named(name)
        snapshots.snapshot_bytes(name, value)


class TrialExtension(RecordExtension):
    """It still serializes the value, which refuses one that cannot be stored."""

    @classmethod
    def get_location(cls, **_: Any) -> str:
        return "nowhere"

    def require_due(self, name: str) -> None:
        snapshots.file_named(name)

    def read_snapshot_data_from_location(self, *, snapshot_name: str, **_: Any) -> bytes:
        self.name = snapshot_name
        return b""

    def matches(self, **_: Any) -> bool:
        return True


class TrialSession(Session):
    def __init__(self, config: pytest.Config, real: Runner) -> None:
        super().__init__(config)
        self._plan, self._simulated = real.plan, trial_runner(real.plan, real.folder)

    def runner(self, folder: Path) -> Runner:
        return self._simulated

    def study(self, folder: Path) -> Study:
        study = TrialStudy._over(self._simulated)
        study.locked_plan = self._plan
        return study

    @pytest.fixture
    def snapshot(self, snapshot: Any) -> Any:
        return study_snapshot(snapshot, self._simulated, TrialExtension)

    def arrange(self, collected: list[pytest.Item], selected: list[pytest.Item]) -> None:
        """No study is entered for the run, so no outcome is heard and nothing is concluded."""
