"""The folder that `readout paper` writes."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from readout.errors import ReadoutError
from readout.paths import relative
from readout.record.writing import plain_write_errors, write_atomically
from readout.report import markdown
from readout.report.blocks import Block, Paragraph, Table
from readout.report.formatting import Formatter
from readout.report.paper import latex
from readout.report.paper.baseline import baseline_blocks
from readout.report.paper.effects import effects_blocks
from readout.report.paper.flow import flow_svg
from readout.report.phrases import Small, Text
from readout.report.run import Run

MARK = "Written by readout paper, which overwrites it"
NAMES = ("tables.md", "tables.tex", "baseline.tex", "effects.tex", "readout.sty", "flow.svg")
PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{lmodern}
\usepackage{readout}
\begin{document}
"""


def contents(run: Run) -> dict[str, str]:
    """By name. A study that is not complete has no effects.tex."""
    fmt = Formatter(run)
    tables = {"baseline": baseline_blocks(fmt), "effects": effects_blocks(fmt)}
    tables = {name: blocks for name, blocks in tables.items() if blocks}
    inputs = "".join(f"\\input{{{name}}}\n" for name in tables)
    shown = [_markdown(block) for blocks in tables.values() for block in blocks]
    found = {
        "tables.md": "\n\n".join([f"# {markdown.as_line(fmt.plan.title)}", *shown, "![Flow diagram](flow.svg)\n"]),
        "tables.tex": f"{PREAMBLE}\\section*{{{latex.text(fmt.plan.title)}}}\n{inputs}\\end{{document}}\n",
        **{f"{name}.tex": latex.fragment(blocks) for name, blocks in tables.items()},
        "readout.sty": files(__package__).joinpath("readout.sty").read_text(encoding="utf-8"),
        "flow.svg": flow_svg(fmt),
    }
    mark = f"{MARK}. The ledger ends at {run.contents.entries[-1].hash[:12]}." if run.contents.entries else MARK
    return {
        name: (f"<!-- {mark} -->\n" if name.endswith((".md", ".svg")) else f"% {mark}\n") + text
        for name, text in found.items()
    }


def write(run: Run, folder: Path) -> list[Path]:
    """It replaces or removes only what it wrote before."""
    if run.state == "halted":
        raise ReadoutError("The study is halted, so it has no tables. Run `pytest` to see what is broken.")
    if not run.gates:
        raise ReadoutError(
            "The record has no gates yet, so it has no tables. Run `pytest --record`, "
            "or `pytest --record-through gates` to stay blind."
        )
    if folder.resolve().is_relative_to(run.folder.resolve()):
        remedy = "Any other file in there breaks the record. Give another --out."
        raise ReadoutError.at("--out", expected="a folder outside the record", found=relative(folder), remedy=remedy)
    found = contents(run)
    with plain_write_errors(folder):
        present = [folder / name for name in NAMES if (folder / name).exists()]
        ours = [path for path in present if MARK.encode() in path.read_bytes().partition(b"\n")[0]]
        for path in (path for path in present if path not in ours and path.name in found):
            remedy = "Nothing was written. Move that file, or give another --out."
            raise ReadoutError.at(relative(path), expected="a file that readout wrote", found="another", remedy=remedy)
        for name, text in found.items():
            write_atomically(folder / name, text.encode())
        for path in (path for path in ours if path.name not in found):
            path.unlink()
    return [folder / name for name in found]


def _markdown(block: Block) -> str:
    """Unlike readout.md's, these tables keep every row."""
    match block:
        case Table(title, head, rows):
            lines = [_row(head), "| --- |" + " ---: |" * (len(head) - 1), *map(_row, rows)]
            return "\n".join([f"## {markdown.as_line(title)}\n", *lines])
        case Paragraph(text):
            return markdown.as_line(text)
    raise TypeError(f"Markdown has no form for a {block.shape}")


def _row(cells: Sequence[Text]) -> str:
    return f"| {' | '.join('&emsp;' * isinstance(it, Small) + markdown.inline(str(it)) for it in cells)} |"
