"""A record's files as typed values: all that a report may show."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from readout.plan.schema import Plan
from readout.record import maintenance
from readout.record.canonical import differences
from readout.record.disclosure import only_by_gates
from readout.record.layout import AUDIT, CERTIFICATE, Earlier, earlier_of, releases_of, sections_of
from readout.record.ledger import Entry
from readout.record.lock import in_full
from readout.record.manifest import Manifest
from readout.record.registration import looked_at, post_hoc
from readout.record.store import Record
from readout.results.audience import Certificate, Release
from readout.results.audit import Audit
from readout.results.sections import Sections


@dataclass(frozen=True)
class Contents:
    plan: Plan
    sections: Sections
    audit: Audit | None = None
    """How each commitment stood when the decision was recorded."""
    entries: list[Entry] = field(default_factory=list)
    manifest: Manifest | None = None
    earlier: list[Earlier] = field(default_factory=list)
    headings: dict[str, str] = field(default_factory=dict)
    releases: list[Release] = field(default_factory=list)
    certificate: Certificate | None = None
    maintenance: frozenset[int] = frozenset()
    """The numbers of the ledger entries that changed no analytic choice, no data and no conclusion."""
    post_hoc: dict[str, str] = field(default_factory=dict)
    """By id, the figures whose rule was set with results seen, and what set it."""
    presumed: frozenset[int] = frozenset()
    """The numbers of the entries that count as late only for what earlier gates may have shown."""

    @classmethod
    def of(cls, record: Record) -> "Contents | None":
        """None where nothing is locked. Each file is checked against the ledger as it is read."""
        if not (lock := record.lock):
            return None
        certificate, sections = maintenance.in_force(record).get(CERTIFICATE), sections_of(record)
        return cls(
            plan=lock.locked_plan.model_copy(update={"retrospective": True} if looked_at(record) else {}),
            sections=sections,
            post_hoc=post_hoc(record, sections),
            audit=record.typed(AUDIT, Audit) if AUDIT in record.hashes else None,
            entries=record.entries,
            manifest=record.manifest,
            earlier=earlier_of(record),
            headings=lock.headings,
            releases=releases_of(record),
            certificate=record.typed(certificate, Certificate) if certificate else None,
            maintenance=frozenset(at for at, kind in maintenance.classify(record).items() if kind == "maintenance"),
            presumed=frozenset(it.number for it in record.entries if it.seen and only_by_gates(record, it)),
        )

    @property
    def revised(self) -> list[Earlier]:
        """The results that had been seen when an amendment set them aside."""
        last = {entry.revision: entry.look for entry in self.entries}
        return [it for it in self.earlier if it.sections.effects and it.look == last[it.revision]]

    @cached_property
    def _plans(self) -> dict[int, dict[str, Any]]:
        """By revision."""
        plans = {it.revision: it.plan for it in self.earlier} | {self.entries[-1].revision: self.plan}
        return {revision: plan.model_dump(mode="json") for revision, plan in plans.items()}

    def _around(self, amendment: Entry) -> list[dict[str, Any]]:
        """The plans on either side of it, if the record has both."""
        sides = [self._plans.get(amendment.revision - back, {}) for back in (1, 0)]
        return sides if all(sides) else [{}, {}]

    def changed_tables(self, amendment: Entry) -> set[str]:
        """The plan's top-level keys and tables that differ between the locks on either side of it."""
        before, after = self._around(amendment)
        return {name for name in before if before[name] != after[name]}

    def changes(self, amendment: Entry) -> list[str]:
        """Release 0.1.0 cut a long one short, and the locks have the rest."""
        stored = amendment.changes or []
        if not any("…" in it for it in stored):
            return stored
        before, after = self._around(amendment)
        whole = {change[0]: in_full(*change) for change in differences(before, after)}
        return [whole.get(it.partition(": ")[0], it) if "…" in it else it for it in stored]

    def repeated(self, earlier: Earlier) -> bool:
        """Whether maintenance set these results aside, and the same look was then recorded again."""
        return earlier.revision in self._maintained and self._last_recorded.get(earlier.look, 0) > earlier.revision

    @cached_property
    def _maintained(self) -> set[int]:
        return {it.revision - 1 for it in self.entries if it.number in self.maintenance}

    @cached_property
    def _last_recorded(self) -> dict[int, int]:
        """By look, the last revision under which its effects were recorded."""
        return {it.look: it.revision for it in self.entries if it.stage == "effects"}

    def conclusion_changed(self, earlier: Earlier) -> bool | None:
        """None where either side has no decision."""
        before, after = earlier.sections.decision, self.sections.decision
        if not (before and after):
            return None
        # A subgroup's words begin with what the plan calls its units, which is only a label.
        then, now = (
            (decision.recommendation.action, (decision.recommendation.among or "").removeprefix(plan.display.units))
            for decision, plan in ((before, earlier.plan), (after, self.plan))
        )
        return then != now
