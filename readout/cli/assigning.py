"""The command that draws the arms."""

from pathlib import Path
from typing import Annotated

import typer

from readout.cli.app import PlanPath, app, show
from readout.cli.life import Why, warn_of_rows
from readout.errors import ReadoutError, listed
from readout.paths import relative


@app.command()
def assign(
    units: Annotated[Path, typer.Argument(metavar="LIST", help="A file of unit ids, with any block and cluster.")],
    plan: PlanPath = Path(),
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The list's sheet, in a workbook.")] = None,
    add: Annotated[bool, typer.Option("--add", help="Draw a further batch: the units that have no arm yet.")] = False,
    redraw: Annotated[bool, typer.Option("--redraw", help="Set every earlier draw aside. It flags the study.")] = False,
    why: Why = None,
) -> None:
    """Draw the arms for a list of units from the locked plan, and log the draw. A unit is drawn only once."""
    from readout.lifecycle import assigning, concluding, locking
    from readout.workflow.runner import open_study
    from readout.workflow.workspace import record_of

    if (why and not redraw) or (add and redraw):
        raise ReadoutError("Give --add alone for a further batch, or --redraw with --why TEXT to start again.")
    runner = open_study(plan)
    done = assigning.assign(runner, units, sheet=sheet, add=add, redraw=locking.reason(why) if redraw else None)
    if new := done.new:
        counts = ", ".join(f"{arm} {count:,}" for arm, count in new.arms.items())
        typer.echo(f"Draw {new.draw}, of {new.units:,}: {counts}.")
    if done.known:
        typer.echo(f"Drawn before, and in the same arms: {done.known:,}.{'' if new else ' Nothing new was drawn.'}")
    if done.known and done.unlisted:
        typer.echo(f"Drawn before, and not in this list: {done.unlisted:,}. The data must still have them.")
    for file in done.files:
        note = " (not a CSV, since a spreadsheet would run some of its cells)" if file.suffix != ".csv" else ""
        typer.echo(f"Hand over: {relative(file)}{note}")
    warn_of_rows(units, str(units))
    if blocks := done.short_blocks:
        show([(f"Warning: these blocks lack an arm so far: {listed(blocks, 5)}. Check their spelling.", "flagged")])
    if new and new.units < runner.plan.privacy_floor:
        show([("Warning: the ledger's digest of so few ids could be matched by guessing them.", "flagged")])
    concluding.report(record_of(runner))
    if new:
        typer.echo(f"Commit the record now, and back up {relative(done.files[0].parent)}/, which git ignores.")
