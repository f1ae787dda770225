"""Locking a plan, amending it, and starting its record again."""

from readout import commitments
from readout.errors import DataMissingError, ReadoutError, RecordError
from readout.plan.outline import outline
from readout.record import history, ledger
from readout.record.contents import SUPERSEDED, archived, file_of
from readout.record.history import History
from readout.record.ledger import LEDGER, Entry
from readout.record.lock import LOCK, Lock, file_digests
from readout.record.store import MARKDOWN, Record
from readout.results.gates import DataIdentity
from readout.study import standing
from readout.study.order import stages_of
from readout.study.stages import Stages


def record_of(stages: Stages) -> Record:
    if not stages.record:
        raise RecordError("A scratch study has no record.")
    return stages.record


def _lock_of(stages: Stages) -> Lock:
    made = commitments.of_plan(stages)
    for commitment in (it for it in made if it.kind == "clauses"):
        if (outcome := commitment.run(stages)).status == "broken":
            raise ReadoutError(f"The plan cannot be locked as it is.\n{outcome.note}")
    return Lock(
        plan=stages.plan.model_dump(mode="json"),
        files=file_digests(stages.plan, stages.folder),
        headings=outline(stages.folder),
        stages=stages_of(stages.plan),
        commitments={commitment.key: commitment.sentence for commitment in made},
    )


def _reason(why: str | None) -> str:
    if not (why and why.strip()):
        raise ReadoutError("A reviewer will need the reason. Give it with --why TEXT.")
    return why.strip()


def lock(stages: Stages) -> Lock:
    record, made = record_of(stages), _lock_of(stages)
    with record.writing(afresh=True):
        past = History.of(record.folder)
        if record.ledger is not None or LOCK in record.strays or (past and past.versions):
            raise RecordError(
                f"{record.shown('')} has been locked before.\nTo change the plan, run `readout amend --why TEXT`. "
                "To start again, run `readout lock --supersede --why TEXT`."
            )
        if record.strays:
            remedy = "Move them, or name another folder with `record` in plan.toml."
            found = ", ".join(record.strays[:5])
            raise RecordError.at(
                record.shown(""), expected="a folder for this record alone", found=found, remedy=remedy
            )
        record.append("lock", {LOCK: made.content})
    return made


def _readable(content: bytes) -> list[Entry]:
    """As much of a ledger as is sound."""
    lines = content.splitlines(keepends=True)
    for length in range(len(lines), 0, -1):
        try:
            return ledger.parse(b"".join(lines[:length]))
        except RecordError:
            continue
    return []


def supersede(stages: Stages, why: str | None) -> Lock:
    """The old ledger stays in the record. So do the old results, unless git has them."""
    record, made, why = record_of(stages), _lock_of(stages), _reason(why)
    with record.writing(afresh=True):
        past = History.of(record.folder)
        old = {
            name: (record.folder / name).read_bytes()
            for name in (*record.hashes, *record.strays)
            if (record.folder / name).is_file()
        }
        files: dict[str, bytes | None] = {name: it if name.startswith(SUPERSEDED) else None for name, it in old.items()}
        ledgers = [record.ledger] if record.ledger else []
        kept = [content for name, content in old.items() if name.startswith(SUPERSEDED) and name.endswith(LEDGER)]
        for content in reversed(past.versions.values()) if past else ():
            if not any(longer.startswith(content) for longer in ledgers + kept):
                ledgers.append(content)
        if not ledgers and not old:
            raise RecordError("There is no record to supersede. Run `readout lock`.")
        taken = [int(part) for name in old if name.startswith(SUPERSEDED) and (part := name.split("/")[1]).isdecimal()]
        first = max(taken, default=0) + 1
        files |= {f"{SUPERSEDED}{number}/{LEDGER}": content for number, content in enumerate(ledgers, first)}
        if not history.holds(record.folder):
            files |= {f"{SUPERSEDED}{first}/{name}": it for name, it in old.items() if not name.startswith(SUPERSEDED)}
        chains = sorted(map(_readable, ledgers), key=len)
        seen = ledger.seen([entry for chain in chains for entry in chain])
        # A damaged ledger cannot vouch for how little was seen, so the files beside it count too.
        seen = max(
            [seen, *(it for stage, it in ledger.REVEALS.items() if file_of(stage or "") in old)],
            key=ledger.SEEN_IN_ORDER.index,
        )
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
        changes = (record.lock.changes_to(stages.plan, stages.folder) if record.lock else []) + _data_changes(
            stages, record
        )
        if not changes and not stages.recorded("gates"):
            raise RecordError("Nothing differs from the lock, and nothing is recorded. Edit the plan first.")
        fields = {"why": why, "seen": ledger.seen(record.entries), "revision": record.revision + 1, "data": {}}
        record.append("amendment", archived(record) | {LOCK: made.content}, changes=changes or None, **fields)
    return record.entries[-1]


def _data_changes(stages: Stages, record: Record) -> list[str]:
    if not stages.recorded("data"):
        return []
    try:
        now = stages.computing.tables.identity
    except DataMissingError:
        return ["the data was not at hand, so it was not compared"]
    return DataIdentity.model_validate_json(record.read(file_of("data"))).changes_to(now)
