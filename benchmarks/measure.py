"""Timing whole processes, side by side."""

import os
import platform
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "readout.plugin", "-p", "syrupy")
READOUT = (sys.executable, "-m", "readout")
INTERFACES = {
    "pytest": PYTEST,
    "readout verify": (*READOUT, "verify"),
    "readout.Study": (sys.executable, "-c", "import readout; readout.Study().estimates()"),
}
# As in the environment of `make readout`, which has none of the plugins that only the tests use.
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
# Every contender gets compiled imports, as it would on an analyst's machine.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float | None = None

    def __str__(self):
        return f"{self.seconds:.3g} s" + (f", {self.megabytes:,.0f} MB" if self.megabytes else "")


def measure(*command, folder=ROOT):
    """Wall time, and the peak memory of the process or its largest child."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed, so it was not timed: {' '.join(map(str, command))}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def timed(work):
    """Wall time within this process, for work whose imports are not the point."""
    start = time.perf_counter()
    work()
    return Cost(time.perf_counter() - start)


def compare(title, rounds, **contenders):
    """Each contender's best round, taking turns so that a change in the machine's load falls on all. Ours is first."""
    costs = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]
    best = {name: min((cost[name] for cost in costs), key=lambda cost: cost.seconds) for name in contenders}
    ours = next(iter(best.values()))
    print(f"{title} (best of {rounds}; {os.cpu_count()} cores, Python {platform.python_version()})")
    for name, cost in best.items():
        ratios = f"{cost.seconds / ours.seconds:.2f}x the time"
        ratios += f", {cost.megabytes / ours.megabytes:.2f}x the memory" if cost.megabytes else ""
        each = [it[name].seconds / next(iter(it.values())).seconds for it in costs]
        ratios += f"; by round, {min(each):.2f}x to {max(each):.2f}x" if rounds > 1 else ""
        print(f"  {name}: {cost}" + ("" if cost is ours else f"; {ratios}"), flush=True)
    return best


def apart(work, *arguments, **options):
    """Run it in a process of its own, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as process:
        process.submit(work, *arguments, **options).result()


def record(folder):
    measure(*READOUT, "lock", folder=folder)
    measure(*PYTEST, "--record", folder=folder)
    return folder
