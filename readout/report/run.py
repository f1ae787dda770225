"""What a report is given: the record, and how the run that asks for it went."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from readout.record.contents import Contents
from readout.results.audit import Audit, Outcome
from readout.results.gates import Gates, Removal
from readout.results.rehearsal import Rehearsal
from readout.results.sections import Sections
from readout.workflow.blinding import while_blind

State = Literal["complete", "blind", "incomplete", "halted"]


@dataclass(frozen=True)
class Run:
    contents: Contents
    state: State
    audit: Audit
    headings: dict[str, str]
    """By section, in reading order."""
    folder: Path
    left_out: int = 0
    """Commitments and tests that this run did not include."""
    recomputed: bool = True
    gates: Gates | None = None
    """As this run found them. They hold no outcome, so a blind or halted run shows them too."""
    unwritten: str | None = None
    """Why the page could not be written."""
    rehearsal: Rehearsal | None = None
    """Where set, the contents are those of one simulated study."""

    @classmethod
    def of_record(cls, contents: Contents, folder: Path) -> "Run":
        """The study as its record alone tells it."""
        sections, last = contents.sections, contents.entries[-1]
        audit, state = contents.audit or Audit(outcomes=[]), _state_of(sections)
        if last.event == "halt":
            # A halt that does not list its commitments has each one's sentence in its finding.
            findings = last.changes or []
            told = (
                zip(last.commitments, findings, strict=False) if last.commitments else ((it, None) for it in findings)
            )
            broken = [
                Outcome(key=f"halt:{at}", section="gates", sentence=sentence, status="broken", note=note)
                for at, (sentence, note) in enumerate(told)
            ]
            audit, state = Audit(outcomes=broken), "halted"
        gates = sections.gates
        gates = while_blind(contents.plan, gates) if gates and not sections.effects else gates
        return cls(contents, state, audit, contents.headings, folder, gates=gates)

    @property
    def flow(self) -> list[Removal]:
        steps = [it for it in self.gates.flow if not it.metric] if self.gates else []
        return steps + [it for it in self.contents.sections.flow if it.metric and self.state == "complete"]

    @property
    def shown(self) -> Sections:
        """A study that is not complete shows no effect."""
        return self.contents.sections if self.state == "complete" else Sections(gates=self.gates)

    def by_section(self) -> dict[str, list[Outcome]]:
        """By heading, in reading order."""
        found: dict[str, list[Outcome]] = {section: [] for section in self.headings}
        for outcome in self.audit.outcomes:
            found.setdefault(outcome.section, []).append(outcome)
        return {self.headings.get(section, section): outcomes for section, outcomes in found.items() if outcomes}


def _state_of(sections: Sections) -> State:
    return "complete" if sections.decision else "incomplete" if sections.effects or sections.seal else "blind"
