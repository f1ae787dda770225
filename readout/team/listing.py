"""What the index and a verification of many say of each study."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from readout.errors import ReadoutError
from readout.plan import load
from readout.record.contents import Contents
from readout.record.lock import LOCK
from readout.record.store import MARKDOWN, PAGE, Record
from readout.report.formatting import Formatter
from readout.report.phrases import Text, joined, listed, say
from readout.report.run import Run
from readout.team.discovery import Place
from readout.team.effects import Finding, findings
from readout.workflow import integrity

State = Literal["complete", "interim", "incomplete", "blind", "amended", "unlocked", "abandoned", "halted", "broken"]


@dataclass(frozen=True)
class Listing:
    place: Place
    state: State
    title: str = ""
    owner: str = ""
    locked: str = ""
    decided: str = ""
    updated: str = ""
    """The days of its first lock, its decision and its ledger's last entry."""
    decision: Text = ""
    main: Finding | None = None
    findings: list[Finding] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Why it is broken, halted or abandoned. None quotes the data."""
    link: Path | None = None

    @property
    def effect(self) -> Text:
        return self.main.sentence if self.main else ""

    @property
    def red(self) -> bool:
        return self.state in ("halted", "broken")


def fault(error: BaseException) -> str:
    return str(error) if isinstance(error, ReadoutError) else f"{type(error).__name__}: {error}"


def of_record(place: Place) -> Listing:
    """Reads no data, runs none of the study's code, and takes the plan from the lock where there is one."""
    try:
        return _of_record(place)
    except Exception as error:  # whatever it is, it must hide no other study
        return Listing(place, "broken", notes=[fault(error)])


def _of_record(place: Place) -> Listing:
    record = Record(place.record) if place.record else None
    if record and record.begun and (faults := record.faults()):
        lock = record.lock if record.intact(LOCK) else None
        about = {key: str(lock.plan.get(key, "")) if lock else "" for key in ("title", "owner")}
        return Listing(place, "broken", about["title"], about["owner"], notes=faults)
    if not (record and (contents := Contents.of(record))):
        return unlocked(place)
    if place.plan.is_file():
        integrity.check_home(place.folder, record)
    found = of_run(place, Run.of_record(contents, record.folder))
    return found if place.plan.is_file() else replace(found, flags=[*found.flags, "No plan names this record"])


def unlocked(place: Place) -> Listing:
    plan = load.load(place.plan)
    state: State = "abandoned" if plan.abandoned else "unlocked"
    return Listing(place, state, plan.title, plan.owner, notes=[*filter(None, [plan.abandoned])], link=place.plan)


def of_run(place: Place, run: Run) -> Listing:
    contents, plan, audit = run.contents, run.contents.plan, run.audit.public
    state: State = run.state
    flags = list(dict.fromkeys(f"Flagged: {it.told}" for it in audit.having("flagged")))
    flags += ["Its results were known before the lock"] * (plan.retrospective and not audit.outcomes)
    notes = [f"This check failed: {it.sentence}. {it.note or ''}".strip() for it in audit.having("broken")]
    seen = [it for it in contents.earlier if it.sections.effects]
    if run.state == "blind" and seen:
        state = "amended" if contents.revised else "incomplete"
    if plan.abandoned and run.state != "halted":
        state, notes = "abandoned", [plan.abandoned]
        flags += ["It was abandoned after its results were seen"] * bool(seen and not flags)
        # The amendment that gave it up set its results aside, and they are what a team would forget.
        if run.state != "complete" and seen and seen[-1].sections.decision:
            before = replace(contents, plan=seen[-1].plan, sections=seen[-1].sections)
            run = replace(run, state="complete", contents=before)
    fmt = Formatter(run)
    found, decision = findings(fmt), fmt.shown.decision
    if state == "complete" and decision and decision.recommendation.verdict == "continue":
        state = "interim"
    if state == "abandoned":
        found = [replace(it, unpooled=it.unpooled or "abandoned") for it in found]
    given = decision.recommendation.treatments if decision else {}
    chosen = [it.hypothesis for it in decision.options if it.treatment in given] if decision else []
    days = [entry.time[:10] for entry in contents.entries] or [""]
    decisions = [entry.time[:10] for entry in contents.entries if entry.stage == "decision"]
    links = [run.folder / PAGE, run.folder / MARKDOWN, place.plan]
    return Listing(
        place=place,
        state=state,
        title=plan.title,
        owner=plan.owner,
        locked=days[0],
        decided=decisions[-1] if decisions and state == "complete" else "",
        updated=days[-1],
        decision="" if state == "abandoned" else _decision(fmt),
        main=min(found, key=lambda it: it.fields["id"] not in chosen, default=None),
        findings=found,
        flags=flags,
        notes=notes,
        link=next((it for it in links if it.is_file()), None),
    )


def _decision(fmt: Formatter) -> Text:
    if not (decision := fmt.shown.decision):
        return ""
    chosen = decision.recommendation
    if chosen.verdict in ("continue", "withheld", "no recommendation"):
        return chosen.verdict
    whom = say("by the policy {}", chosen.policy or "") if chosen.targeted else chosen.among and f"among {chosen.among}"
    return joined([chosen.verdict, listed(map(fmt.arm, chosen.treatments)), whom])
