"""One pytest run's studies: the order of their tests, their outcomes, and how the run ends."""

import gc
import sys
from collections import defaultdict
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from readout import progress
from readout.commitments.commitment import Finding, agreed, finding_of
from readout.console import IN_ASCII
from readout.errors import DataMissingError, NotYetDueError, ReadoutError
from readout.lifecycle.concluding import conclude
from readout.plan.locked_files import own_tests
from readout.plan.outline import outline, section_of, sentence_of
from readout.plugin import is_plan, recorded_through
from readout.plugin.items import OUTCOME, CommitmentItem
from readout.plugin.snapshots import study_snapshot
from readout.record.layout import OWN
from readout.report import terminal
from readout.report.run import Run
from readout.results.audit import COLOURS, Outcome
from readout.study import Study
from readout.workflow.blinding import unblinding_stage
from readout.workflow.runner import Runner, open_study

REWRITING = {
    "update_snapshots": "--snapshot-update",
    "update_new_snapshots_only": "--snapshot-update-new-only",
    "force_regen": "--force-regen",
    "regen_all": "--regen-all",
}
FLAG_IS_TAKEN = "This project has its own --record. To record, run `pytest --record-through decision`."
MARKUP = COLOURS | {"bold": "bold"}
LETTERS = {"flagged": "!", "blocked": "b", "not yet due": "-"}


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._runner: dict[Path, Runner] = {}
        self._unselected: dict[Path, int] = {}
        self._selected: dict[Path, int] = {}
        self._outcomes: dict[Path, dict[str, Outcome]] = defaultdict(dict)
        self._excused: dict[Path, set[str]] = defaultdict(set)
        self._runs: list[Run] = []
        self._faults: dict[Path, str] = {}
        self._position: dict[pytest.Item, int] = {}
        self._last_position: dict[Path, int] = {}

    def runner(self, folder: Path) -> Runner:
        if folder not in self._runner:
            config = self._config
            through = recorded_through(config)
            optional = folder.resolve() in [path.resolve() for path in config.getini("readout_optional_data")]
            listed = {"data_folders": folders} if (folders := config.getini("readout_data_folders")) else {}
            self._runner[folder] = open_study(folder, record_through=through, data_optional=optional, **listed)
        return self._runner[folder]

    def study(self, folder: Path) -> Study:
        return Study._over(self.runner(folder))

    @pytest.fixture
    def snapshot(self, request: pytest.FixtureRequest, snapshot: Any) -> Any:
        """syrupy's fixture. Beside a plan, its snapshots are recorded, blinded and hashed with the study's results."""
        folder = request.path.parent
        return study_snapshot(snapshot, self.runner(folder)) if is_plan(folder / "plan.toml") else snapshot

    def arrange(self, collected: list[pytest.Item], selected: list[pytest.Item]) -> None:
        """Count what each study's run leaves out, and put its tests in the order of its plan."""
        chosen = set(selected)
        folders = dict.fromkeys(item.path.parent for item in collected if item in chosen)
        if not folders and recorded_through(self._config):
            raise pytest.UsageError("No test of a study is selected, so nothing would be recorded. Select them all.")
        for folder in folders:
            self._refuse_unsafe_options()
            own = [item for item in collected if item.path.parent == folder and not isinstance(item, CommitmentItem)]
            found = {(item.path.name, _name(item).partition("[")[0]) for item in own}
            try:
                absent = sum((test.file, test.name) not in found for test in own_tests(folder))
                sections = list(outline(folder))
            except ReadoutError as error:
                raise pytest.UsageError(str(error)) from None
            by_case = sum("[" in argument.partition("::")[2] for argument in self._config.args)
            self._selected[folder] = sum(item in chosen for item in own)
            self._unselected[folder] = absent + by_case + sum(item not in chosen for item in own)
            places = [at for at, item in enumerate(selected) if item.path.parent == folder]
            rank = {section: at for at, section in enumerate(sections)}
            ordered = sorted((selected[at] for at in places), key=lambda item: rank.get(_section(item), len(rank)))
            for at, item in zip(places, ordered, strict=True):
                selected[at] = item

    def _refuse_unsafe_options(self) -> None:
        if sys.flags.optimize:
            raise pytest.UsageError("python -O removes assertions, so a study's tests could not fail. Run without it.")
        for option, flag in REWRITING.items():
            if self._config.getoption(option, False):
                remedy = (
                    "A recorded result changes only by `readout amend --why TEXT`; or leave the study out of this run."
                )
                raise pytest.UsageError(f"{flag} is refused while a study is selected. {remedy}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self._position = {item: at for at, item in enumerate(session.items)}
        self._last_position = {item.path.parent: at for item, at in self._position.items()}
        with progress.on_terminal():
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        """A study ends with its last test, so that a run of many holds the data of one."""
        result, folder = (yield), item.path.parent
        if nextitem and folder in self._unselected and self._position.get(nextitem, 0) > self._last_position[folder]:
            self._finish(folder, more=True)
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        folder = item.path.parent
        if folder not in self._unselected or (call.when != "call" and report.passed):
            return report
        standard = isinstance(item, CommitmentItem)
        outcome = item.stash.get(OUTCOME, None) if call.when == "call" else None
        excused = hasattr(report, "wasxfail")
        if outcome is None:
            finding = self._finding(item, call, report)
            excused |= finding is None
            finding = finding or Finding("not checked", "it was skipped")
            docstring = getattr(item, "function", None).__doc__
            key, sentence = f"{item.path.name}::{_name(item)}", sentence_of(_name(item), docstring)
            if isinstance(item, CommitmentItem):
                key, sentence = item.commitment.key, item.commitment.sentence
            outcome = Outcome(key=key, section=_section(item), sentence=sentence, own=not standard, **vars(finding))
        report.readout = {  # type: ignore[attr-defined]
            "folder": str(folder),
            "outcome": outcome.model_dump(),
            "excused": excused,
            "unselected": self._unselected[folder],
            "selected": self._selected[folder],
        }
        return report

    def _finding(self, item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> Finding | None:
        """For a test of the study's own. None where a mark excused it."""
        error = call.excinfo.value if call.excinfo else None
        if error and isinstance(error.__context__, NotYetDueError | DataMissingError):
            error = error.__context__  # a `pytest.raises` that expected another error met this one first
        runner = self._runner.get(item.path.parent)
        if isinstance(error, ReadoutError) and runner:
            finding = finding_of(error, runner)
            # A halt of the study itself is reported once, by its own commitment. A variant's is this test's failure.
            if finding.status == "blocked" and not runner.halted:
                finding = replace(finding, status="broken", public="it raised HaltError")
            if finding.status == "broken":
                report.longrepr = str(error)
            else:
                report.outcome = "skipped"
                report.longrepr = (str(item.path), (item.location[1] or 0) + 1, f"{finding.status}: {finding.note}")
            return finding
        if report.failed:
            if call.excinfo and runner and not runner.recorded(unblinding_stage(runner.plan)):
                # Locals and arguments could hold outcomes by arm.
                report.longrepr = _without_values(item, call.excinfo)
            if not call.excinfo:
                return Finding("broken")
            return Finding("broken", call.excinfo.exconly().splitlines()[0][:200], public=call.excinfo.typename)
        if report.skipped:
            return None
        # The snapshots that have been checked since the last test are this test's.
        own = [name for name in runner.agreements if name.startswith(OWN)] if runner else []
        return agreed(runner.agreements.pop(name) for name in own) if runner else Finding("kept")

    def hear(self, report: pytest.TestReport) -> None:
        heard: dict[str, Any] = report.readout
        folder, outcome = Path(heard["folder"]), Outcome.model_validate(heard["outcome"])
        self._outcomes[folder][outcome.key] = outcome
        self._unselected[folder], self._selected[folder] = heard["unselected"], heard["selected"]
        if heard["excused"]:
            self._excused[folder].add(outcome.key)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(
        self, report: pytest.TestReport
    ) -> tuple[str, str, tuple[str, dict[str, bool]]] | None:
        status = getattr(report, "readout", {}).get("outcome", {}).get("status")
        if status not in LETTERS or hasattr(report, "wasxfail"):
            return None
        return report.outcome, LETTERS[status], (status.upper(), {MARKUP.get(status, "light"): True})

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for folder in list(self._outcomes):
            self._finish(folder, more=len(self._outcomes) > 1)
        halted = self._faults or any(run.state == "halted" for run in self._runs)
        if halted and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _finish(self, folder: Path, *, more: bool) -> None:
        """Under xdist the controller concludes, since a worker has heard only some of the outcomes."""
        if (outcomes := self._outcomes.pop(folder, None)) and not hasattr(self._config, "workerinput"):
            try:
                with progress.on_terminal():
                    self._runs.append(self._concluded(folder, list(outcomes.values())))
            except ReadoutError as error:
                self._faults[folder] = str(error)
        if more and (runner := self._runner.get(folder)):
            runner.unload()
            gc.collect()  # the data lies in cycles

    def _concluded(self, folder: Path, outcomes: list[Outcome]) -> Run:
        unreached = self._selected[folder] - sum(outcome.own for outcome in outcomes)
        left_out = self._unselected[folder] + max(unreached, 0) + len(self._excused[folder])
        return conclude(self.runner(folder), outcomes, left_out)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        config = self._config
        flag_is_taken = "--record" in config.invocation_params.args and not recorded_through(config)
        for run in self._runs:
            terminalreporter.section(_printable(" ".join(run.contents.plan.title.split())), bold=True)
            for text, style in terminal.lines(run, verbose=config.get_verbosity() > 0):
                terminalreporter.line(_printable(text), **{MARKUP[style]: True} if style in MARKUP else {})
            if flag_is_taken and run.state != "complete":
                terminalreporter.line(FLAG_IS_TAKEN)
        for folder, fault in self._faults.items():
            terminalreporter.section(_printable(folder.name), bold=True)
            terminalreporter.line(_printable(fault), red=True)


def _printable(text: str) -> str:
    """pytest would write a minus sign that the pipe lacks as an escape, in front of the digits."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, IN_ASCII).decode(encoding)


def _without_values(item: pytest.Item, error: pytest.ExceptionInfo[BaseException]) -> Any:
    error.traceback = error.traceback.cut(path=item.path)
    return error.getrepr(style="short", showlocals=False, funcargs=False, tbfilter=False)


def _name(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2]


def _section(item: pytest.Item) -> str:
    return item.commitment.section if isinstance(item, CommitmentItem) else section_of(item.path.name)
