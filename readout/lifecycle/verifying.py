"""The standard commitments without pytest: no conftest.py, no plugin and none of the study's own tests."""

from dataclasses import replace
from typing import Any

from readout import commitments
from readout.errors import RecordError
from readout.lifecycle.concluding import run_of
from readout.lifecycle.locking import record_of
from readout.record.history import History
from readout.record.store import MARKDOWN
from readout.report import markdown, story
from readout.report.run import Run
from readout.results.audit import Audit, Outcome
from readout.study import standing
from readout.study.stages import Stages


def verify(stages: Stages) -> Run:
    """Writes nothing."""
    record = record_of(stages)
    if not record.entries and not record.faults():
        standing.check_growth(record, History.of(record.folder))
        raise RecordError(f"{record.shown('')} holds no record to verify. Run `readout lock` first.")
    run = run_of(stages, [commitment.run(stages) for commitment in commitments.of_study(stages)])
    file = record.folder / MARKDOWN
    if run.state != "complete" or not file.is_file():
        return run
    same = file.read_bytes() == markdown.render(Run.of_record(run.contents, record.folder)).encode()
    rendering = Outcome(
        key="rendering",
        section="reporting",
        sentence="readout.md says what the record says",
        status="kept" if same else "flagged",
        note=None if same else "it was edited, or made by another release; rebuild it with `readout report`",
    )
    return replace(run, audit=Audit(outcomes=[*run.audit.outcomes, rendering]))


def as_json(run: Run) -> dict[str, Any]:
    decision = run.shown.decision
    return {
        "ok": run.state != "halted",
        "state": run.state,
        "recomputed": run.recomputed,
        "ledger": run.contents.entries[-1].hash if run.contents.entries else None,
        "headline": story.headline(run),
        "recommendation": decision.recommendation.model_dump() if decision else None,
        "commitments": [outcome.model_dump(exclude={"own"}) for outcome in run.audit.outcomes],
    }
