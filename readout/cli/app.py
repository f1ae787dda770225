"""What the commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from readout.record.store import Record

app = typer.Typer(
    help="An audit harness for randomized experiments. `pytest` runs a study; these commands keep its record.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
PlanPath = Annotated[Path, typer.Argument(metavar="PLAN", help="A plan.toml, or its folder.")]


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        from readout.record.manifest import READOUT

        typer.echo(f"readout {version(READOUT)}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the release.")] = False,
) -> None:
    """Options that come before any command."""


def record_at(plan: Path) -> "Record":
    """From the record's own folder or its plan's, even if the rest of that plan cannot be read."""
    from readout.plan.load import plan_file
    from readout.plan.settings import record_folder
    from readout.record.ledger import LEDGER
    from readout.record.store import Record

    return Record(plan.absolute() if (plan / LEDGER).is_file() else record_folder(plan_file(plan)))


def show(lines: Iterable[tuple[str, str]]) -> None:
    from readout.results.audit import COLOURS

    for text, style in lines:
        typer.secho(text, fg=COLOURS.get(style), bold=style == "bold")
