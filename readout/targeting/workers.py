"""Runs fits on every core, with joblib. A job's result is the same wherever it runs, so cores change only the time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing import active_children
from time import monotonic

from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import ThreadpoolController

from readout.progress import task
from readout.targeting.fitting import Done, Job, run, suits_threads

ROWS_WORTH_THREADS = 5_000
# A process takes more than a second to start. So unless joblib's are running still, the fits must be large or slow.
ROWS_WORTH_PROCESSES, SECONDS_WORTH_PROCESSES = 500_000, 3.0


def run_all(label: str, jobs: Sequence[Job]) -> list[Done]:
    """The jobs' results, in their order. Each learner runs on one thread."""
    done: list[Done] = []
    pools = ThreadpoolController()
    with task(label, len(jobs)) as progress, pools.limit(limits=1):
        # What fails there is run again here, where a learner's own fault is reported and nothing has to be pickled.
        with suppress(Exception):
            for result in _in_parallel(jobs, pools):
                done.append(result)
                progress.advance()
        for job in jobs[len(done) :]:
            done.append(run(job))
            progress.advance()
    return done


def _in_parallel(jobs: Sequence[Job], pools: ThreadpoolController) -> Iterator[Done]:
    """Results of the first jobs: of all, unless they are too quick to be worth sharing out."""

    def in_thread(job: Job) -> Done:
        with pools.limit(limits=1, user_api="openmp"):  # OpenMP keeps its limit for each thread
            return run(job)

    rows = sum(job.fit_on.sum() for job in jobs)
    if all(suits_threads(job.learner.reference) for job in jobs):
        threads = cpu_count() if rows >= ROWS_WORTH_THREADS else 1
        yield from Parallel(threads, backend="threading", return_as="generator")(map(delayed(in_thread), jobs))
        return
    if rows < ROWS_WORTH_PROCESSES and not active_children():
        started = monotonic()
        yield run(jobs[0])
        jobs = jobs[1:]
        if (monotonic() - started) * len(jobs) < SECONDS_WORTH_PROCESSES:
            return
    # loky pickles by value a learner that lies beside the plan, and never imports the caller's script.
    with parallel_config("loky", inner_max_num_threads=1):
        processes = Parallel(cpu_count(), return_as="generator", batch_size=1, max_nbytes=None)
    yield from processes(delayed(run)(job.trimmed()) for job in jobs)
