"""What a reviewer checks: changes, limitations, commitments, the ledger and the manifest."""

from readout.record.ledger import Entry
from readout.report import auditing, changes
from readout.report.blocks import Block, Bullets, Facts, Fold, Paragraph, Section
from readout.report.formatting import Formatter
from readout.report.phrases import Code, Small, Tag, Text, counted, joined, listed, say
from readout.report.sections import drawing
from readout.results.audit import Outcome

MOST_COMMITMENTS, MOST_DETAILS, MOST_ENTRIES = 250, 20, 200
EVENTS = {
    "lock": "The plan was locked",
    "assignment": "The arms were drawn",
    "halt": "The study halted",
    "seal": "The holdout was sealed",
    "selection": "Models and policies were frozen",
    "opening": "The holdout was opened",
    "recording": "Recorded",
    "look": "A look was taken",
    "amendment": "The plan was amended",
    "certification": "The ranking was certified",
    "release": "An audience was released",
    "redaction": "Private text was redacted",
}


def history(fmt: Formatter) -> Section | None:
    found, table = changes.timeline(fmt), changes.comparison(fmt, fmt.run.contents.earlier)
    if not (found or table):
        return None
    blocks: list[Block] = [Paragraph(text, "flag") for text in changes.conclusions(fmt)]
    blocks += [table] if table else []
    blocks += [Facts([(Code(it.date), _change(it)) for it in found[-MOST_ENTRIES:]], "timeline")] if found else []
    late = sum(it.late for it in found)
    finding = say("{} came after effects had been seen", counted(late, "change")) if late else ""
    calm = "No change to the analysis came after effects had been seen" if found else "Earlier looks, beside this one"
    return Section("changes", "Changes" if found else "Looks", finding or calm, blocks)


def _change(it: changes.Change) -> Text:
    rules = say("It set the rules for {}.", listed(it.sections, 5)) if it.sections else ""
    when = joined([Tag(it.kind, "status" if it.late else "noted"), it.when])
    more = say("and {} more", counted(len(it.details) - MOST_DETAILS)) if it.details[MOST_DETAILS:] else ""
    return joined(
        [
            joined([when, *it.details[:MOST_DETAILS], more], "\n"),
            Small(joined([it.why and say("Why: {}", it.why), rules], "\n")),
        ]
    )


def limitations(fmt: Formatter) -> Section | None:
    if not fmt.plan.limitations:
        return None
    return Section("limitations", "Limitations", "What this study cannot say", [Bullets(fmt.plan.limitations)])


def _status(outcome: Outcome) -> tuple[Text, Text]:
    note = joined((outcome.note or "").splitlines()[:MOST_DETAILS], "\n") if outcome.status != "kept" else ""
    return Tag(outcome.status, "status"), joined([outcome.told, Small(note)])


def commitments(fmt: Formatter) -> Section | None:
    run = fmt.run
    if not run.audit.outcomes:
        return None
    doubts = [*run.audit.having("broken"), *run.audit.having("flagged")][:MOST_COMMITMENTS]
    blocks: list[Block] = [Facts([_status(it) for it in doubts], "statuses")]
    for heading, outcomes in run.by_section().items():
        urgent = [it for it in outcomes if it.status in ("broken", "flagged")]
        kept = set(list(dict.fromkeys(it.key for it in [*urgent, *outcomes]))[:MOST_COMMITMENTS])
        facts = Facts([_status(it) for it in outcomes if it.key in kept], "statuses")
        rest = drawing.left_out(len(outcomes) - MOST_COMMITMENTS, "commitments", "the output of pytest -v")
        blocks.append(Fold(say("{} — {}", heading, auditing.tally(outcomes)), [facts, *rest]))
    return Section("plan", "Checks", say("Commitments: {}", auditing.tally(run.audit.outcomes)), blocks)


def _event(fmt: Formatter, entry: Entry) -> Text:
    what = joined([EVENTS.get(entry.event, entry.event), entry.stage if entry.event == "recording" else ""], ": ")
    size = say("{} {}", fmt.number(entry, "units"), fmt.units) if entry.units else ""
    replaced = say("supersedes {}", Code(entry.supersedes[:12])) if entry.supersedes else ""
    commit = say("commit {}", Code(entry.commit[:8])) if entry.commit else ""
    seen = changes.SEEN[changes.seen_before(fmt, entry)] if entry.seen else ""
    seen = "maintenance" if entry.number in fmt.run.contents.maintenance else seen
    halts = entry.changes or [] if entry.event == "halt" else []
    return joined([joined([what, seen, size, replaced, commit], " · "), entry.why, *halts[:MOST_DETAILS]], "\n")


def ledger(fmt: Formatter) -> Section | None:
    contents = fmt.run.contents
    if not (entries := contents.entries):
        return None
    events = [(Code(it.time.replace("T", " ").removesuffix("Z")), _event(fmt, it)) for it in entries[-MOST_ENTRIES:]]
    blocks: list[Block] = [
        Paragraph("Times are UTC. Each entry holds the hash of the one before it.", "note"),
        *drawing.left_out(len(entries) - MOST_ENTRIES, "entries", "ledger.jsonl"),
        Fold(counted(len(events), "event"), [Facts(events, "timeline")]),
    ]
    return Section("ledger", "Ledger", "What happened, in order", blocks)


def manifest(fmt: Formatter) -> Section | None:
    contents = fmt.run.contents
    if not (it := contents.manifest):
        return None
    pairs: list[tuple[Text, Text]] = [
        ("Ledger’s last hash", Code(contents.entries[-1].hash)),
        ("Commit", Code(it.commit) if it.commit else "none"),
        ("Plan", Code(it.plan_sha256)),
        *((say("Data: {}", name), Code(digest)) for name, digest in it.data_sha256.items()),
        *([("Holdout’s seal", Code(seal.sha256))] if (seal := fmt.shown.seal) else []),
        ("Seed", fmt.number(it, "seed", form=str)),
        ("Versions", joined((say("{} {}", name, Code(version)) for name, version in it.versions.items()), ", ")),
    ]
    return Section("manifest", "Manifest", "Where this record came from", [Facts(pairs)])
