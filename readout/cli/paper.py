"""The command that writes a paper's tables and flow diagram."""

from pathlib import Path
from typing import Annotated

import typer

from readout.cli.app import PlanPath, app, record_at
from readout.paths import relative


@app.command()
def paper(
    plan: PlanPath = Path(),
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the files go.")] = Path("paper"),
) -> None:
    """Write the baseline and effects tables as Markdown and LaTeX, and the flow diagram as SVG, from the record."""
    from readout.lifecycle import concluding
    from readout.report.paper import files

    run = concluding.report(record_at(plan))
    for file in files.write(run, out.absolute()):
        typer.echo(relative(file))
    if not run.shown.effects:
        typer.echo(f"The study is {run.state}, so there is no table of effects.")
