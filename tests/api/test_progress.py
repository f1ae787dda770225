import io
import os
import pty
import time

import pytest

from readout import progress


@pytest.fixture(autouse=True)
def switched_on(monkeypatch):
    monkeypatch.delenv(progress.SWITCH, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_watchers", [])


def slow_work(until):
    with progress.task("Resampling", 4) as task:
        task.advance()
        task.started -= progress.PATIENCE_SECONDS
        deadline = time.monotonic() + 30
        while not until() and time.monotonic() < deadline:
            time.sleep(0.05)


def test_a_log_gets_a_plain_line_on_standard_error(capfd):
    captured = []
    with progress.on_terminal():
        slow_work(lambda: captured.append(capfd.readouterr()) or captured[-1].err)
    assert captured[-1].err.startswith("readout: Resampling 1 of 4 (")
    assert not any(it.out or "\x1b" in it.err for it in captured)


def test_a_terminal_is_drawn_on_and_wiped():
    screen, terminal = pty.openpty()
    drawn = []
    with os.fdopen(terminal, "w") as stream:
        with progress.shown_on(stream):
            slow_work(lambda: drawn.append(os.read(screen, 999)) or drawn)
        assert b"Resampling 1 of 4" in drawn[0]
        assert os.read(screen, 999).endswith(b"\x1b[K \x1b[2m\x1b[0m\x1b[?7h\x1b8")
    os.close(screen)


def test_quick_work_shows_nothing():
    with progress.shown_on(log := io.StringIO()), progress.task("Reading"):
        pass
    assert log.getvalue() == ""
