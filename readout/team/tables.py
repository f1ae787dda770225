"""Studies one to a row: for a terminal and for a spreadsheet."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args
from urllib.parse import quote

from readout.paths import relative
from readout.record.export import as_text
from readout.report.phrases import Text, counted, joined, one_line, say
from readout.team.listing import Listing, State

ABOUT = ("title", "state", "owner", "locked", "decided", "updated", "decision")
EFFECT = ("metric", "treatment", "versus", "subgroup", "interaction", "scale", "estimate", "lower", "upper", "level")
COLUMNS = ("study", *ABOUT, "main_effect", "hypothesis", *EFFECT, "flags", "notes", "link")
MOST_NOTE_LINES = 4


def tally(listings: Sequence[Listing]) -> Text:
    """Such as "3 studies: 2 complete, 1 blind"."""
    states = Counter(it.state for it in listings)
    counts = joined([say("{} {}", counted(states[it]), it) for it in get_args(State) if states[it]], ", ")
    return say("{} {}: {}", counted(len(listings)), "study" if len(listings) == 1 else "studies", counts)


def link(listing: Listing, start: Path) -> str:
    return Path(relative(listing.link or listing.place.folder, start)).as_posix()


def url(listing: Listing, start: Path) -> str:
    return quote(link(listing, start), errors="surrogateescape")


def note_lines(listing: Listing) -> list[str]:
    lines = [line for note in listing.notes for line in note.splitlines()]
    return lines if len(lines) <= MOST_NOTE_LINES else [*lines[:MOST_NOTE_LINES], "…"]


def lines(listings: Sequence[Listing]) -> Iterator[tuple[str, str]]:
    """Each with its style, as in `report.terminal`. A study is one line, so that grep finds all of it."""
    head = ["Study", "State", "Owner", "Locked", "Decided", "Flags", "Decision", "Main effect"]
    cells: list[list[Text]] = [
        [it.place.name, it.state, it.owner, it.locked, it.decided, str(len(it.flags) or ""), it.decision, it.effect]
        for it in listings
    ]
    rows = [head, *([one_line(cell) for cell in row] for row in cells)]
    widths = {
        at: min(max(len(row[at]) for row in rows), 40) for at in range(len(head)) if any(row[at] for row in cells)
    }
    styles = ["bold", *("broken" if it.red else "flagged" if it.flags else "" for it in listings)]
    for row, style in zip(rows, styles, strict=True):
        yield "  ".join(row[at].ljust(width) for at, width in widths.items()).rstrip(), style
    for it in (it for it in listings if it.notes):
        yield one_line(f"{it.place.name} is {it.state}:"), "broken" if it.red else ""
        yield from ((f"  {one_line(line)}", "") for line in note_lines(it))
    yield f"{tally(listings)}.", "bold"


def as_csv(listings: Sequence[Listing], start: Path) -> bytes:
    """Its links lead from the folder `start`."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for it in listings:
        main = it.main.fields if it.main else {}
        about = [it.place.name, *(str(getattr(it, key)) for key in ABOUT), str(it.effect)]
        row = [*about, *map(main.get, ("id", *EFFECT)), "; ".join(it.flags), " ".join(it.notes), link(it, start)]
        writer.writerow(as_text(one_line(cell)) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue().encode()
