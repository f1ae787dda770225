"""Runs fits on every core, with joblib. A job's result is the same wherever it runs, so cores change only the time."""

from collections.abc import Sequence
from importlib import import_module
from threading import Lock
from time import monotonic
from typing import Any, Self

from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import ThreadpoolController

from readout.progress import task
from readout.targeting.fitting import Done, Job, run, suits_threads

ROWS_WORTH_THREADS = 5_000
# A process takes more than a second to start, so the fits must be large, or have proved slow.
ROWS_WORTH_PROCESSES, SECONDS_WORTH_PROCESSES = 500_000, 1.0
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Workers:
    """This process, and one more for each other core. This one takes its share, since it has loaded the learners."""

    def __init__(self) -> None:
        self._cores, self._began = cpu_count(), monotonic()
        self._here, self._starting = Lock(), Lock()
        self._others: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._others:
            self._others.shutdown(wait=True, kill_workers=True)

    def run(self, label: str, jobs: Sequence[Job]) -> list[Done]:
        """The jobs' results, in their order. Each learner runs on one thread."""
        rows, pools = sum(job.fit_on.sum() for job in jobs), ThreadpoolController()
        in_threads = all(suits_threads(job.learner.reference) for job in jobs)

        def fit(job: Job) -> Done:
            with pools.limit(limits=1, user_api="openmp"):  # OpenMP keeps its limit for each thread
                done = run(job) if in_threads else self._in_a_free_process(job, rows)
            progress.advance()
            return done

        # Two for each other process, so that its next job is waiting while this one holds Python's lock.
        threads = 2 * self._cores - 1
        if in_threads:
            threads = self._cores if rows >= ROWS_WORTH_THREADS else 1
        with task(label, len(jobs)) as progress, pools.limit(limits=1):
            return list(Parallel(threads, backend="threading")(map(delayed(fit), jobs)))

    def _in_a_free_process(self, job: Job, rows: int) -> Done:
        # A job that fails elsewhere is run here, where a learner's own fault is reported and nothing is pickled.
        failed = False
        while not self._here.acquire(timeout=0.005):
            is_worth_it = rows >= ROWS_WORTH_PROCESSES or monotonic() - self._began > SECONDS_WORTH_PROCESSES
            try:
                if is_worth_it and not failed and self._others_are_ready():
                    done: Done = self._others.submit(run, job.trimmed()).result()
                    return done
            except Exception:
                failed = True
        try:
            return run(job)
        finally:
            self._here.release()

    def _others_are_ready(self) -> bool:
        """The first call starts them, so that they load scikit-learn while this process is fitting."""
        with self._starting:
            if not self._others:
                # loky pickles by value a learner that lies beside the plan, and never imports the caller's script.
                self._others = ProcessPoolExecutor(self._cores - 1, env=ONE_THREAD)
                self._loaded = self._others.submit(_load_learners)
        return bool(self._loaded.done())


def _load_learners() -> None:
    import_module("sklearn.ensemble")
