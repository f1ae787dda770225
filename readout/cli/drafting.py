"""The commands that draft and show a plan."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from readout.cli.app import PlanPath, app


def _ask(question: str, default: str | None) -> str:
    return str(typer.prompt(question, default, prompt_suffix=" "))


@app.command()
def init(
    data: Annotated[Path | None, typer.Argument(metavar="DATA", help="The data file, if there is one yet.")] = None,
    arm: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of each unit's arm.")] = None,
    control: Annotated[str | None, typer.Option(metavar="ARM", help="The arm to compare the others with.")] = None,
    allocation: Annotated[
        str | None, typer.Option(metavar="PLANNED", help="equal, unknown, or weights such as control=1,offer=3.")
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="An outcome. Repeat it for more; the first decides.")
    ] = None,
    unit: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of unit ids.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The study's title.")] = None,
    into: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the plan.")] = Path(),
) -> None:
    """Draft a plan.toml from a file's columns. It shows no outcome by arm, and overwrites nothing."""
    from readout.drafting.choices import Flags
    from readout.drafting.starting import start

    flags = Flags(data, arm, control, allocation, metric or [], unit, sheet)
    for line in start(flags, into, title, _ask if sys.stdin and sys.stdin.isatty() else None):
        typer.echo(line)


@app.command()
def plan(plan: PlanPath = Path()) -> None:
    """Print the plan and its commitments as Markdown, to review. It reads no data."""
    from readout.drafting.review import document
    from readout.workflow.runner import open_study

    typer.echo(document(open_study(plan)))


@app.command()
def schema() -> None:
    """Print the JSON Schema of plan.toml, for an editor."""
    from readout.plan.json_schema import schema_text

    typer.echo(schema_text(), nl=False)
