"""Locking a plan, amending it, and starting its record again."""

import os
from pathlib import Path

from readout import commitments
from readout.errors import DataMissingError, ReadoutError, RecordError
from readout.plan.load import PLAN_FILE
from readout.plan.outline import outline
from readout.record import history, ledger
from readout.record.contents import archived, file_of
from readout.record.fields import result_fields
from readout.record.formats import NewerFormatError
from readout.record.history import History
from readout.record.ledger import LEDGER, Entry, Seen
from readout.record.lock import LOCK, Lock, file_digests
from readout.record.store import MARKDOWN, SUPERSEDED, Record
from readout.results.gates import DataIdentity
from readout.study import standing
from readout.study.changes import of_versions
from readout.study.order import stages_of
from readout.study.stages import Stages, record_of


def _lock_of(stages: Stages) -> Lock:
    made = commitments.of_plan(stages)
    for commitment in (it for it in made if it.kind == "clauses"):
        if (outcome := commitment.run(stages)).status == "broken":
            raise ReadoutError(f"The plan cannot be locked as it is.\n{outcome.note}")
    return Lock(
        plan_file=Path(os.path.relpath(stages.folder / PLAN_FILE, record_of(stages).folder)).as_posix(),
        plan=stages.plan.model_dump(mode="json"),
        files=file_digests(stages.plan, stages.folder),
        headings=outline(stages.folder),
        stages=stages_of(stages.plan),
        commitments={commitment.key: commitment.sentence for commitment in made},
        fields=result_fields(),
    )


def _reason(why: str | None) -> str:
    if not (why and why.strip()):
        raise ReadoutError("A reviewer will need the reason. Give it with --why TEXT.")
    return why.strip().encode(errors="replace").decode()


def lock(stages: Stages) -> Lock:
    record, made = record_of(stages), _lock_of(stages)
    with record.writing(afresh=True):
        past = History.of(record.folder)
        if record.begun or (past and past.versions):
            raise RecordError(
                f"{record.shown('')} has been locked before.\nTo change the plan, run `readout amend --why TEXT`. "
                "To start again, run `readout lock --supersede --why TEXT`."
            )
        record.check()
        record.append("lock", {LOCK: made.content})
    return made


def _readable(content: bytes) -> list[Entry]:
    """As much of a ledger as is sound."""
    lines = content.splitlines(keepends=True)
    for length in range(len(lines), 0, -1):
        try:
            return ledger.parse(b"".join(lines[:length]))
        except NewerFormatError:
            raise
        except RecordError:
            continue
    return []


def _old_ledgers(record: Record, files: dict[str, bytes]) -> list[bytes]:
    """The ledger, and each committed one that neither it nor one superseded earlier continues."""
    ledgers = [record.ledger] if record.ledger else []
    kept = [content for name, content in files.items() if name.startswith(SUPERSEDED) and name.endswith(LEDGER)]
    past = History.of(record.folder)
    for content in reversed(past.versions.values()) if past else ():
        if not any(longer.startswith(content) for longer in ledgers + kept):
            ledgers.append(content)
    return ledgers


def _seen(stages: Stages, seen: Seen) -> Seen:
    """Full-sample effects read the holdout's rows, so a selection made after them is made with the holdout seen."""
    return "holdout" if seen == "effects" and stages.plan.targeting else seen


def supersede(stages: Stages, why: str | None) -> Lock:
    """The old ledger stays in the record. So do the old results, unless git has them."""
    record, made, why = record_of(stages), _lock_of(stages), _reason(why)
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
        tracked = history.committed(record.folder)
        files |= {
            f"{SUPERSEDED}{first}/{name}": content
            for name, content in old.items()
            if name not in tracked and not name.startswith(SUPERSEDED)
        }
        chains = sorted(map(_readable, ledgers), key=len)
        # A damaged ledger cannot vouch for how little was seen, so the files beside it count too.
        shown = [it for stage, it in ledger.REVEALS.items() if file_of(stage or "") in {Path(at).name for at in old}]
        seen = _seen(stages, max([*map(ledger.seen, chains), *shown, "nothing"], key=ledger.SEEN_IN_ORDER.index))
        last = chains[-1][-1].hash if chains and chains[-1] else "unknown"
        record.append("lock", files | {LOCK: made.content}, why=why, seen=seen, supersedes=last)
        (record.folder / MARKDOWN).unlink(missing_ok=True)
    return made


def amend(stages: Stages, why: str | None) -> Entry:
    record, made, why = record_of(stages), _lock_of(stages), _reason(why)
    if not record.entries and not record.faults():
        raise RecordError("The plan is not locked, so there is nothing to amend. Edit it, and run `readout lock`.")
    with record.writing():
        standing.check_growth(record, History.of(record.folder))
        changes = record.typed(LOCK, Lock).changes_to(stages.plan, stages.folder) + _data_changes(stages, record)
        if not changes and not stages.recorded("gates"):
            raise RecordError("Nothing differs from the lock, and nothing is recorded. Edit the plan first.")
        changes += of_versions(record)
        seen = _seen(stages, ledger.seen(record.entries))
        fields = {"why": why, "seen": seen, "revision": record.revision + 1, "data": {}}
        record.append("amendment", archived(record) | {LOCK: made.content}, changes=changes or None, **fields)
    return record.entries[-1]


def _data_changes(stages: Stages, record: Record) -> list[str]:
    if not stages.recorded("data"):
        return []
    try:
        now = stages.computing.tables.identity
    except DataMissingError:
        return ["the data was not at hand, so it was not compared"]
    return record.typed(file_of("data"), DataIdentity).changes_to(now)
