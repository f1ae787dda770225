"""The CONSORT flow diagram (Schulz, Altman and Moher 2010), as SVG in the colour of the text around it."""

from collections.abc import Iterator
from html import escape
from math import ceil
from unicodedata import east_asian_width

from readout.plan import roles
from readout.report.formatting import Formatter
from readout.report.paper.sample import analysed_clusters, baseline_of, before_outcomes, sound_gates
from readout.report.phrases import Number, Phrase, Text, counted, one_line, say
from readout.results.gates import Gates

# More arms than fit across go on in another band.
MOST_ARMS = 4
WIDTH, GAP, PADDING, FONT, LEADING = 240, 28, 10, 13, 18
# A box is its heading and the items under it.
Box = list[Text]
Piece = str | Number


def flow_svg(fmt: Formatter) -> str:
    """Empty where the gates have not counted the flow."""
    if not (gates := sound_gates(fmt)):
        return ""
    columns = [list(_of_arm(fmt, gates, arm)) for arm in fmt.plan.design.arms]
    across = ceil(len(columns) / ceil(len(columns) / MOST_ARMS))
    width = across * (WIDTH + GAP) + GAP
    drawing, middle = _Drawing(), width // 2
    y = 1
    for at, box in enumerate(_of_all(fmt, gates)):
        y = drawing.boxes([box], middle, drawing.arrow(middle, y) if at else y)
    drawing.path(f"M{middle} {y}v{GAP // 2}")
    y, trunk = y + GAP // 2, 0
    for start in range(0, len(columns), across):
        band, first = columns[start : start + across], GAP + WIDTH // 2
        centres = range(first, first + len(band) * (WIDTH + GAP), WIDTH + GAP)
        if start:
            drawing.path(f"M{first} {trunk}H{GAP // 2}V{y}H{centres[-1]}")
        else:
            trunk = y
            drawing.path(f"M{first} {y}H{centres[-1]}")
        for row in zip(*band, strict=True):
            y = drawing.boxes(list(row), first, max([drawing.arrow(x, y) for x in centres]))
        y += GAP
    height, title = y - GAP + 1, escape(one_line(say("The flow of {} through the study", fmt.units)))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="flow" role="group" aria-label="{title}" width="{width}" '
        f'height="{height}" viewBox="0 0 {width} {height}" fill="currentColor" font-size="{FONT}" '
        f'font-family="Helvetica, Arial, sans-serif">\n{"".join(drawing.marks)}</svg>\n'
    )


def _n(name: Text, count: Text) -> Text:
    return say("{} (n\u00a0=\u00a0{})", name, count)


def _of_all(fmt: Formatter, gates: Gates) -> Iterator[Box]:
    assigned, repeats = sum(gates.loaded.values()), gates.repeats or 0
    if gates.rows > assigned:
        strays = gates.rows - repeats - assigned
        yield [
            _n("Rows in the data", fmt.number(gates, "rows")),
            *([_n("Repeats of an id", fmt.number(gates, "repeats"))] if repeats else []),
            *([_n("In no planned arm", counted(strays))] if strays else []),
        ]
    found = baseline_of(fmt)
    clusters = counted(sum(found.assigned_clusters)) if found and found.assigned_clusters else ""
    yield [_n("Assigned", counted(assigned)), *_clusters(clusters)]


def _clusters(count: Text) -> Box:
    return [say("Clusters: {}", count)] if count else []


