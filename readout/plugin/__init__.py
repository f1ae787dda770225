"""The pytest plugin's hooks. In a project with no plan.toml they import nothing more and change nothing."""

import re
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from readout.plugin.session import Session
    from readout.study import Study

SESSION = "readout-session"
# Other tools have files of this name too, and may share a word or two with a plan.
PLAN_KEY = re.compile(
    rb"(?:^|[\[{,.])[ \t]*(design|hypotheses|metrics|arm|control|allocation|treatment|extends)[ \t]*[=.\]]", re.M
)
FEWEST_PLAN_KEYS = 3
FLAGS = {
    "--record": "compute and record the results that are due, once",
    "--rehearse": "run each plan on simulated data, and record nothing",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("readout")
    for flag, text in FLAGS.items():
        group.addoption(_in_full(flag), action="store_true", help=f"{text}; {flag} for short")
    group.addoption("--record-through", metavar="STAGE", help="record, and stop after this stage")
    parser.addini("readout_data_folders", "more folders in which to look for a plan's data files", type="paths")
    parser.addini(
        "readout_optional_data", "folders of plans whose record is checked if their data is absent", type="paths"
    )


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None]:
    """The short flags are never defined, since a plugin or any conftest.py may define its own, now or later."""
    yield
    for flag in FLAGS:
        if flag in args and not _defined(parser, flag):
            args[:] = [_in_full(flag) if it == flag else it for it in args]


def _in_full(flag: str) -> str:
    return flag.replace("--", "--readout-")


def _defined(parser: pytest.Parser, flag: str) -> bool:
    try:
        return flag not in parser.parse_known_and_unknown_args([flag])[1]
    except pytest.UsageError:  # it wants a value
        return True


def is_rehearsal(config: pytest.Config) -> bool:
    return bool(config.getoption("readout_rehearse", False))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "clause(*numbers): the clauses of plan.md that this test claims")
    if is_rehearsal(config) and recorded_through(config):
        raise pytest.UsageError("A rehearsal records nothing. Run `pytest --rehearse` and `pytest --record` apart.")


def recorded_through(config: pytest.Config) -> str | None:
    """The last stage that this run is to record."""
    return config.getoption("record_through") or ("decision" if config.getoption("readout_record", False) else None)


def is_plan(file: Path) -> bool:
    if file.name != "plan.toml" or not file.is_file():
        return False
    keys = set(PLAN_KEY.findall(file.read_bytes().replace(b"\0", b"")))
    looks_like_one = len(keys) >= FEWEST_PLAN_KEYS and bool(keys & {b"design", b"hypotheses"})
    return looks_like_one or (file.parent / "snapshots" / "ledger.jsonl").is_file()


def session_of(config: pytest.Config) -> "Session":
    if not config.pluginmanager.has_plugin(SESSION):
        from readout.plugin.session import Session

        kind: type[Session] = Session
        if is_rehearsal(config):
            from readout.plugin.rehearsing import RehearsalSession

            kind = RehearsalSession
        config.pluginmanager.register(kind(config), SESSION)
    session: Session = config.pluginmanager.get_plugin(SESSION)  # type: ignore[assignment]
    return session


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """A rehearsal imports no test, since one might read the real data as it loads."""
    return (is_rehearsal(config) and collection_path.suffix == ".py") or None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not is_plan(file_path) and not (file_path.name == "plan.toml" and parent.session.isinitpath(file_path)):
        return None
    session_of(parent.config)  # before any test is collected, so that each finds its fixtures
    from readout.plugin.items import PlanFile

    return PlanFile.from_parent(parent, path=file_path)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Generator[None]:
    if is_rehearsal(config):
        config.hook.pytest_deselected(items=[item for item in items if not is_plan(item.path)])
        items[:] = [item for item in items if is_plan(item.path)]
    studies = {folder for folder in {item.path.parent for item in items} if is_plan(folder / "plan.toml")}
    collected = [item for item in items if item.path.parent in studies]
    yield
    if collected:
        session_of(config).arrange(collected, items)
    elif recorded_through(config):
        raise pytest.UsageError("There is no plan.toml to record here. Name a plan or its folder.")
    elif is_rehearsal(config) and not config.pluginmanager.has_plugin(SESSION):
        raise pytest.UsageError("There is no plan.toml to rehearse here. Name a plan or its folder.")


class _Listener:
    """Outcomes travel on reports, because under xdist the controller collects nothing."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "readout"):
            session_of(self._config).hear(report)


def pytest_sessionstart(session: pytest.Session) -> None:
    session.config.pluginmanager.register(_Listener(session.config))


@pytest.fixture
def study(request: pytest.FixtureRequest) -> "Study":
    """The study whose plan.toml lies beside this test, under its lock and blinding."""
    if not is_plan(request.path.parent / "plan.toml"):
        pytest.fail("The `study` fixture needs a plan.toml beside the test's file.", pytrace=False)
    return session_of(request.config).study(request.path.parent)
