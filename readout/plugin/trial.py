"""The hooks of a trial run, which `readout lock` loads with `-p`: a study's own tests, on simulated data."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from readout.errors import ReadoutError
from readout.plugin import SESSION
from readout.plugin.trial_errors import comes_from_simulation, described, is_verdict
from readout.plugin.trial_guard import Guard
from readout.plugin.trial_session import TrialSession
from readout.workflow.runner import Runner, open_study

ADVICE = "Mend each and run `readout amend --why TEXT`, which raises no flag before results are seen."


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("readout").addoption("--readout-trial", metavar="FILE", help="where to write what was found")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Generator[None]:
    """The guard goes up here, since a conftest.py may read the data as it loads."""
    options = early_config.known_args_namespace
    report = Path(options.readout_trial)
    real = open_study(Path(early_config.invocation_params.args[-1]).parent)
    # The project's `addopts` may ask for workers, coverage, reports or a recording. Only its way of importing is kept.
    options.cov_source, options.capture = [], "fd"
    args[:] = [*early_config.invocation_params.args, f"--import-mode={options.importmode}"]
    guard = Guard(real, report.parent)
    early_config.add_cleanup(guard.lift)
    trial = Trial(real, report)
    early_config.pluginmanager.register(trial)
    try:
        yield
    except (Exception, pytest.skip.Exception) as error:
        guard.lift()
        trial.failed_to_load(error.__cause__ or error)
        trial.write()
        raise pytest.UsageError("A conftest.py did not load.") from None


class Trial:
    """What became of each test, and the lines that say so."""

    def __init__(self, real: Runner, report: Path) -> None:
        self._real, self._report = real, report
        self._not_tried: str | None = None
        self._collected = 0
        self._ran: set[str] = set()
        self._broken: dict[tuple[str, str], str] = {}
        """By file and test, so that a test is named once however many cases it has."""

    def pytest_collection(self, session: pytest.Session) -> None:
        try:
            trial_session = TrialSession(session.config, self._real)
        except Exception as error:
            cause = str(error).partition("\n")[0] if isinstance(error, ReadoutError) else type(error).__name__
            self._not_tried = f"this plan could not be simulated. {cause}"
            pytest.exit(self._not_tried)
        session.config.pluginmanager.register(trial_session, SESSION)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._collected = len(session.items)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and (report.passed or hasattr(report, "wasxfail")):
            self._ran.add(report.nodeid)

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any]) -> None:
        if not call.excinfo:
            return
        error = call.excinfo.value
        if not isinstance(node, pytest.Item):
            self.failed_to_load(error.__cause__ or error, node.path)
        elif is_verdict(error):
            self._ran.add(node.nodeid)
        elif not comes_from_simulation(error, self._real, on_study="study" in getattr(node, "fixturenames", ())):
            self._ran.add(node.nodeid)
            name = node.nodeid.partition("::")[2].partition("[")[0]
            where = described(error, self._real, node.path, line=(node.location[1] or 0) + 1)
            self._broken.setdefault((node.path.name, name), f"{node.path.name}::{name}{where}")

    def failed_to_load(self, error: BaseException, file: Path | None = None) -> None:
        """A test file, or else a conftest.py."""
        if not isinstance(error, pytest.skip.Exception) and not comes_from_simulation(error, self._real):
            file = file or self._real.folder / "conftest.py"
            self._broken[file.name, ""] = file.name + described(error, self._real, file)
        elif not file:
            self._not_tried = "a conftest.py needs the real data or the record."

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
            self._not_tried = self._not_tried or "pytest stopped before the end."
        self.write()

    def write(self) -> None:
        self._report.write_text("\n".join(self._lines()), encoding="utf-8", errors="replace")

    def _lines(self) -> list[str]:
        if self._not_tried and not self._broken:
            return [f"The study's own tests were not tried: {self._not_tried}"]
        ran, rest = len(self._ran), self._collected - len(self._ran)
        summary = f"Tried {ran} of the study's own tests on simulated data"
        summary += f", and left {rest} for the real study." if rest else "."
        if not self._broken:
            return [summary]
        return [f"{summary} These cannot run:", *(f"  {line}" for line in self._broken.values()), ADVICE]
