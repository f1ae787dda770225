"""The shapes that a report is made of. Sections build them, and each rendering lays them out."""

from collections.abc import Sequence
from dataclasses import dataclass

from readout.report.phrases import Text


class Block:
    @property
    def shape(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True)
class Paragraph(Block):
    text: Text
    style: str = ""
    """"note" is small print, and "flag" stands out."""


@dataclass(frozen=True)
class Heading(Block):
    text: Text


@dataclass(frozen=True)
class Bullets(Block):
    items: Sequence[Text]


@dataclass(frozen=True)
class Facts(Block):
    pairs: Sequence[tuple[Text, Text]]
    style: str = ""
    """"timeline" for dated events, and "statuses" for commitments."""


@dataclass(frozen=True)
class Table(Block):
    title: Text
    head: Sequence[Text]
    rows: Sequence[Sequence[Text]]

    @property
    def wide(self) -> bool:
        """Whether a phone has no room for its columns."""
        # A heading wraps at any space, and a cell about as well once it is long.
        words = (max(map(len, str(name).split()), default=0) for name in self.head)
        cells = (min(max(len(str(row[at])) for row in self.rows), 22 if at else 12) for at in range(len(self.head)))
        return bool(self.rows) and sum(max(word, cell) + 1 for word, cell in zip(words, cells, strict=True)) > 45

    def filled(self) -> "Table":
        """Without the columns that are empty in every row."""
        kept = [at for at in range(len(self.head)) if any(row[at] for row in self.rows)]
        return Table(self.title, [self.head[at] for at in kept], [[row[at] for at in kept] for row in self.rows])


@dataclass(frozen=True)
class Fold(Block):
    """Detail that a reader opens."""

    summary: Text
    blocks: Sequence[Block]
    opened: bool = False


@dataclass(frozen=True)
class Panels(Block):
    """Side by side, where there is room."""

    blocks: Sequence[Block]


@dataclass(frozen=True)
class Diagram(Block):
    svg: str
    """Markup in which any user's text is escaped already."""


@dataclass(frozen=True)
class Section:
    key: str
    name: str
    finding: Text
    """What the section found, in a sentence."""
    blocks: Sequence[Block]
    labels: Sequence[Text] = ()
