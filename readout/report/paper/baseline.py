"""The table of baseline characteristics by arm."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from math import ceil

from readout.plan import roles
from readout.report import numbers
from readout.report.blocks import Block, Paragraph, Table
from readout.report.formatting import Formatter
from readout.report.numbers import PLAIN
from readout.report.paper.sample import analysed_clusters, baseline_of, before_outcomes, sound_gates
from readout.report.phrases import Small, Text, capital, joined, say
from readout.results.baseline import Baseline, Characteristic
from readout.results.gates import Gates

TITLE = "Baseline characteristics"
WITHHELD = "withheld"
# More arms than fit across a page go on in another table.
MOST_ARMS = 5
Row = list[Text]


def baseline_blocks(fmt: Formatter) -> list[Block]:
    if not (gates := sound_gates(fmt)):
        return []
    if found := baseline_of(fmt):
        rows, notes = list(_rows(fmt, found)), list(_notes(fmt, gates, found))
    else:
        rows, notes = list(_differences(fmt, gates)), ["The release that made this record kept no covariate by arm."]
        notes += ["SMD is the standardized mean difference from the control."] * bool(gates.balance)
    arms = [fmt.arm(arm) for arm in fmt.plan.design.arms]
    across = ceil(len(arms) / ceil(len(arms) / MOST_ARMS))
    tables = [
        Table(
            f"{TITLE}, further arms" if start else TITLE,
            ["Characteristic", *arms[start : start + across]],
            [[name, *cells[start : start + across]] for name, *cells in rows],
        )
        for start in range(0, len(arms), across)
    ]
    return [*tables, *([Paragraph(joined(notes), "note")] if notes else [])]


def _rows(fmt: Formatter, found: Baseline) -> Iterator[Row]:
    arms = range(len(found.units))
    yield [say("{}, N", capital(fmt.units)), *(fmt.number(found, "units", at) for at in arms)]
    if found.clusters:
        yield [_clusters(fmt), *(fmt.number(found, "clusters", at) for at in arms)]
    for column, group in groupby(found.characteristics, lambda it: it.column):
        lines = list(group)
        first = lines[0]
        if first.kind == "mean":
            yield [say("{}, mean (SD)", column), *(_cell(fmt, first, at) for at in arms)]
            lines = lines[1:]
        elif first.kind == "unlisted":
            yield [say("{}: too many levels to list", column), *("" for _ in arms)]
            continue
        elif len(lines) == 1:
            name = joined([column, first.level and fmt.level(column, first.level)], " = ")
            name = say("{} missing", column) if first.kind == "missing" else name
            yield [say("{}, n (%)", name), *(_cell(fmt, first, at) for at in arms)]
            continue
        else:
            yield [say("{}, n (%)", column), *("" for _ in arms)]
        for it in lines:
            label = {"missing": "Missing", "pooled": "Other, pooled"}.get(it.kind) or fmt.level(column, it.level or "")
            yield [Small(label), *(_cell(fmt, it, at) for at in arms)]


def _clusters(fmt: Formatter) -> Text:
    return say("Clusters ({})", fmt.plan.design.error_groups or "")


def _cell(fmt: Formatter, it: Characteristic, arm: int) -> Text:
    if it.counts:
        return say("{} ({})", fmt.number(it, "counts", arm), fmt.number(it, "shares", arm, form=numbers.rate))
    if not (it.means and it.deviations):
        return WITHHELD
    # Three digits of the largest deviation, for the whole line.
    size = max(it.deviations) or max(map(abs, it.means))
    form = partial(PLAIN, decimals=len(PLAIN(size).partition(".")[2]))
    return say("{} ({})", fmt.number(it, "means", arm, form=form), fmt.number(it, "deviations", arm, form=form))


def _notes(fmt: Formatter, gates: Gates, found: Baseline) -> Iterator[Text]:
    if (first := roles.first_exclusion_by_outcome(fmt.plan)) is not None:
        yield say("Counted {}.", before_outcomes(fmt, first))
    elif sum(found.units) != gates.units:
        yield say("It includes the {} whose windows are still open.", fmt.units)
    elif gates.arms != gates.loaded:
        yield "Counted after the exclusions."
    lines = found.characteristics
    if any(it.kind == "missing" for it in lines):
        yield "A mean and its standard deviation (SD) leave out missing values, and a percentage is of the whole arm."
    if any(it.kind == "pooled" or not (it.means or it.counts or it.kind == "unlisted") for it in lines):
        holder = fmt.plan if fmt.plan.floor == fmt.plan.privacy_floor else fmt.plan.targeting or fmt.plan
        sentence = (
            "What would give away a count under the privacy floor of {} is withheld, or pooled with other levels."
        )
        yield say(sentence, fmt.number(holder, "floor"))


def _differences(fmt: Formatter, gates: Gates) -> Iterator[Row]:
    """What a record of release 0.1.0 has."""
    arms = fmt.plan.design.arms
    yield [say("{}, N", capital(fmt.units)), *(fmt.number(gates, "arms", arm) for arm in arms)]
    if all(clusters := [analysed_clusters(fmt, gates, arm) for arm in arms]):
        yield [_clusters(fmt), *clusters]
    lines: dict[tuple[str, str | None], dict[str, Text]] = {}
    for it in gates.balance or []:
        smd = "no overlap" if it.smd is None else fmt.number(it, "smd", form=partial(PLAIN, decimals=3, signed=True))
        lines.setdefault((it.column, it.level), {})[it.treatment] = smd
    for (column, level), cells in lines.items():
        name = joined([column, level and fmt.level(column, level)], " = ")
        yield [say("{}, SMD", name), *(cells.get(arm, "") for arm in arms)]
