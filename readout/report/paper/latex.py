"""Blocks as LaTeX, for pdfLaTeX or LuaLaTeX with readout.sty."""

import re
from collections.abc import Sequence
from unicodedata import normalize

from readout.report.blocks import Block, Paragraph, Table
from readout.report.phrases import Small, Text, one_line

ESCAPES = {
    **{letter: "\\" + letter for letter in "#$%&_{}"},
    # After a row's end, these would be read as its options.
    **{letter: "{" + letter + "}" for letter in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    "−": r"\ensuremath{-}",
    "≥": r"\ensuremath{\geq}",
    "≤": r"\ensuremath{\leq}",
}
# The letters of Western Europe, quotation marks and dashes, which every engine has.
EVERYWHERE = re.compile("[ -~À-ÖØ-öø-ÿ‘’“”–—€£]")
# Pairs that a font would join into another character.
LIGATURE = re.compile("[-–]-|,,|<<|>>|‘‘|’’|[!?]‘")
# In characters: the longest word that is kept whole, and a line of a table in small type.
LONGEST_WORD, LINE, LEAST_FIRST_COLUMN = 16, 108, 26


def text(words: Text) -> str:
    if isinstance(words, Small):
        return r"\readoutindent " + text(words.text)
    return " ".join(map(_word, normalize("NFC", one_line(words)).split()))


def _word(word: str) -> str:
    found = []
    for at, letter in enumerate(word):
        if at and LIGATURE.match(word, at - 1):
            found.append(r"\kern0pt{}")
        if at and len(word) > LONGEST_WORD and (word[at - 1] == "_" or at % 4 == 0 or not letter.isascii()):
            found.append(r"\allowbreak{}")
        plain = letter if EVERYWHERE.match(letter) else rf"\readoutchar{{{ord(letter):04X}}}{{{letter}}}"
        found.append(ESCAPES.get(letter, plain))
    return "".join(found)


def fragment(blocks: Sequence[Block]) -> str:
    return "\\begingroup\\readoutstyle\n" + "\n".join(map(_block, blocks)) + "\\endgroup\n"


def _block(block: Block) -> str:
    match block:
        case Table(title, head, rows):
            columns = "".join(
                rf">{{\readoutcell{'left' if at == 0 else 'right'}}}p{{\readoutwidth{{{share:.3f}}}}}"
                for at, share in enumerate(_shares(block))
            )
            heading = "\\hline\n" + _row(head) + "\\hline\n"
            return (
                f"\\begin{{longtable}}{{{columns}}}\n\\caption{{{text(title)}}}\\\\\n"
                f"{heading}\\endfirsthead\n{heading}\\endhead\n\\hline\n\\endfoot\n"
                f"{''.join(map(_row, rows))}\\end{{longtable}}\n"
            )
        case Paragraph(words):
            return f"{{\\raggedright\\noindent {text(words)}\\par}}\n"
    raise TypeError(f"LaTeX has no form for a {block.shape}")


def _row(cells: Sequence[Text]) -> str:
    return " & ".join(map(text, cells)) + " \\\\\n"


def _shares(table: Table) -> list[float]:
    """Each column's share of the line. Cells of numbers wrap only where the first column would have too little."""

    def width(at: int, most: int) -> int:
        head, *cells = (str(row[at]) for row in (table.head, *table.rows))
        word = max((len(word) for cell in (head, *cells) for word in cell.split()), default=0)
        line = max([min(len(head), LONGEST_WORD), *map(len, cells)])
        return 2 + max(min(word, LONGEST_WORD), min(line, most))

    for most in (LINE, 20, 16, 12, 0):
        rest = [width(at, most) for at in range(1, len(table.head))]
        if sum(rest) <= LINE - LEAST_FIRST_COLUMN:
            break
    first = max(min(width(0, LINE) + 4, LINE - sum(rest)), LEAST_FIRST_COLUMN)
    spare = max(LINE - first - sum(rest), 0) // len(rest)
    widths = [first, *(it + spare for it in rest)]
    return [int(1000 * it / sum(widths)) / 1000 for it in widths]
