"""What changed after the plan was written, what had been seen by then, and what came of it."""

from dataclasses import dataclass, replace

from readout.record.layout import Earlier
from readout.record.ledger import Entry
from readout.report.blocks import Table
from readout.report.formatting import Formatter
from readout.report.phrases import Code, Text, counted, joined, listed, say
from readout.results.decision import Decision

SEEN = {
    "nothing": "before anything was seen",
    "covariates": "with covariates seen, but no outcome",
    "gates": "with the gates seen, but no outcome",
    "training": "with training results seen",
    "effects": "with effects seen",
    "holdout": "with the holdout seen",
    "presumed": "when an outcome may have been seen by arm",
}
LOCKED, SUPERSEDED = "The plan was locked", "The record was started again"
UNBLINDED = ("effects", "holdout", "presumed")
RETROSPECTIVE = "The results were known before the plan was locked, so its rules could have been picked to suit them"
# The part of the analysis that each table of the plan sets.
SET_BY = {
    "gates": ("gates", "columns", "exclusions"),
    "effects": ("metrics", "hypotheses", "families", "bootstrap", "alpha", "looks", "design", "exclusions", "derived"),
    "segments": ("segments",),
    "targeting": ("targeting", "seed"),
    "decision": ("decision",),
}
MOST_COMPARED = 6


@dataclass(frozen=True)
class Change:
    date: str
    kind: str
    seen: str
    why: str
    details: list[str]
    sections: list[str]
    maintenance: bool = False

    @property
    def late(self) -> bool:
        return self.seen in UNBLINDED and not self.maintenance

    @property
    def when(self) -> str:
        if self.kind == LOCKED:
            return "in this record"
        return "that changed no analytic choice, data or conclusion" if self.maintenance else SEEN[self.seen]

    @property
    def what(self) -> Text:
        return say("{} {}", self.kind, self.when)

    def sentence(self, most: int = 4) -> Text:
        if self.kind == LOCKED:
            return say("{}.", self.what)
        details = listed(map(Code, self.details), most) if self.kind != "Deviation" else joined(self.details)
        stop = "." * (bool(details) and self.kind != "Deviation")
        return say("{}{} Why: {}", self.what, say(": {}{}", details, stop) if self.details else ".", self.why)


def seen_before(fmt: Formatter, entry: Entry) -> str:
    """As a key of SEEN."""
    return "presumed" if entry.number in fmt.run.contents.presumed else entry.seen or "nothing"


def logged(fmt: Formatter) -> list[Change]:
    """The ledger's amendments, and its start if that replaced another."""
    found = []
    for entry in fmt.run.contents.entries:
        if entry.revises:
            details = fmt.run.contents.changes(entry)
            details = [f"it supersedes the ledger {entry.supersedes[:12]}"] if entry.supersedes else details
            tables = fmt.run.contents.changed_tables(entry)
            sections = [section for section, names in SET_BY.items() if tables.intersection(names)]
            kind = SUPERSEDED if entry.supersedes else "Amended"
            change = Change(entry.time[:10], kind, seen_before(fmt, entry), entry.why or "", details, sections)
            if entry.number in fmt.run.contents.maintenance:
                change = replace(change, kind="Maintenance", sections=[], maintenance=True)
            found.append(change)
    return found


def every(fmt: Formatter) -> list[Change]:
    imported = [
        Change(it.date.isoformat(), "Deviation", it.seen, it.why, [it.change], list(it.sections))
        for it in fmt.plan.deviations
    ]
    return imported + logged(fmt)


def timeline(fmt: Formatter) -> list[Change]:
    """Every change, with the lock in its place among them."""
    found = every(fmt)
    locks = [Change(it.time[:10], LOCKED, "nothing", "", [], []) for it in fmt.run.contents.entries[:1] if found]
    found[len(fmt.plan.deviations) : len(fmt.plan.deviations)] = locks
    return found


def summary(fmt: Formatter) -> Text:
    if not (found := [it for it in every(fmt) if not it.maintenance]):
        return ""
    late, sections = sum(it.late for it in found), set_late(fmt)
    when = say("{} made with effects already seen", counted(late)) if late else "made before any effect was seen"
    rules = say("That covers the rules for {}.", listed(sections, 5)) if sections else ""
    return joined([say("{} to the plan, {}.", counted(len(found), "change"), when), rules])


