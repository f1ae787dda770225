"""readout.html."""

from html import escape

from readout.report import markdown
from readout.report.run import Run


def render(run: Run) -> str:
    return f'<!doctype html><meta charset="utf-8"><pre>{escape(markdown.render(run))}</pre>'
