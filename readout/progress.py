"""Progress of slow work. Any layer may report a `task`; an entry point says where tasks are shown."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event, Thread
from time import monotonic
from typing import Any, TextIO

PATIENCE_SECONDS = 2.0
SECONDS_BETWEEN_LINES = 10.0
SWITCH = "READOUT_PROGRESS"
# Rich draws over the cursor's line, which pytest may have half written. So make room below, and come back afterwards.
_GO_BELOW, _COME_BACK = "\x1bD\x1bD\x1bM\x1bM\x1b7\n", "\x1b8"


@dataclass(eq=False)
class Task:
    label: str
    total: int | None
    done: int = 0
    started: float = field(default_factory=monotonic)

    def advance(self) -> None:
        self.done += 1

    def __str__(self) -> str:
        label = "".join(filter(str.isprintable, self.label))
        count = f" {self.done:,} of {self.total:,}" if self.total else ""
        return f"{label}{count} ({monotonic() - self.started:.0f} s)"


_running: list[Task] = []
_streams: list[TextIO] = []


@contextmanager
def task(label: str, total: int | None = None) -> Iterator[Task]:
    """A piece of work in `total` steps. Once the outermost task has proved slow, the innermost is shown."""
    current, finished = Task(label, total), Event()
    with ExitStack() as stack:
        _running.append(current)
        stack.callback(_running.remove, current)
        if _streams and _running[0] is current:
            display = Thread(target=_show, args=(_streams[0], finished), daemon=True)
            display.start()
            stack.callback(display.join)
            stack.callback(finished.set)
        yield current


@contextmanager
def shown_on(stream: TextIO | None) -> Iterator[None]:
    """Show tasks on this stream, unless they are shown on another already."""
    with ExitStack() as stack:
        if stream and os.environ.get(SWITCH) != "off":
            _streams.append(stream)
            stack.callback(_streams.remove, stream)
        yield


@contextmanager
def on_terminal() -> Iterator[None]:
    """Show tasks on a copy of standard error, since pytest captures the stream itself while a test runs."""
    with ExitStack() as stack:
        with suppress(OSError):
            stream = stack.enter_context(os.fdopen(os.dup(2), "w", errors="replace"))
            stack.enter_context(shown_on(stream))
        yield


def _show(stream: TextIO, finished: Event) -> None:
    if finished.wait(PATIENCE_SECONDS):
        return
    with suppress(OSError, ValueError):  # a closed log must not stop the work
        if stream.isatty() and os.environ.get("TERM") != "dumb":
            _draw(stream, finished)
        while not finished.is_set():
            print(f"readout: {_running[-1]}", file=stream, flush=True)
            finished.wait(SECONDS_BETWEEN_LINES)


def _draw(stream: TextIO, finished: Event) -> None:
    """A bar that leaves no trace. Rich is imported only now, so that quick work does not wait for it."""
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def line() -> Any:
        current, row = _running[-1], Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(current.total, current.done, width=20), Text(str(current), "dim", no_wrap=True))
        return row

    console = Console(file=stream, force_jupyter=False)
    print(_GO_BELOW, end="", file=stream, flush=True)
    with Live(console=console, get_renderable=line, transient=True, redirect_stdout=False, redirect_stderr=False):
        finished.wait()
    print(_COME_BACK, end="", file=stream, flush=True)
