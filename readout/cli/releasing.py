"""The commands that score new units, hand an audience over and certify its model."""

import tomllib
from pathlib import Path
from typing import Annotated

import typer

from readout.cli.app import PlanPath, app, show
from readout.errors import ReadoutError, listed
from readout.paths import relative

Policy = Annotated[str | None, typer.Option(metavar="NAME", help="By default the plan's, or the winner.")]
Reading = Annotated[
    list[str] | None,
    typer.Option(metavar="TOML", help="""How to read the new file, as in 'decimal = ","'."""),
]


@app.command()
def score(
    new: Annotated[Path, typer.Argument(metavar="NEW", help="A file of units, with their ids and features.")],
    plan: PlanPath = Path(),
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .parquet or .jsonl file to write.")],
    policy: Policy = None,
    read: Reading = None,
) -> None:
    """Give new units a score and an arm, by the model and the threshold that the study evaluated."""
    from readout.data.new_units import NewTable
    from readout.workflow.runner import open_study
    from readout.workflow.scoring import score_file

    notes, cautions = score_file(open_study(plan), NewTable(new, _reading(read)), policy, out)
    show([*((it, "") for it in notes), *((it, "flagged") for it in cautions)])


def _reading(lines: list[str] | None) -> dict[str, object]:
    try:
        return tomllib.loads("\n".join(lines or []))
    except tomllib.TOMLDecodeError:
        remedy = """Write each key once, as in --read 'decimal = ","' or --read 'missing_values = ["n/a"]'."""
        raise ReadoutError.at("--read", expected="a line of TOML", found=listed(lines or []), remedy=remedy) from None


@app.command()
def release(
    plan: PlanPath = Path(),
    to: Annotated[str | None, typer.Option(metavar="NAME", help="Where the audience goes, for the ledger.")] = None,
    data: Annotated[Path | None, typer.Option(metavar="NEW", help="New units, in place of the study's own.")] = None,
    read: Reading = None,
    policy: Policy = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column whose levels are the segments.")] = None,
    merge: Annotated[
        list[str] | None, typer.Option(metavar="NAME=LEVEL", help="Put this level in the segment NAME. Repeat it.")
    ] = None,
    suppress: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A 0/1 column of units to leave out. Repeat it.")
    ] = None,
    opt_outs: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A file of ids to leave out. Repeat it.")
    ] = None,
    hold_back: Annotated[float | None, typer.Option(metavar="SHARE", help="The share to keep as a control.")] = None,
    approver: Annotated[str | None, typer.Option(metavar="NAME", help="Who answers for a sandbox model.")] = None,
) -> None:
    """Write a recorded policy's audience as named segments of unit ids, if every privacy check passes."""
    from readout.release import Request, releasing
    from readout.workflow.runner import open_study

    request = Request(
        to, policy, by, suppress or [], hold_back, _merges(merge or []), approver, data, opt_outs or [], _reading(read)
    )
    made, files, notes = releasing.release(open_study(plan), request)
    typer.echo(f"Release {made.number}, to {made.destination}: {made.aggregate}.")
    for segment in made.segments:
        size = "size withheld" if segment.size is None else f"{segment.size:,}"
        typer.echo(f"  {segment.name} ({segment.treatment}): {size}")
    for what, count in (("Suppressed", made.suppressed), ("Held back", made.held_back)):
        hidden = "withheld, since it could give away a group under the privacy floor"
        typer.echo(f"{what}: {hidden if count is None else f'{count:,}'}.")
    if standing := [*([made.status] if made.status else []), *made.labels]:
        typer.echo(f"The model's standing: {', '.join(standing)}.")
    show((note, "") for note in notes)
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
