"""`readout verify` on any number of studies, each apart from the others."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from readout.errors import DataMissingError, ReadoutError
from readout.lifecycle import verifying
from readout.plan.load import PLAN_FILE
from readout.report import markdown, terminal
from readout.report.phrases import Text, one_line, say
from readout.report.run import Run
from readout.team import listing, tables
from readout.team.discovery import Place, studies_under
from readout.team.listing import Listing
from readout.workflow.runner import open_study
from readout.workflow.workspace import record_of


@dataclass(frozen=True)
class Verified:
    listing: Listing
    fields: dict[str, Any]
    """What `--json` prints."""
    run: Run | None = None
    error: str | None = None
    """In full, for the terminal. The listing has only what cannot quote the data."""

    @property
    def verdict(self) -> str:
        if self.listing.red:
            return "failed"
        if not self.run:
            return "not locked"
        return "verified with the data" if self.run.recomputed else "verified without the data"


def targets(paths: Sequence[Path], *, search: bool) -> dict[Path, bool]:
    """Each study once, with whether it was named. A folder is searched if it has no plan, or if `search` says so."""
    found: dict[Path, tuple[Path, bool]] = {}
    for path in paths:
        searched = path.is_dir() and (search or not (path / PLAN_FILE).is_file())
        places = [it.folder for it in studies_under(path)] if searched else []
        for target in places or [path]:
            key = (target / PLAN_FILE if target.is_dir() else target).resolve()
            if not places or key not in found:
                found[key] = target, not places
    return dict(found.values())


def verify(path: Path, *, recompute: bool | None, named: bool) -> Verified:
    """A draft that a search came upon has nothing to verify. One that was `named` fails."""
    place = Place(path.absolute().parent if path.name == PLAN_FILE else path.absolute())
    try:
        # A plan's code may print, and the output may be JSON.
        with redirect_stdout(sys.stderr):
            return _verified(path, place, recompute=recompute, named=named)
    except (Exception, SystemExit) as error:
        public = error.public if isinstance(error, ReadoutError) else f"It stopped with {type(error).__name__}."
        fields = {"ok": False, "state": "halted", "error": listing.fault(error)}
        return Verified(Listing(place, "broken", notes=[public]), fields, error=listing.fault(error))


def _verified(path: Path, place: Place, *, recompute: bool | None, named: bool) -> Verified:
    runner = open_study(path, data_optional=not recompute)
    record = record_of(runner)
    if not (named or record.begun or ((past := record.history) and past.versions)):
        return Verified(listing.unlocked(place), {"ok": True, "state": "unlocked"})
    if recompute is False:
        runner.absent_data = DataMissingError("The data was not read.")
    run = verifying.verify(runner)
    found = listing.of_run(place, run)
    estimates = [it.fields for it in found.findings] if run.shown.decision else []
    return Verified(found, verifying.as_json(run) | {"decision": _decision(run), "estimates": estimates}, run)


def _decision(run: Run) -> dict[str, Any] | None:
    if not (decision := run.shown.decision):
        return None
    return {
        "rule": run.contents.plan.decision.rule,
        "verdict": decision.recommendation.verdict,
        "options": [it.model_dump(include={"treatment", "hypothesis", "verdict", "reason"}) for it in decision.options],
        "guardrails": [it.model_dump() for it in decision.guardrails],
    }


def _summary(found: Sequence[Verified]) -> str:
    """Such as "1 failed, 29 verified with the data"."""
    return ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(Counter(it.verdict for it in found).items()))


def lines(found: Sequence[Verified], *, verbose: bool) -> Iterator[terminal.Line]:
    for it in found if verbose else ():
        if it.run:
            yield one_line(f"=== {it.listing.place.name}"), "bold"
            yield from terminal.lines(it.run, verbose=True, page=False)
    yield from tables.lines([replace(it.listing, notes=[it.error]) if it.error else it.listing for it in found])
    yield f"{_summary(found)}.", "broken" if any(it.listing.red for it in found) else "kept"


def as_markdown(found: Sequence[Verified]) -> bytes:
    """For a pull request, with every study in it and those that failed first."""
    rows: list[list[Text]] = [["Study", "Check", "State", "Decision", "Main effect", "Flags"]]
    remarks: list[Text] = []
    for verified in sorted(found, key=lambda it: not it.listing.red):
        it = verified.listing
        rows.append([it.place.name, verified.verdict, it.state, it.decision, it.effect, str(len(it.flags) or "")])
        remarks += [say("{}: {}", it.place.name, line) for line in [*tables.note_lines(it), *it.flags]]
    table = [f"| {' | '.join(map(markdown.inline, row))} |" for row in rows]
    table.insert(1, "|" + " --- |" * len(rows[0]))
    bullets = [f"- {markdown.as_line(it)}" for it in remarks]
    blocks = [f"## readout verify: {_summary(found)}", "\n".join(table), "\n".join(bullets)]
    return ("\n\n".join(filter(None, blocks)) + "\n").encode()
