"""A pytest run with --rehearse: the same commitments and reports, on a simulated study."""

from pathlib import Path

import pytest

from readout import progress
from readout.plan.settings import data_folders
from readout.plugin.session import Session
from readout.power import Rehearsing
from readout.report.run import Run
from readout.results.audit import Outcome
from readout.workflow.runner import Runner, open_study


class RehearsalSession(Session):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._rehearsals: dict[Path, Rehearsing] = {}

    def runner(self, folder: Path) -> Runner:
        if folder not in self._runner:
            folders = self._config.getini("readout_data_folders") or data_folders(folder)
            with progress.on_terminal():
                self._rehearsals[folder] = Rehearsing(open_study(folder).plan, folder, folders)
            self._runner[folder] = self._rehearsals[folder].runner
        return self._runner[folder]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus != pytest.ExitCode.INTERRUPTED:
            super().pytest_sessionfinish(session)

    def _concluded(self, folder: Path, outcomes: list[Outcome]) -> Run:
        self.runner(folder)  # under xdist the controller has collected nothing
        return self._rehearsals[folder].conclude(outcomes)
