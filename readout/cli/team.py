"""The commands that take many studies."""

from pathlib import Path
from typing import Annotated

import typer

from readout.cli.app import app, show
from readout.errors import ReadoutError
from readout.paths import relative


def _checked(file: Path | None) -> None:
    """A stray file in a record would break it."""
    from readout.record.ledger import LEDGER

    if file and any((folder / LEDGER).exists() for folder in file.resolve().parents):
        raise ReadoutError.at(
            str(file), expected="a path outside any record", found="one inside", remedy="Name another."
        )


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


@app.command()
def index(
    folder: Annotated[Path, typer.Argument(help="Where to look for studies, at any depth.")] = Path(),
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the list as CSV.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page, with forest plots.")] = None,
) -> None:
    """List every study under a folder, from the records alone."""
    from readout.team import discovery, listing, page, tables

    _checked(csv)
    _checked(html)
    if not (listings := [listing.of_record(it) for it in discovery.studies_under(folder)]):
        remedy = "Name a folder that has a plan.toml somewhere under it."
        raise ReadoutError.at(str(folder), expected="studies", found="none", remedy=remedy)
    show(tables.lines(listings))
    for file, render in ((csv, tables.as_csv), (html, page.render)):
        if file:
            _write(file, render(listings, file.absolute().parent))
            typer.echo(relative(file))
