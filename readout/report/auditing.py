"""How the commitments and the run fared, in the words that every rendering shares."""

from collections import Counter
from collections.abc import Iterable
from typing import get_args

from readout.report.phrases import Phrase, Text, counted, joined, say
from readout.report.run import Run
from readout.results.audit import Outcome, Status

STATUSES = get_args(Status)


def alike(outcomes: Iterable[Outcome]) -> list[tuple[Outcome, Text]]:
    """Where three or more commitments fared the same for the same reason, the first, and a count of the others."""
    groups: dict[tuple[str, str], list[Outcome]] = {}
    for it in outcomes:
        groups.setdefault((it.status, it.note or it.key), []).append(it)
    found: list[tuple[Outcome, Text]] = []
    for first, *rest in groups.values():
        if len(rest) > 1:
            found.append((first, say(", and {} more for the same reason", counted(len(rest)))))
        else:
            found += [(it, "") for it in (first, *rest)]
    return found


def tally(outcomes: Iterable[Outcome]) -> Phrase:
    counts = Counter[str](outcome.status for outcome in outcomes)
    return joined((say("{} {}", counted(counts[status]), status) for status in STATUSES if counts[status]), ", ")


def caveats(run: Run) -> list[Text]:
    """About this run, and not about the record."""
    found: list[Text] = []
    if run.left_out:
        found.append(say("This run is incomplete: {} of the study's tests did not run.", counted(run.left_out)))
    if not run.recomputed:
        found.append("The data was not read, so the record was checked but not recomputed.")
    if differing := [it for it in run.audit.outcomes if it.negligible and it.status == "kept"]:
        count = counted(sum(it.negligible or 0 for it in differing), "recomputed value")
        notes = " ".join(" ".join((it.note or "").split()) for it in differing[:1])
        found.append(say("{} differed negligibly from the record, and no verdict changed. {}", count, notes))
    return found
