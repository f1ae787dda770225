"""The end of a run, for a terminal. It fits one screen unless every commitment is asked for."""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil

from readout.paths import relative
from readout.record.store import PAGE
from readout.report import audiences, auditing, changes, enrolment, findings, handover, rehearsing, story
from readout.report.blocks import Block, Bullets, Table
from readout.report.formatting import Formatter
from readout.report.phrases import Text, capital, one_line, say
from readout.report.run import Run
from readout.report.sources import Sources
from readout.report.sureness import sureness
from readout.report.worth import worth
from readout.results.audit import Outcome

# A line, and the status whose colour it takes, or "bold" or "".
Line = tuple[str, str]

ROWS, COLUMNS = 44, 120
# The statuses that a reader must see, the most urgent first, with how many lines of a note each may show.
NOTE_LINES = {"broken": 14, "flagged": 4, "not checked": 1}
MOST_OPTIONS, MOST_CHANGES, MOST_ROWS = 3, 2, 7


def lines(run: Run, *, verbose: bool, page: bool = True) -> Iterator[Line]:
    fmt = Formatter(run, sources=Sources())
    ending = [*(_rehearsal(fmt, verbose) if run.rehearsal else _decision(fmt, verbose))]
    ending.append((str(say("{}: {}", *story.opening(fmt))), "bold"))
    if run.unwritten:
        ending.append((f"The page was not written. {run.unwritten}", ""))
    elif page:
        ending.append((relative(run.folder / (rehearsing.PAGE if run.rehearsal else PAGE)), ""))
    audit = list(_commitments(run, {it.key: _lines_of(it, None) for it in run.audit.outcomes}))
    if not verbose and _height(audit + ending) > ROWS:
        audit = _shortened(run, ROWS - _height(ending))
    return ((one_line(text), style) for text, style in audit + ending)


def _height(found: Iterable[Line]) -> int:
    return sum(max(ceil(len(text) / COLUMNS), 1) for text, _ in found)


def _few(items: Sequence[Text], most: int | None, indent: str = "") -> Iterator[Line]:
    kept = items if most is None or len(items) <= most + 1 else items[:most]
    yield from ((f"{indent}{item}", "") for item in kept)
    if len(kept) < len(items):
        yield f"{indent}… and {len(items) - len(kept):,} more, which -v shows", ""


def _lines_of(outcome: Outcome, most: int | None) -> list[Line]:
    note = (outcome.note or "").splitlines() if outcome.status in NOTE_LINES else []
    return [(f"  {outcome.status:<11} {outcome.told}", outcome.status), *_few(note, most, " " * 14)]


def _commitments(run: Run, shown: dict[str, list[Line]]) -> Iterator[Line]:
    for heading, outcomes in run.by_section().items():
        yield f"{heading}: {auditing.tally(outcomes)}", "bold"
        for outcome in outcomes:
            yield from shown.get(outcome.key, [])


def _shortened(run: Run, room: int) -> list[Line]:
    """Counts, and as many of the urgent commitments as there is room for. The first is always shown."""
    urgent = [it for status in NOTE_LINES for it in run.audit.outcomes if it.status == status]
    shown: dict[str, list[Line]] = {}
    room -= len(run.by_section()) + 1
    # Without the data, dozens go unchecked for one reason.
    first = {it.note: it for it in reversed(urgent)}
    for outcome in (it for it in urgent if it.status != "not checked" or first[it.note] is it):
        found = _lines_of(outcome, NOTE_LINES[outcome.status])
        room -= _height(found)
        if shown and room < 0:
            break
        shown[outcome.key] = found
    rest = [it for it in urgent if it.key not in shown]
    more = [(f"Not listed here: {auditing.tally(rest)}. -v lists every commitment.", rest[0].status)] if rest else []
    return [*_commitments(run, shown), *more]


def _decision(fmt: Formatter, verbose: bool) -> Iterator[Line]:
    def limit(most: int) -> int | None:
        return None if verbose else most

    yield "", ""
    yield from ((str(text), "flagged") for text in auditing.caveats(fmt.run))
    logged = [it for it in reversed(changes.logged(fmt)) if verbose or not it.maintenance]
    amendments = [say("{} {}", it.date, it.sentence(1_000 if verbose else 2)) for it in logged]
    yield from _few(amendments, limit(MOST_CHANGES))
    yield from _few(changes.conclusions(fmt), limit(MOST_CHANGES))
    # Earlier looks are compared too.
    contents = fmt.run.contents
    earlier = [it for it in contents.revised if not contents.repeated(it)] or contents.earlier
    if table := changes.comparison(fmt, earlier if verbose else earlier[:1] + earlier[1:][-1:], 2):
        yield from _table(table, None)
    if gates := fmt.run.gates:
        yield from (line for it in enrolment.events_table(fmt, gates) for line in _table(it, limit(MOST_OPTIONS)))
        yield from ((str(it), "") for it in (enrolment.progress(fmt, gates) if fmt.run.state == "blind" else ()))
    if not (decision := fmt.shown.decision):
        return
    if look := story.look(fmt):
        yield str(look), ""
    found = [capital(findings.in_figures(fmt, it)) for it in findings.by_importance(fmt) if it.main.role == "primary"]
    yield from _few(story.options(fmt, decision) or found, limit(MOST_OPTIONS))
    yield from _few([story.guardrail(fmt, it) for it in story.guardrails(decision)], limit(MOST_CHANGES))
    yield from _few([it for it in story.harms(fmt) if decision.options or it not in found], limit(1))
    asides = [
        story.winners_curse(fmt, decision),
        audiences.simulated(fmt),
        *audiences.summary(fmt),
        *handover.summary(fmt),
    ]
    yield from ((str(it), "") for it in asides if it)
    yield "", ""
    yield from ((f"{it.question}: {it.in_full}", "") for it in (worth(fmt, decision), sureness(fmt, decision)))
    audit = auditing.answer(fmt)
    yield f"{audit.question} {audit.in_full}", "flagged" if audit.tone == "unclear" else ""


def _rehearsal(fmt: Formatter, verbose: bool) -> Iterator[Line]:
    if not (rehearsal := fmt.run.rehearsal):
        return
    yield "", ""
    yield from ((str(text), "flagged") for text in auditing.caveats(fmt.run))
    yield f"{story.WATERMARK}. {rehearsing.summary(fmt, rehearsal)}", "flagged"
    blocks, room = rehearsing.blocks(fmt, rehearsal), ROWS - len(fmt.run.by_section()) - 8
    for most in range(MOST_ROWS, 0, -1):
        found = [line for block in blocks for line in _block(block, None if verbose else most)]
        if verbose or _height(found) <= room:
            break
    yield from found


def _block(block: Block, most: int | None) -> Iterator[Line]:
    if isinstance(block, Table):
        yield from _table(block, most)
    elif isinstance(block, Bullets):
        yield from _few(block.items, most, "  ")


def _table(table: Table, most: int | None) -> Iterator[Line]:
    cells = [list(map(str, row)) for row in (table.head, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    head, *rows = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    yield str(table.title), "bold"
    yield f"  {head}", ""
    yield from _few(rows, most, "  ")
