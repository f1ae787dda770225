"""For a paper: the baseline table, the effects table and the CONSORT flow diagram."""

from collections.abc import Iterator
from dataclasses import replace

from readout.report.blocks import Block, Paragraph, Table
from readout.report.formatting import Formatter
from readout.report.paper.baseline import baseline_blocks
from readout.report.paper.effects import effects_blocks
from readout.report.paper.flow import flow_svg
from readout.report.phrases import Code, say

__all__ = ["blocks", "flow_svg"]

MOST_ROWS = 60


def blocks(fmt: Formatter) -> list[Block]:
    """The tables that the run may show, each with its notes, cut to a length that suits a page."""
    # A hypothesis takes three rows or more.
    return [*_shortened(baseline_blocks(fmt)), *_shortened(effects_blocks(fmt, MOST_ROWS // 3 + 1))]


def _shortened(found: list[Block]) -> Iterator[Block]:
    room = MOST_ROWS
    for block in found:
        if not isinstance(block, Table):
            yield block
            continue
        if room > 0:
            yield replace(block, rows=block.rows[:room])
        room -= len(block.rows)
    if room < 0:
        yield Paragraph(say("This is the start of the table. {} writes all of it.", Code("readout paper")), "note")
