"""Progress of slow work. A door that has a terminal watches; everything below it only reports."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from time import monotonic

PATIENCE_SECONDS = 2.0


@dataclass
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


@contextmanager
def task(label: str, total: int | None = None) -> Iterator[Task]:
    _running.append(current := Task(label, total, monotonic()))
    try:
        yield current
    finally:
        _running.pop()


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
    watcher.start()
    try:
        yield
    finally:
        stopped.set()
        watcher.join()


@contextmanager
def on_terminal() -> Iterator[None]:
    """Show progress beside the cursor, and take it away again. pytest captures the streams, but not the terminal."""
    try:
        terminal = Path("CON" if os.name == "nt" else "/dev/tty").open("w", buffering=1)  # noqa: SIM115
    except OSError:
        yield
        return

    def show(line: str) -> None:
        # Save the cursor, write dimly with no wrapping, and go back.
        print(f"\x1b7\x1b[?7l\x1b[K \x1b[2m{line}\x1b[0m\x1b[?7h\x1b8", end="", file=terminal, flush=True)

    with terminal, watching(show):
        yield
