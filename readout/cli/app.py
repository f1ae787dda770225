"""What the commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="An audit harness for randomized experiments. `pytest` runs a study; these commands keep its record.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
PlanPath = Annotated[Path, typer.Argument(metavar="PLAN", help="A plan.toml, or its folder.")]


def show(lines: Iterable[tuple[str, str]]) -> None:
    from readout.results.audit import COLOURS

    for text, style in lines:
        typer.secho(text, fg=COLOURS.get(style), bold=style == "bold")
