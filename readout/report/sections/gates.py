"""The gates: the flow of units, the arms' sizes and their balance."""

from collections.abc import Iterator

from readout.report import enrolment, numbers, paper
from readout.report.blocks import Block, Bullets, Diagram, Fold, Paragraph, Section, Table
from readout.report.charts import Intervals, Row
from readout.report.formatting import Formatter
from readout.report.numbers import PLAIN
from readout.report.phrases import Tag, Text, capital, counted, joined, listed, say
from readout.report.sections import drawing
from readout.results.gates import Difference, Gates, unmended

MOST_COVARIATES, MOST_COLUMNS, MOST_INTERVALS, MOST_OPEN_INTERVALS = 24, 4, 100, 12
FLAG = Tag("flagged", "status")


def section(fmt: Formatter) -> Section | None:
    if not (gates := fmt.run.gates):
        return None
    progress = map(Paragraph, enrolment.progress(fmt, gates) if fmt.run.state == "blind" else ())
    flow = list(_flow(fmt, gates))
    if svg := paper.flow_svg(fmt):
        doubtful = bool(gates.failed) or any(it.flagged for it in fmt.run.flow)
        flow = [Diagram(svg), Fold("The same counts, tested across the arms", flow, opened=doubtful)]
    blocks = [*_faults(gates), *progress, *flow, *_design(fmt), *enrolment.events_table(fmt, gates)]
    if balance := list(_balance(fmt, gates)):
        uneven = any(it.flagged for it in gates.balance or []) or any(it.flagged for it in gates.joint_balance or [])
        blocks.append(Fold("The test of balance", balance, opened=uneven))
    return Section("gates", "Gates", _finding(fmt, gates), blocks)


def _finding(fmt: Formatter, gates: Gates) -> Text:
    if any(not check.waiting for check in gates.failed):
        return "The data did not pass its gates"
    if gates.failed:
        return "The sample is not finished yet"
    doubts = {
        "are out of balance": any(it.flagged for it in gates.balance or [])
        or any(it.flagged for it in gates.joint_balance or []),
        "lost units unevenly": any(it.flagged for it in fmt.run.flow),
    }
    if found := [doubt for doubt, raised in doubts.items() if raised]:
        return f"The data passed its gates, but the arms {' and '.join(found)}"
    return "The data passed every gate" + ", and the arms are balanced" * bool(gates.balance)


def _faults(gates: Gates) -> Iterator[Block]:
    if gates.failed:
        yield Bullets([joined([it.key, it.public or it.found], ": ") for it in gates.failed])


def _flow(fmt: Formatter, gates: Gates) -> Iterator[Block]:
    arms = list(gates.arms)
    steps: list[tuple[Text, list[Text], Text]] = [("In the data", [fmt.number(gates, "loaded", it) for it in arms], "")]
    for removal in fmt.run.flow:
        fate = "Set aside" if removal.p_value is None else "Excluded"
        name = joined([say("Without {}", removal.metric) if removal.metric else fate, removal.rule], ": ")
        outside = say("{} in no arm", fmt.number(removal, "outside_arms")) if removal.outside_arms else ""
        test = joined([fmt.p_is(removal), outside, FLAG if removal.flagged else ""], " · ")
        steps.append((name, [fmt.number(removal, "by_arm", arm) for arm in arms], test))
    # A unit that lacks one metric still counts for the others.
    analysed = 1 + sum(it.metric is None for it in fmt.run.flow)
    kept = "After exclusions" if analysed < len(steps) else "Analysed"
    steps.insert(analysed, (kept, [fmt.number(gates, "arms", arm) for arm in arms], ""))
    if (ratio := gates.sample_ratio) and (fmt.plan.design.cluster or ratio.counts != gates.arms):
        tested = "Clusters" if fmt.plan.design.cluster else "Enrolled"
        steps.append((tested, [fmt.number(ratio, "counts", arm) for arm in arms], ""))
    if ratio:
        expected = "Clusters expected" if fmt.plan.design.cluster else "Expected by the plan"
        steps.append((expected, [fmt.number(ratio, "expected", arm) for arm in arms], fmt.p_is(ratio)))
    repeats = say(", of which {} repeat an id", fmt.number(gates, "repeats")) if gates.repeats else ""
    title = say("The flow of {}, from {} rows{}", fmt.units, fmt.number(gates, "rows"), repeats)
    if len(arms) <= MOST_COLUMNS:
        rows = [[name, *cells, test] for name, cells, test in steps]
        yield Table(title, ["Step", *map(fmt.arm, arms), "Test across arms"], rows).filled()
    else:
        rows = [[fmt.arm(arm), *(cells[at] for _, cells, _ in steps)] for at, arm in enumerate(arms)]
        yield Table(title, ["Arm", *(it[0] for it in steps)], [*rows, ["Test", *(it[2] for it in steps)]])


