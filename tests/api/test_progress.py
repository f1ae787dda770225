import io
import os
import pty
import re
import time

import pytest

from readout import progress


@pytest.fixture(autouse=True)
def switched_on(monkeypatch):
    monkeypatch.delenv(progress.SWITCH, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_streams", [])


def slow_work(until, label="Resampling"):
    with progress.task("Computing"), progress.task(label, 4) as task:
        task.advance()
        deadline = time.monotonic() + 30
        while not until() and time.monotonic() < deadline:
            time.sleep(0.05)


def test_a_log_gets_a_plain_line_on_standard_error(capfd):
    captured = []
    with progress.on_terminal():
        slow_work(lambda: captured.append(capfd.readouterr()) or captured[-1].err)
    assert captured[-1].err.startswith("readout: Resampling 1 of 4 (")
    assert not any(it.out or "\x1b" in it.err for it in captured)


def test_a_terminal_is_drawn_on_below_the_cursor_and_wiped():
    screen, terminal = pty.openpty()
    drawn = bytearray()
    with os.fdopen(terminal, "w") as stream:
        with progress.shown_on(stream):
            slow_work(lambda: drawn.extend(os.read(screen, 9_999)) or b"1 of 4" in drawn, "Reading [red]\x07.csv")
        print("end", end="", file=stream, flush=True)
        while not drawn.endswith(b"end"):
            drawn.extend(os.read(screen, 9_999))
    os.close(screen)
    assert b"Reading [red].csv 1 of 4" in drawn
    # The cursor is saved before anything is drawn. At the end the line is erased, and the cursor restored.
    assert re.fullmatch(rb"(\x1b[DM])*\x1b7\r\n.*\x1b\[2K\x1b8end", drawn, re.DOTALL)


def test_quick_work_shows_nothing():
    with progress.shown_on(log := io.StringIO()), progress.task("Reading"):
        pass
    assert log.getvalue() == ""
