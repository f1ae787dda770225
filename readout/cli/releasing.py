"""The commands that hand an audience over and certify its model."""

from pathlib import Path
from typing import Annotated

import typer

from readout.cli.app import PlanPath, app
from readout.errors import ReadoutError
from readout.paths import relative


@app.command()
def release(
    plan: PlanPath = Path(),
    to: Annotated[str | None, typer.Option(metavar="NAME", help="Where the audience goes, for the ledger.")] = None,
    policy: Annotated[str | None, typer.Option(metavar="NAME", help="By default the plan's, or the winner.")] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column whose levels are the segments.")] = None,
    merge: Annotated[
        list[str] | None, typer.Option(metavar="NAME=LEVEL", help="Put this level in the segment NAME. Repeat it.")
    ] = None,
    suppress: Annotated[str | None, typer.Option(metavar="COLUMN", help="A 0/1 column of units to leave out.")] = None,
    hold_back: Annotated[float | None, typer.Option(metavar="SHARE", help="The share to keep as a control.")] = None,
    approver: Annotated[str | None, typer.Option(metavar="NAME", help="Who answers for a sandbox model.")] = None,
) -> None:
    """Write a recorded policy's audience as named segments of unit ids, if every privacy check passes."""
    from readout.release import Request, releasing
    from readout.workflow.runner import open_study

    request = Request(to, policy, by, suppress, hold_back, _merges(merge or []), approver)
    made, files = releasing.release(open_study(plan), request)
    typer.echo(f"Release {made.number}, to {made.destination}: {made.aggregate}.")
    for segment in made.segments:
        size = "size withheld" if segment.size is None else f"{segment.size:,}"
        typer.echo(f"  {segment.name} ({segment.treatment}): {size}")
    for what, count in (("Suppressed", made.suppressed), ("Held back", made.held_back)):
        typer.echo(f"{what}: {'withheld, under the privacy floor' if count is None else f'{count:,}'}.")
    if standing := [*([made.status] if made.status else []), *made.labels]:
        typer.echo(f"The model's standing: {', '.join(standing)}.")
    for purpose, file in zip(("Hand over", "Keep untreated"), files, strict=False):
        note = " (not a CSV, since a spreadsheet would run some of its ids)" if file.suffix != ".csv" else ""
        typer.echo(f"{purpose}: {relative(file)}{note}")
    typer.echo(f"Commit the record, and back up {relative(files[0].parents[1])}/, which git ignores.")


def _merges(options: list[str]) -> dict[str, list[str]]:
    merges: dict[str, list[str]] = {}
    for option in options:
        name, _, level = option.partition("=")
        if not (name.strip() and level):
            remedy = "Give it once for each level, as in --merge north=north_east --merge north=north_west."
            raise ReadoutError.at("--merge", expected="NAME=LEVEL", found=f'"{option}"', remedy=remedy)
        merges.setdefault(name.strip(), []).append(level)
    return merges


@app.command()
def certify(
    plan: PlanPath = Path(),
    *,
    flight: Annotated[
        Path, typer.Option(metavar="PLAN", help="A recorded second experiment on the released audience.")
    ],
) -> None:
    """Certify the card's model by a second randomized flight on its released audience."""
    from readout.release import certifying
    from readout.workflow.runner import open_study

    made = certifying.certify(open_study(plan), open_study(flight))
    typer.echo(f'Certified by "{made.flight}", flown on release {made.release}. Commit the record.')
