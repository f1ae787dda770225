"""Run fits on every core. This process is one of the workers, so none waits for another to start."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from importlib import import_module
from threading import Event, Lock, Thread
from typing import Any, Self

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from readout.progress import task
from readout.targeting.fitting import Done, Job, run, suits_threads

# A process takes about a second to start. It starts at once for this many rows of fits, or else once they prove slow.
ROWS_WORTH_A_PROCESS = 500_000
SECONDS_BEFORE_A_PROCESS = 1.0
ROWS_WORTH_A_THREAD = 5_000
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def _warm_up() -> None:
    import_module("sklearn.ensemble")


class Workers:
    """A job's result is the same wherever it runs, so the number of cores changes only the time."""

    def __init__(self) -> None:
        self._others = cpu_count() - 1
        self._pool: Any = None
        self._ready: Future[None] = Future()
        self._starting = Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(wait=True, kill_workers=True)

    def expect(self, rows: int) -> None:
        """Start the processes now if fits of this many rows are coming, so that they load while this one does."""
        if rows >= ROWS_WORTH_A_PROCESS:
            self._start()

    def _start(self) -> None:
        with self._starting:
            if self._others and not self._pool:
                # loky pickles by value a learner that lies beside the plan, and never imports the caller's script.
                self._pool = ProcessPoolExecutor(self._others, initializer=_warm_up, env=ONE_THREAD)
                self._ready = self._pool.submit(_warm_up)

    def run(self, label: str, jobs: Sequence[Job]) -> list[Done]:
        waiting, done, finished = deque(enumerate(jobs)), dict[int, Done](), Event()
        rows = sum(int(job.fit_on.sum()) for job in jobs)
        in_threads = rows >= ROWS_WORTH_A_THREAD and all(suits_threads(job.learner.reference) for job in jobs)
        patience = 0 if self._pool or rows >= ROWS_WORTH_A_PROCESS else SECONDS_BEFORE_A_PROCESS

        def work(elsewhere: bool) -> None:
            while True:
                try:
                    index, job = waiting.popleft()
                except IndexError:
                    return
                done[index] = self._pool.submit(run, job.trimmed()).result() if elsewhere else run(job)
                progress.advance()

        def assist() -> None:
            try:
                if in_threads:
                    with threadpool_limits(1, "openmp"):  # OpenMP keeps its limit for each thread.
                        work(elsewhere=False)
                elif self._process_is_ready(finished, patience, waiting):
                    work(elsewhere=True)
            except Exception:
                # The job is run again below, where a learner's fault is reported and a lost process does no harm.
                return

        # Two for each process, so that its next job is waiting while this one holds Python's lock.
        hands = self._others * (1 if in_threads else 2)
        assistants = [Thread(target=assist, daemon=True) for _ in range(min(hands, len(jobs) - 1))]
        with task(label, len(jobs)) as progress, threadpool_limits(1):
            for assistant in assistants:
                assistant.start()
            try:
                work(elsewhere=False)
            finally:
                waiting.clear()
                finished.set()
            for assistant in assistants:
                assistant.join()
            return [done.get(index) or run(job) for index, job in enumerate(jobs)]

    def _process_is_ready(self, finished: Event, patience: float, waiting: deque[tuple[int, Job]]) -> bool:
        if finished.wait(patience) or not waiting:
            return False
        self._start()
        while not self._ready.done():
            if finished.wait(0.02):
                return False
        return True
