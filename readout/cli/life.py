"""The commands of a study's life."""

from pathlib import Path
from typing import Annotated

import typer

from readout.cli.app import PlanPath, app, record_at, show
from readout.errors import ReadoutError
from readout.paths import relative

Why = Annotated[str | None, typer.Option(metavar="TEXT", help="The reason, for the ledger and the readout.")]


def warn_of_rows(file: Path, name: str) -> None:
    from readout.record.history import would_commit

    if would_commit(file.absolute()):
        show([(f"Warning: git would commit the rows in {name}. Add it to .gitignore, and untrack it.", "flagged")])


@app.command()
def lock(
    plan: PlanPath = Path(),
    supersede: Annotated[bool, typer.Option("--supersede", help="Start the record again, naming the old one.")] = False,
    why: Why = None,
) -> None:
    """Freeze the plan, its tests, its code and its commitments."""
    from readout.cli.trial import tried
    from readout.data import files
    from readout.lifecycle import concluding, locking
    from readout.workflow.runner import open_study
    from readout.workflow.workspace import record_of

    runner = open_study(plan, relocking=True)
    if why and not supersede:
        raise ReadoutError("--why goes with --supersede. A first lock needs no reason.")
    made = locking.supersede(runner, why) if supersede else locking.lock(runner)
    folder = relative(concluding.report(record_of(runner)).folder)
    typer.echo(f"Locked {len(made.commitments)} commitments in {folder}/.")
    for path in dict.fromkeys(source.path for _, source in files.sources(runner.plan)):
        if path:
            warn_of_rows(runner.folder / path, path)
    show((line, "") for line in tried(runner))
    typer.echo("Commit the plan and that folder now, so that git dates the lock. Then run `pytest --record`.")


@app.command(hidden=True, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def record() -> None:
    """Point to the command that records."""
    raise ReadoutError("A study is recorded by its tests. Run `pytest --record`.")


@app.command()
def amend(plan: PlanPath = Path(), why: Why = None) -> None:
    """Log a change to a locked plan, its data or its recorded results, or a merge of two branches' records."""
    from readout.cli.trial import tried
    from readout.lifecycle import concluding, locking, merging, redacting
    from readout.record import disclosure, maintenance
    from readout.workflow.runner import open_study
    from readout.workflow.workspace import record_of

    with merging.resolved(record_at(plan)) as merged:
        runner = open_study(plan, relocking=True)
        entry = locking.amend(runner, why, merged)
    redacted = redacting.carry_over(record_of(runner), merged)
    concluding.report(record_of(runner))
    typer.echo(f"Amended to revision {entry.revision}. Seen by now: {entry.seen}.")
    if disclosure.only_by_gates(record_of(runner), entry):
        typer.echo("No effect was recorded, but the gates may have shown an outcome by arm.")
    show((f"  {change}", "") for change in entry.changes or ["the plan and the data are unchanged"])
    if redacted:
        typer.echo(f"Redacted {', '.join(redacted)}, as one of the branches had.")
    show((line, "") for line in tried(runner))
    typer.echo("Commit the amendment, and then run `pytest --record`. Earlier results stay in the record.")
    if maintenance.classify(record_of(runner))[entry.number] != "deviation":
        typer.echo(
            "No analytic choice changed. If the data and the conclusions stay too, this is listed as maintenance."
        )


@app.command()
def report(plan: PlanPath = Path()) -> None:
    """Build readout.html and readout.md from the record alone. PLAN may also be the record's folder."""
    from readout.lifecycle import concluding
    from readout.record.store import PAGE

    typer.echo(relative(concluding.report(record_at(plan)).folder / PAGE))


@app.command()
def redact(plan: PlanPath = Path(), why: Why = None) -> None:
    """Take what halts found, and any quoted cell, out of the record. The ledger logs that, and still verifies."""
    from readout.lifecycle import concluding, redacting

    changed = redacting.redact(record := record_at(plan), why)
    concluding.report(record)
    typer.echo(f"Redacted {', '.join(changed)}. Commit the record.")
    typer.echo("Earlier commits still hold the text. Change any secret in it, and rewrite them if it must not stay.")


@app.command()
def fetch(plan: PlanPath = Path()) -> None:
    """Download the plan's pinned data files that are not at hand."""
    from readout.lifecycle import fetching
    from readout.workflow.runner import open_study

    for file in fetching.fetch(open_study(plan)):
        typer.echo(relative(file))