def _design(fmt: Formatter) -> Iterator[Block]:
    design, units = fmt.plan.design, capital(fmt.units)
    within = say(" within each {}", design.block) if design.block else ""
    how = say("in whole clusters by {}", design.cluster) if design.cluster else "one by one"
    errors = say("Errors are clustered by {}.", design.error_groups) if design.error_groups else ""
    unknown = "The plan does not know the allocation, so arm sizes were not tested." * (design.allocation == "unknown")
    yield Paragraph(joined([say("{} were assigned {}{}.", units, how, within), errors, unknown]), "note")


def _size(difference: Difference) -> float:
    return float("inf") if difference.smd is None else abs(difference.smd)


def _balance(fmt: Formatter, gates: Gates) -> Iterator[Block]:
    if not gates.balance:
        return
    by_covariate: dict[tuple[str, str | None], list[Difference]] = {}
    for it in gates.balance:
        by_covariate.setdefault((it.column, it.level), []).append(it)
    kept = sorted(by_covariate, key=lambda key: -max(map(_size, by_covariate[key])))[:MOST_COVARIATES]
    several, rows = len(fmt.plan.design.treatments) > 1, []
    for column, level in (key for key in by_covariate if key in kept):
        found = by_covariate[column, level]
        worst = max(found, key=_size)
        size = (
            "no overlap" if worst.smd is None else fmt.number(worst, "smd", form=lambda it: PLAIN(it, 3, signed=True))
        )
        value = joined([size, FLAG if worst.flagged else "", fmt.arm(worst.treatment) * (several and worst.flagged)])
        label = joined([column, level and fmt.level(column, level)], ": ")
        points = [it.smd for it in found if it.smd is not None]
        rows.append(Row(label, value, points=points, style="harm" if worst.flagged else "plain"))
    limit = fmt.plan.gates.max_smd
    subtitle = say(
        "Standardized mean difference from {}{}. Beyond the dashed lines, at ±{}, it is flagged{}.",
        fmt.arm(fmt.plan.design.control),
        ": a dot for each arm, and the largest in figures" * several,
        fmt.number(fmt.plan.gates, "max_smd", form=PLAIN.exact),
        " unless chance explains it" if fmt.plan.gates.smd_p else "",
    )
    yield Intervals("Balance before treatment", subtitle, rows, PLAIN, [-limit, limit], style="compact")
    yield from drawing.left_out(len(by_covariate) - MOST_COVARIATES, "covariates, all better balanced,", "gates.json")
    if joint := sorted(gates.joint_balance or [], key=lambda it: it.p_value):
        tests = [joined([fmt.arm(it.treatment), fmt.p_is(it), FLAG if it.flagged else ""]) for it in joint]
        yield Paragraph(say("All covariates tested together: {}.", listed(tests)), "note")


def calibration(fmt: Formatter) -> Section | None:
    if not (found := fmt.shown.calibration) or not found.intervals:
        return None
    checks = [*found.intervals, *(found.further or []), *(found.segments or []), *(found.promotion or [])]
    failing = [it for it in checks if not it.holds]
    shown = [*failing, *(it for it in checks if it.holds)][:MOST_INTERVALS]
    rows: list[list[Text]] = [
        [
            joined([it.hypothesis, it.check or ""], ", "),
            *(fmt.number(it, name, form=numbers.rate) for name in ("false_above", "false_below", "nominal", "limit")),
            Tag("holds" if it.holds else "widened" if it.widened_by else "flagged", "status"),
        ]
        for it in shown
    ]
    how = (
        "The pooled outcomes were assigned at random {} times, so that no effect was there to find. "
        "An honest interval then lies wholly above zero, or wholly below it, about as often as is due."
    )
    power = "Power is a property of the plan, and is not recorded: pytest --rehearse simulates it."
    head = ["Test", "Too high", "Too low", "Due", "Most allowed", "Level"]
    opened = len(rows) if len(rows) <= MOST_OPEN_INTERVALS else len(failing)
    folded = Fold(say("{} that held", counted(len(rows[opened:]), "interval")), [Table("", head, rows[opened:])])
    blocks: list[Block] = [
        Paragraph(say(how, fmt.number(found, "replications"))),
        *[Table("", head, rows[:opened])] * bool(opened),
        *[folded] * bool(rows[opened:]),
        *drawing.left_out(len(checks) - len(shown), "checks", "calibration.json"),
        Paragraph(power, "note"),
    ]
    finding: Text = "Every interval holds its level" + ", once widened" * bool(failing)
    if subjects := {it.hypothesis for it in unmended(checks)}:
        finding = say("{} cannot hold the stated level on this data", counted(len(subjects), "interval"))
    return Section("calibration", "Calibration", finding, blocks)
