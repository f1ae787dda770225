"""The end of a run, for a terminal."""

import os
from collections import Counter
from collections.abc import Iterator

from readout.record.store import PAGE
from readout.report import story
from readout.report.run import Run

# A line, and the status whose colour it takes, or "bold" or "".
Line = tuple[str, str]


def lines(run: Run, *, verbose: bool, page: bool = True) -> Iterator[Line]:
    for heading, outcomes in run.by_section().items():
        counts = Counter(outcome.status for outcome in outcomes)
        yield f"{heading}: " + ", ".join(f"{n} {status}" for status, n in counts.items()), "bold"
        for outcome in outcomes:
            if verbose or outcome.status in ("flagged", "broken"):
                yield f"  {outcome.status:<11} {outcome.sentence}", outcome.status
                if outcome.status in ("flagged", "broken", "not checked"):
                    yield from ((f"{'':<14}{line}", "") for line in (outcome.note or "").splitlines())
    if run.left_out:
        yield f"This run is incomplete: {run.left_out} of the study's tests did not run.", "flagged"
    if not run.recomputed:
        yield "The data is not here, so the record was checked but not recomputed.", "flagged"
    yield from ((line, "") for line in story.evidence(run, run.contents.plan))
    yield story.headline(run), "bold"
    if page:
        yield os.path.relpath(run.folder / PAGE), ""
