"""The commands that take many studies."""

import json
from pathlib import Path
from typing import Annotated

import typer

from readout.cli.app import app, show
from readout.cli.collector import sweep
from readout.errors import ReadoutError
from readout.paths import relative


def _checked(file: Path | None, mark: bytes) -> None:
    """A stray file in a record would break it. A file that exists is replaced only if it is empty or has the `mark`."""
    from readout.record.ledger import LEDGER

    if file and any((folder / LEDGER).exists() for folder in file.resolve().parents):
        raise ReadoutError.at(
            str(file), expected="a path outside any record", found="one inside", remedy="Name another."
        )
    if file and file.is_file():
        with file.open("rb") as stream:
            start = stream.read(1_000)
        if start and mark not in start:
            expected = "a new file, or one that this command wrote"
            raise ReadoutError.at(str(file), expected=expected, found="another", remedy="Name another, or delete it.")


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

    _checked(csv, ",".join(tables.COLUMNS[:4]).encode())
    _checked(html, b"<title>Studies</title>")
    if not (listings := [listing.of_record(it) for it in discovery.studies_under(folder)]):
        remedy = "Name a folder that has a plan.toml somewhere under it."
        raise ReadoutError.at(str(folder), expected="studies", found="none", remedy=remedy)
    show(tables.lines(listings))
    for file, render in ((csv, tables.as_csv), (html, page.render)):
        if file:
            _write(file, render(listings, file.absolute().parent))
            typer.echo(relative(file))


@app.command()
def verify(
    plans: Annotated[
        list[Path] | None, typer.Argument(metavar="[PLAN]...", help="Plans, their folders, or folders to search.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every commitment.")] = False,
    recompute: Annotated[
        bool | None, typer.Option(help="Fail without the data; or read no data and run none of the plan's code.")
    ] = None,
    search: Annotated[bool, typer.Option("--all", help="Search a folder even if it has a plan of its own.")] = False,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a summary for a pull request.")] = None,
) -> None:
    """Check the lock, the ledger and the results, without pytest. Recomputes them where the data is at hand."""
    from readout.report import terminal
    from readout.team import verifying

    _checked(markdown, b"## readout verify:")
    plans = plans or [Path()]
    targets = verifying.targets(plans, search=search)
    found: list[verifying.Verified] = []
    for path, named in targets.items():
        if found:
            sweep()
        found.append(verifying.verify(path, recompute=recompute, named=named))
    ok, alone = not any(it.listing.red for it in found), len(plans) == 1 and all(targets.values()) and not search
    if as_json:
        many = {"ok": ok, "studies": [{"study": it.listing.place.name} | it.fields for it in found]}
        typer.echo(json.dumps(found[0].fields if alone else many, indent=1))
    elif not alone:
        show(verifying.lines(found, verbose=verbose))
    elif run := found[0].run:
        show(terminal.lines(run, verbose=verbose, page=False))
    if markdown:
        _write(markdown, verifying.as_markdown(found))
    if alone and found[0].error:
        raise ReadoutError(found[0].error)
    raise typer.Exit(int(not ok))
