"""What may be told of a running experiment: its arms' sizes, its progress, and what became of its events."""

from collections.abc import Iterator

from readout.report import numbers
from readout.report.blocks import Table
from readout.report.formatting import Formatter
from readout.report.phrases import Text, joined, listed, say
from readout.results.gates import Gates

FATES = {
    "read": "Read",
    "unknown": "Of no known unit",
    "not_analysed": "Unit not analysed",
    "outside": "Outside the window",
    "unmatched": "Filtered out",
    "no_amount": "Without an amount",
    "used": "Used",
}
ONLY_IF_ANY = ("not_analysed", "unmatched")


def events_table(fmt: Formatter, gates: Gates) -> Iterator[Table]:
    if events := gates.events:
        shown = [key for key in FATES if key not in ONLY_IF_ANY or any(getattr(it, key) for it in events)]
        rows: list[list[Text]] = [[it.table, *(fmt.number(it, key) for key in shown)] for it in events]
        yield Table("Events, in all arms together", ["Table", *(FATES[key] for key in shown)], rows)


def progress(fmt: Formatter, gates: Gates) -> Iterator[Text]:
    """For a study whose results are not due."""
    ratio, cluster = gates.sample_ratio, fmt.plan.design.cluster
    holder, field = (ratio, "counts") if ratio and not cluster else (gates, "arms")
    arms = listed([say("{} in {}", fmt.number(holder, field, arm), fmt.arm(arm)) for arm in gates.arms], 8)
    test: Text = ""
    if ratio:
        name = "anytime_p_value" if gates.failed or fmt.plan.looks else "p_value"
        p = fmt.number(ratio, name, form=lambda it: numbers.p_value(it, fmt.plan.gates.sample_ratio_p))
        test = say("Sample ratio (SRM): p {}{}.", "" if "<" in p.text else "= ", p)
    yield joined([say("So far: {}.", arms), test])
    if it := gates.enrolment:
        counts = fmt.number(it, "mature"), fmt.number(it, "enrolled")
        mature = say("Mature: {} of {} {}, whose windows have ended.", *counts, fmt.units) if fmt.plan.follow_up else ""
        ending = gates.failed and it.expected_end
        if line := joined(
            [mature, say("Expected end: {}.", fmt.number(it, "expected_end", form=str)) if ending else ""]
        ):
            yield line