def _of_arm(fmt: Formatter, gates: Gates, arm: str) -> Iterator[Box]:
    """Every arm has the same boxes, so that they line up."""
    found, left = baseline_of(fmt), gates.arms[arm]
    remaining = analysed_clusters(fmt, gates, arm)
    assigned = remaining if left == gates.loaded[arm] else ""
    if found and found.assigned_clusters:
        assigned = fmt.number(found, "assigned_clusters", fmt.plan.design.arms.index(arm))
    yield [_n(say("Assigned to {}", fmt.arm(arm)), fmt.number(gates, "loaded", arm)), *_clusters(assigned)]
    steps = [it for it in fmt.run.flow if not it.metric]
    exclusions = len(fmt.plan.exclusions)
    for name, some in (("Excluded", steps[:exclusions]), ("Set aside", steps[exclusions:])):
        if some:
            total = counted(sum(it.by_arm[arm] for it in some))
            yield [_n(name, total), *(_n(it.rule, fmt.number(it, "by_arm", arm)) for it in some)]
    if lost := [it for it in fmt.run.flow if it.metric]:
        yield ["Missing outcome", *(_n(it.metric or "", fmt.number(it, "by_arm", arm)) for it in lost)]
    last = [_n("Analysed" if fmt.shown.effects else "Remaining", fmt.number(gates, "arms", arm)), *_clusters(remaining)]
    if lost and {it.metric for it in lost} >= fmt.plan.metrics.keys():
        # No analysis has all who are left.
        last = ["Analysed", *([say("Clusters after exclusions: {}", remaining)] if remaining else [])]
    last += [_n(say("For {}", it.metric or ""), counted(left - it.by_arm[arm])) for it in lost]
    if len(steps) < exclusions and (first := roles.first_exclusion_by_outcome(fmt.plan)) is not None:
        last.append(say("Counted {}", before_outcomes(fmt, first)))
    yield last


class _Drawing:
    def __init__(self) -> None:
        self.marks: list[str] = []

    def path(self, steps: str) -> None:
        self.marks.append(f'<path d="{steps}" fill="none" stroke="currentColor"></path>\n')

    def arrow(self, x: int, y: int) -> int:
        """Returns where it ends."""
        self.path(f"M{x} {y}v{GAP}m-4 -7l4 7l4 -7")
        return y + GAP

    def boxes(self, row: list[Box], centre: int, top: int) -> int:
        """Side by side from this centre on, and all as tall as the tallest. Returns where they end."""
        wrapped = [[(at, line) for at, text in enumerate(box) for line in _wrapped(text, not at)] for box in row]
        height = max(map(len, wrapped)) * LEADING + 2 * PADDING
        for column, lines in enumerate(wrapped):
            x = centre - WIDTH // 2 + column * (WIDTH + GAP)
            size = f'x="{x}" y="{top}" width="{WIDTH}" height="{height}"'
            self.marks.append(f'<g><rect {size} rx="3" fill="none" stroke="currentColor"></rect>\n')
            for number, (item, line) in enumerate(lines):
                runs_on = number > 0 and item > 0 and lines[number - 1][0] == item
                place = f'x="{x + PADDING * (1 + runs_on)}" y="{top + PADDING + FONT + number * LEADING}"'
                weight = "" if item else ' font-weight="bold"'
                self.marks.append(f"<text {place}{weight}>{''.join(map(_markup, line))}</text>\n")
            self.marks.append("</g>\n")
        return top + height


def _markup(piece: Piece) -> str:
    if isinstance(piece, Number):
        return f'<tspan class="n" title="{escape(piece.source or "counted")}">{escape(piece.text)}</tspan>'
    return escape(piece)


def _pieces(text: Text) -> Iterator[Piece]:
    """Whole numbers, and single letters."""
    if isinstance(text, Phrase):
        for part in text.parts:
            yield from _pieces(part)
    elif isinstance(text, Number):
        yield text
    else:
        yield from "\u00a0".join(map(one_line, str(text).split("\u00a0")))


def _width(piece: Piece) -> float:
    """In ems, and on the wide side for Helvetica, since the reader's font is not known."""
    return sum(
        1.05 if it in "MWmw@%" or east_asian_width(it) in "WF" or it > "\u2000" else _narrow_width(it)
        for it in str(piece)
    )


def _narrow_width(letter: str) -> float:
    return 0.32 if letter in " \u00a0iljft.,:;()" else 0.8 if letter.isupper() or letter > "\u00ff" else 0.6


def _wrapped(text: Text, bold: bool) -> Iterator[list[Piece]]:
    """Lines that end at a space, or within a word that is too long for one."""
    room = (WIDTH - 3 * PADDING) / FONT / (1.08 if bold else 1)
    line: list[Piece] = []
    for piece in _pieces(text):
        line.append(piece)
        if len(line) > 1 and sum(map(_width, line)) > room:
            cut = max((at for at, it in enumerate(line) if at and it == " "), default=len(line) - 1)
            yield line[:cut]
            line = line[cut + (line[cut] == " ") :]
    yield line
