"""Locking a plan, amending it, and starting its record again."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from readout import commitments
from readout.errors import DataMissingError, PlanError, ReadoutError, RecordError
from readout.lifecycle.merging import Branch, kept_beside
from readout.paths import relative
from readout.plan.load import PLAN_FILE
from readout.plan.locked_files import syntax_of
from readout.plan.outline import outline
from readout.plan.schema import Plan
from readout.plan.spellings import time_span
from readout.record import history, ledger, maintenance
from readout.record.canonical import differences, sha256
from readout.record.formats import NewerFormatError
from readout.record.layout import archived, file_of
from readout.record.ledger import LEDGER, Entry, Seen
from readout.record.lock import LOCK, Lock, file_digests
from readout.record.manifest import versions
from readout.record.store import MARKDOWN, SUPERSEDED, Record, is_kept_ledger
from readout.results.gates import DataIdentity
from readout.workflow import integrity
from readout.workflow.disclosure import outcomes_shown_by_gates
from readout.workflow.runner import Runner
from readout.workflow.stages import stages_of
from readout.workflow.workspace import record_of


def _refuse_promised_events(plan: Plan) -> None:
    """An interim export would be taken for complete, and units whose windows were still open for mature."""
    for name, events in plan.events.items() if plan.looks else ():
        if events.complete_through and time_span(events.complete_through)[0].date() > datetime.now(UTC).date():
            raise PlanError.at(
                f"`complete_through` under [events.{name}]",
                expected="a day that every look's export reaches",
                found="one that is still to come",
                remedy="Remove it. Each look then takes the units whose windows its events cover.",
            )


def _lock_of(runner: Runner) -> Lock:
    _refuse_promised_events(runner.plan)
    made = commitments.of_plan(runner)
    for commitment in (it for it in made if it.kind == "clauses"):
        if (outcome := commitment.run(runner)).status == "broken":
            raise ReadoutError(f"The plan cannot be locked as it is.\n{outcome.note}")
    return Lock(
        plan_file=Path(relative(runner.folder / PLAN_FILE, record_of(runner).folder)).as_posix(),
        plan=runner.plan.model_dump(mode="json"),
        inherited=runner.plan.inherited,
        files=file_digests(runner.plan, runner.folder),
        syntax=file_digests(runner.plan, runner.folder, syntax_of),
        headings=outline(runner.folder),
        stages=stages_of(runner.plan),
        commitments={commitment.key: commitment.sentence for commitment in made},
    )


def reason(why: str | None) -> str:
    if not (why and why.strip()):
        raise ReadoutError("A reviewer will need the reason. Give it with --why TEXT.")
    return why.strip().encode(errors="replace").decode()


def lock(runner: Runner) -> Lock:
    record, made = record_of(runner), _lock_of(runner)
    with record.writing(afresh=True):
        past = record.history
        if record.begun or (past and past.versions):
            raise RecordError(
                f"{record.shown('')} has been locked before.\nTo change the plan, run `readout amend --why TEXT`. "
                "To start again, run `readout lock --supersede --why TEXT`."
            )
        record.check()
        record.append("lock", {LOCK: made.content})
    return made


def _sound_part(content: bytes) -> list[Entry]:
    entries = []
    try:
        for entry in ledger.chained(content):
            entries.append(entry)
    except NewerFormatError:
        raise
    except RecordError:
        pass
    return entries


def _old_ledgers(record: Record, files: dict[str, bytes]) -> list[bytes]:
    """The ledger, and each committed one that neither it nor one superseded earlier continues."""
    ledgers = [record.ledger] if record.ledger else []
    kept = [content for name, content in files.items() if is_kept_ledger(name)]
    past = record.history
    for content in reversed(past.versions.values()) if past else ():
        if not any(ledger.continues(longer, content) for longer in ledgers + kept):
            ledgers.append(content)
    return ledgers


def _seen(runner: Runner, record: Record, *shown: Seen) -> Seen:
    """Full-sample effects read the holdout's rows, so a selection made after them is made with the holdout seen."""
    of_columns: Seen = "effects" if outcomes_shown_by_gates(runner, record) else "nothing"
    seen = max(*shown, of_columns, key=ledger.SEEN_IN_ORDER.index)
    return "holdout" if seen == "effects" and runner.plan.targeting else seen


