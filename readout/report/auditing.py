"""How the commitments and the run fared, in the words that every rendering shares."""

from collections import Counter
from collections.abc import Iterable
from typing import get_args

from readout.report import audiences, changes
from readout.report.answers import Answer
from readout.report.formatting import Formatter
from readout.report.phrases import Phrase, Text, capital, counted, joined, listed, say
from readout.report.run import Run
from readout.results.audit import Outcome, Status

STATUSES = get_args(Status)
MOST_REASONS = 2


def answer(fmt: Formatter) -> Answer:
    """Whether the audit gives any reason for doubt."""
    run, question = fmt.run, "Any reason for doubt?"
    broken, flagged = run.audit.having("broken"), run.audit.having("flagged")
    reasons = [say("{}{}.", reason(fmt, it), others) for it, others in alike([*broken, *flagged])]
    if fmt.plan.retrospective and not any(it.key == "unamended" for it in flagged):
        reasons.append(say("{}.", changes.RETROSPECTIVE))
    if audiences.simulated(fmt):
        reasons.insert(len(broken), say("The {} are simulated, so it says nothing of real ones.", fmt.units))
    if reasons[MOST_REASONS:]:
        reasons[MOST_REASONS:] = [say("{} more under Checks.", counted(len(reasons) - MOST_REASONS))]
    kept, pending = len(run.audit.having("kept")), run.audit.having("blocked", "not yet due", "not checked")
    passed = say("{} of {} passed.", counted(kept), counted(len(run.audit.outcomes), "check"))
    rest = joined(
        [passed, say("The rest: {}.", tally([*broken, *flagged, *pending])) if broken or flagged or pending else ""]
    )
    if broken or run.state == "halted":
        return Answer("audit", question, "Yes. Do not act on this study.", [joined(reasons), rest], "harm")
    if reasons:
        return Answer(
            "audit",
            question,
            "Yes, some caution is due.",
            [joined(reasons), *([rest] if run.audit.outcomes else [])],
            "unclear",
        )
    if not run.audit.outcomes:
        return Answer("audit", question, "Not known: no check is on record.", [])
    if pending or run.left_out:
        return Answer("audit", question, "None in the checks that could run.", [rest])
    return Answer(
        "audit", question, "No.", [say("All {} of the data and the analysis passed.", counted(kept, "check"))], "gain"
    )


def reason(fmt: Formatter, it: Outcome) -> Text:
    if it.status == "broken":
        return say("This check failed: {}", it.sentence)
    if it.key != "unamended":
        return capital(it.told)
    if fmt.plan.retrospective:
        return changes.RETROSPECTIVE
    late = changes.set_late(fmt)
    return say("The rules for {} were set after results had been seen", listed(late, 5)) if late else capital(it.told)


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
