"""Progress of slow work. A door watches; everything below it only reports."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from threading import Event, Thread
from time import monotonic
from typing import TextIO

PATIENCE_SECONDS = 2.0
SECONDS_BETWEEN_LINES = 10.0
SWITCH = "READOUT_PROGRESS"


@dataclass(eq=False)
class Task:
    label: str
    total: int | None
    started: float
    done: int = 0

    def advance(self) -> None:
        self.done += 1

    def __str__(self) -> str:
        count = f" {self.done:,} of {self.total:,}" if self.total else ""
        return f"{self.label}{count} ({monotonic() - self.started:.0f} s)"


_running: list[Task] = []
_watchers: list[Thread] = []


@contextmanager
def task(label: str, total: int | None = None) -> Iterator[Task]:
    _running.append(current := Task(label, total, monotonic()))
    try:
        yield current
    finally:
        _running.remove(current)


@contextmanager
def watching(show: Callable[[str], None], every: float = 0.5) -> Iterator[None]:
    """Call `show` with the innermost task once work has run for two seconds, and with "" when it has ended."""
    stopped = Event()

    def watch() -> None:
        shown = ""
        while not stopped.wait(every):
            tasks = list(_running)
            line = str(tasks[-1]) if tasks and monotonic() - tasks[0].started >= PATIENCE_SECONDS else ""
            if line != shown:
                show(shown := line)
        if shown:
            show("")

    watcher = Thread(target=watch, daemon=True)
    _watchers.append(watcher)
    watcher.start()
    try:
        yield
    finally:
        stopped.set()
        watcher.join()
        _watchers.remove(watcher)


@contextmanager
def on_terminal() -> Iterator[None]:
    """Progress for a command. pytest captures the standard streams while a test runs, so this keeps its own copy."""
    with ExitStack() as stack:
        with suppress(OSError):
            stream = stack.enter_context(os.fdopen(os.dup(2), "w", errors="replace"))
            stack.enter_context(shown_on(stream))
        yield


@contextmanager
def shown_on(stream: TextIO | None) -> Iterator[None]:
    """Beside the cursor of a terminal, which keeps no trace of it; or else as a plain line now and then."""
    if not stream or _watchers or os.environ.get(SWITCH) == "off":
        yield
        return
    draws, due = stream.isatty() and os.environ.get("TERM") != "dumb", 0.0

    def show(line: str) -> None:
        nonlocal due
        line = "".join(letter for letter in line if letter.isprintable())
        with suppress(OSError, ValueError):  # a closed log must not stop the work
            if draws:
                # Save the cursor, write dimly with no wrapping, and go back.
                print(f"\x1b7\x1b[?7l\x1b[K \x1b[2m{line}\x1b[0m\x1b[?7h\x1b8", end="", file=stream, flush=True)
            elif line and monotonic() >= due:
                due = monotonic() + SECONDS_BETWEEN_LINES
                print(f"readout: {line}", file=stream, flush=True)

    with watching(show):
        yield
