"""The commands that draft and show a plan."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from readout.cli.app import PlanPath, app, record_at


def _ask(question: str, default: str | None) -> str:
    return str(typer.prompt(question, default, prompt_suffix=" "))


@app.command()
def init(
    data: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DATA", help="The units' file, if there is one yet, and any tables of events."),
    ] = None,
    arm: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of each unit's arm.")] = None,
    control: Annotated[str | None, typer.Option(metavar="ARM", help="The arm to compare the others with.")] = None,
    allocation: Annotated[
        str | None, typer.Option(metavar="PLANNED", help="equal, unknown, or weights such as control=1,offer=3.")
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="An outcome. Repeat it for more; the first decides.")
    ] = None,
    lower_is_better: Annotated[
        list[str] | None, typer.Option(metavar="METRIC", help="A metric that should fall. Repeat it for more.")
    ] = None,
    higher_is_better: Annotated[
        list[str] | None, typer.Option(metavar="METRIC", help="A metric that should rise, whatever its name suggests.")
    ] = None,
    unit: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of unit ids.")] = None,
    assigned_at: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="With events: the column of assignment times.")
    ] = None,
    amount: Annotated[str | None, typer.Option(metavar="COLUMN", help="With events: their column of money.")] = None,
    days: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=36_500, help="With events: the days after assignment that count."),
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="With events: the zone of times that have no offset.")
    ] = None,
    same_day: Annotated[
        str | None,
        typer.Option(metavar="after|before", help="With dated events: when one on the day of assignment came."),
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet, if the first file is a workbook.")
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The study's title.")] = None,
    into: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the plan.")] = Path(),
) -> None:
    """Draft a plan.toml from the columns of a file, or of logs. It shows no outcome by arm, and overwrites nothing."""
    from readout.drafting.questions import Flags
    from readout.drafting.starting import start

    flags = Flags(
        files=data or [],
        arm=arm,
        control=control,
        allocation=allocation,
        metrics=metric or [],
        lower=lower_is_better or [],
        higher=higher_is_better or [],
        unit=unit,
        sheet=sheet,
        assigned_at=assigned_at,
        amount=amount,
        days=days,
        timezone=timezone,
        same_day=same_day,
    )
    for line in start(flags, into, title, _ask if sys.stdin and sys.stdin.isatty() else None):
        typer.echo(line)


@app.command()
def plan(
    plan: PlanPath = Path(),
    revision: Annotated[
        int | None, typer.Option(metavar="N", help="Print this revision from the record, with its date and hash.")
    ] = None,
) -> None:
    """Print the plan and its commitments as Markdown, to review or to register. It reads no data."""
    from readout.drafting import review
    from readout.workflow.runner import open_study

    typer.echo(review.document(open_study(plan)) if revision is None else review.registered(record_at(plan), revision))


@app.command()
def schema() -> None:
    """Print the JSON Schema of plan.toml, for an editor."""
    from readout.plan.json_schema import schema_text

    typer.echo(schema_text(), nl=False)
