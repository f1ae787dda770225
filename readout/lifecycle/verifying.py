"""The standard commitments without pytest: no conftest.py, no plugin and none of the study's own tests."""

from collections.abc import Iterator
from typing import Any

from readout import commitments
from readout.errors import RecordError
from readout.lifecycle.concluding import rendering, run_of
from readout.record.layout import AUDIT
from readout.record.store import MARKDOWN, Record
from readout.report import story
from readout.report.run import Run
from readout.results.audit import Outcome
from readout.workflow import integrity
from readout.workflow.runner import Runner
from readout.workflow.workspace import record_of


def verify(runner: Runner) -> Run:
    """Writes nothing. Its own two checks are no commitments of the plan, so they are listed only where they fail."""
    record = record_of(runner)
    if not record.entries and not record.faults():
        integrity.check_growth(record, record.history)
        raise RecordError(f"{record.shown('')} holds no record to verify. Run `readout lock` first.")
    run = run_of(runner, [commitment.run(runner) for commitment in commitments.of_study(runner)])
    if run.contents.entries and (faults := [*_hidden_flags(runner, run), *_stale_readout(run, record)]):
        return run_of(runner, [*run.audit.outcomes, *faults])
    return run


def _hidden_flags(runner: Runner, run: Run) -> Iterator[Outcome]:
    """The readout shows the flags in commitments.json, so none may have gone from it."""
    if run.state != "complete" or runner.corrections:
        return
    recorded = {it.key: it.status for it in run.contents.audit.outcomes} if run.contents.audit else {}
    # What git can show differs from clone to clone.
    flags = [it for it in run.audit.having("flagged") if it.key not in ("history", "first", "droppable", "operands")]
    # A record that was made before the further checks cannot hold their flags.
    if (calibration := run.contents.sections.calibration) and calibration.further is None:
        flags = [it for it in flags if not (it.kind.endswith("calibrated") or it.kind == "guardrail")]
    if hidden := [f"It lacks the flag on this: {it.sentence}" for it in flags if recorded.get(it.key) != "flagged"]:
        sentence = f"{AUDIT} holds every flag that this run raised"
        yield Outcome(key="flags", section="reporting", sentence=sentence, status="broken", note="\n".join(hidden))


def _stale_readout(run: Run, record: Record) -> Iterator[Outcome]:
    file = run.folder / MARKDOWN
    if run.state != "halted" and file.is_file() and file.read_bytes() != rendering(run.contents, record):
        sentence = f"{MARKDOWN} says what the record says"
        note = "it was edited, or is out of date; rebuild it with `readout report`"
        yield Outcome(key="rendering", section="reporting", sentence=sentence, status="flagged", note=note)


def as_json(run: Run) -> dict[str, Any]:
    contents, decision = run.contents, run.shown.decision
    changes = [entry for entry in contents.entries if entry.revises]
    return {
        "ok": run.state != "halted",
        "state": run.state,
        "recomputed": run.recomputed,
        "last_hash": contents.entries[-1].hash if contents.entries else None,
        "headline": story.headline(run),
        "recommendation": decision.recommendation.model_dump() if decision else None,
        "amendments": [
            it.model_dump(include={"time", "revision", "why", "seen", "supersedes"})
            | {"changes": contents.changes(it) or None, "maintenance": it.number in contents.maintenance}
            for it in changes
        ],
        "earlier": [
            {
                "revision": it.revision,
                "recommendation": it.sections.decision.recommendation.model_dump() if it.sections.decision else None,
                "conclusion_changed": contents.conclusion_changed(it),
            }
            for it in contents.revised
        ],
        "commitments": [outcome.model_dump(exclude={"own", "public"}) for outcome in run.audit.outcomes],
    }