def set_late(fmt: Formatter) -> list[str]:
    """The sections whose rules were set after effects were known."""
    late = {section for change in every(fmt) if change.late for section in change.sections}
    return [section for section in SET_BY if section in late]


def wholly_late(fmt: Formatter) -> list[str]:
    """Without those in which an amendment left some estimates as they were registered. The others bear its mark."""
    imported = {section for it in every(fmt) if it.late and it.kind == "Deviation" for section in it.sections}
    effects, segments = fmt.shown.effects, fmt.shown.segments
    figures = {
        "effects": [it.main for it in effects.hypotheses] if effects else [],
        "segments": [cell.effect for it in segments.interactions for cell in it.segments] if segments else [],
    }
    return [it for it in set_late(fmt) if it in imported or all(map(fmt.post_hoc, figures.get(it, [])))]


def _name(fmt: Formatter, earlier: Earlier) -> Text:
    entry = next(it for it in fmt.run.contents.entries if (it.revision, it.look) == (earlier.revision, earlier.look))
    look = say(", look {}", fmt.number(entry, "look")) if earlier.plan.looks else ""
    return say("Revision {}{}", fmt.number(entry, "revision"), look)


def _conclusion(fmt: Formatter, decision: Decision) -> Text:
    it = decision.recommendation
    policy = it.policy and say("(policy {})", it.policy)
    return joined([it.verdict, listed(map(fmt.arm, it.treatments)), it.among and say("to {}", it.among), policy])


def conclusions(fmt: Formatter) -> list[Text]:
    """For each revision whose results were set aside, whether the conclusion changed."""
    contents, now = fmt.run.contents, fmt.shown.decision
    found: list[Text] = []
    for earlier in (it for it in contents.revised if now and not contents.repeated(it)):
        name, before = _name(fmt, earlier), earlier.sections.decision
        if not (before and now):
            found.append(say("{} had shown its effects, but had reached no conclusion.", name))
        elif contents.conclusion_changed(earlier):
            sentence = "The conclusion changed. {} said “{}”, and the present one says “{}”."
            found.append(say(sentence, name, _conclusion(fmt, before), _conclusion(fmt, now)))
        else:
            found.append(say("The conclusion did not change. {} also said “{}”.", name, _conclusion(fmt, before)))
    return found


def _repeated_alike(fmt: Formatter, earlier: Earlier) -> bool:
    """Whether maintenance set these results aside, and no estimate reads otherwise since."""
    now, then = fmt.shown.effects, earlier.sections.effects
    if not (now and then and fmt.run.contents.repeated(earlier)):
        return False
    before, after = ([str(fmt.interval(it.main)) for it in side.hypotheses] for side in (then, now))
    return before == after or earlier.look < fmt.run.contents.entries[-1].look


def comparison(fmt: Formatter, earlier: list[Earlier], most: int = MOST_COMPARED) -> Table | None:
    """Earlier estimates beside the present ones, for the hypotheses that decide and those whose estimate moved."""
    earlier = [it for it in earlier if it.sections.effects and not _repeated_alike(fmt, it)]
    if not (earlier and fmt.shown.effects and fmt.shown.decision):
        return None
    versions = [(_name(fmt, it), fmt.under(it.plan), it.sections) for it in earlier] + [("Now", fmt, fmt.shown)]
    mains = [{it.hypothesis: it.main for it in found.effects.hypotheses} for *_, found in versions if found.effects]
    deciding = [name for _, then, _ in versions for name in then.plan.deciding.values()]
    planned = dict.fromkeys(name for main in mains for name in main)
    moved = [name for name in planned if any(main.get(name) != mains[0].get(name) for main in mains)]
    names = list(dict.fromkeys(deciding + moved))[:most]
    rows = [
        [
            name,
            _conclusion(fmt, sections.decision) if sections.decision else "none",
            *(then.interval(main[it]) if it in main else "not planned" for it in names),
        ]
        for (name, then, sections), main in zip(versions, mains, strict=True)
    ]
    return Table("Earlier results beside the present ones", ["Version", "Conclusion", *names], rows)