def supersede(runner: Runner, why: str | None) -> Lock:
    """The old ledger stays in the record, and so do the old results."""
    record, made, why = record_of(runner), _lock_of(runner), reason(why)
    with record.writing(afresh=True):
        paths = {name: record.folder / name for name in (*record.hashes, *record.strays)}
        old = {name: path.read_bytes() for name, path in paths.items() if path.is_file()}
        ledgers = _old_ledgers(record, old)
        if not (ledgers or record.begun):
            raise RecordError("There is no record to supersede. Run `readout lock`.")
        files: dict[str, bytes | None] = {name: it if name.startswith(SUPERSEDED) else None for name, it in old.items()}
        taken = [int(part) for name in old if name.startswith(SUPERSEDED) and (part := name.split("/")[1]).isdecimal()]
        first = max(taken, default=0) + 1
        files |= {f"{SUPERSEDED}{number}/{LEDGER}": content for number, content in enumerate(ledgers, first)}
        files |= {f"{SUPERSEDED}{first}/{name}": it for name, it in old.items() if not name.startswith(SUPERSEDED)}
        chains = sorted(map(_sound_part, ledgers), key=len)
        # A damaged ledger cannot vouch for how little was seen, so the files beside it count too.
        shown = [it for stage, it in ledger.REVEALS.items() if file_of(stage or "") in {Path(at).name for at in old}]
        seen = _seen(runner, record, *map(ledger.seen, chains), *shown, "nothing")
        last = chains[-1][-1].hash if chains and chains[-1] else "unknown"
        record.append("lock", files | {LOCK: made.content}, why=why, seen=seen, supersedes=last)
        (record.folder / MARKDOWN).unlink(missing_ok=True)
    return made


def amend(runner: Runner, why: str | None, merged: Sequence[Branch] = ()) -> Entry:
    """`merged` has the other branches of the ledger, which this amendment joins."""
    record, made, why = record_of(runner), _lock_of(runner), reason(why)
    if not record.entries and not record.faults():
        raise RecordError("The plan is not locked, so there is nothing to amend. Edit it, and run `readout lock`.")
    with record.writing():
        integrity.check_growth(record, record.history, (kept for it in merged for kept in it.ledgers))
        changes = record.typed(LOCK, Lock).changes_to(runner.plan, runner.folder) + _data_changes(runner, record)
        changes += [f"another branch of the ledger, ending at {it.entries[-1].hash[:12]}, was merged" for it in merged]
        if not changes and not runner.recorded("gates"):
            raise RecordError("Nothing differs from the lock, and nothing is recorded. Edit the plan first.")
        changes += _version_changes(record)
        seen = _seen(runner, record, *map(ledger.seen, (record.entries, *(it.entries for it in merged))))
        fields = {"why": why, "seen": seen, "revision": record.revision + 1, "data": {}}
        files = archived(record) | _superseded_in_git(record) | kept_beside(merged) | {LOCK: made.content}
        record.append("amendment", files, changes=changes or None, **fields)
    return record.entries[-1]


def _version_changes(record: Record) -> list[str]:
    recorded = record.manifest.versions if record.manifest else {}
    return [f"{name} {old} → {new}" for name, old, new in differences(recorded, versions()) if old and new]


def _superseded_in_git(record: Record) -> dict[str, bytes]:
    """The superseded results that only git holds. In the record they can show that the new start was maintenance."""
    found, commit = {}, record.entries[0].commit
    for name, digest in ledger.files_of(maintenance.superseded_entries(record)).items():
        if commit and (place := maintenance.FIRST_SUPERSEDED + name) not in record.hashes:
            content = history.file_at(commit, record.folder, name)
            if content is not None and sha256(content) == digest:
                found[place] = content
    return found


def _data_changes(runner: Runner, record: Record) -> list[str]:
    if not runner.recorded("data"):
        return []
    try:
        now = runner.computation.tables.identity
    except DataMissingError:
        return ["the data was not at hand, so it was not compared"]
    return record.typed(file_of("data"), DataIdentity).changes_to(now)
