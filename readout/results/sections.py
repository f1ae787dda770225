"""The results of one look and revision. Each field is a JSON file of the record."""

from typing import get_args

from readout.results.audience import Card
from readout.results.decision import Decision
from readout.results.effects import Effects, Segments
from readout.results.estimates import Descriptive, Estimate, Figure, NotEstimable, Result
from readout.results.gates import Calibration, DataIdentity, Gates, Removal, Seal
from readout.results.targeting import Evaluation, Selection


class Sections(Result):
    data: DataIdentity | None = None
    gates: Gates | None = None
    calibration: Calibration | None = None
    seal: Seal | None = None
    selection: Selection | None = None
    effects: Effects | None = None
    segments: Segments | None = None
    holdout: Evaluation | None = None
    card: Card | None = None
    decision: Decision | None = None

    @property
    def flow(self) -> list[Removal]:
        """The exclusions, and then the units that each metric leaves out. Release 0.1.0 had both among the gates."""
        steps = self.gates.flow if self.gates else []
        later = self.effects.dropped if self.effects and not any(it.metric for it in steps) else None
        return [*steps, *(later or [])]

    def figures(self) -> dict[str, Estimate | NotEstimable | Descriptive]:
        """Each by its id. One that the decision quotes is there once."""
        return {it.id: it for it in self.every(Figure) if isinstance(it, Estimate | NotEstimable | Descriptive)}

    def verdicts(self) -> dict[str, object]:
        """Every conclusion that a reader might act on, by what it is about."""
        found: dict[str, object] = {}
        if self.effects:
            found |= {f"{it.hypothesis} is rejected": it.rejected for it in self.effects.hypotheses}
        for test in self.segments.interactions if self.segments else []:
            metric = test.segments[0].effect.metric if test.segments else ""
            found[f"{test.treatment} interacts with {test.dimension} on {metric}"] = test.rejected
        if self.holdout:
            found["the winning policy"] = self.holdout.winner.policy
        if self.card:
            found["the model's status"] = self.card.status
        if self.decision:
            found["the recommendation"] = self.decision.recommendation.action
            found |= {f"the verdict on {it.treatment}": it.verdict for it in self.decision.options}
            found |= {f"guardrail {it.hypothesis}": it.status for it in self.decision.guardrails}
        return found

    def changed_verdicts(self, other: "Sections") -> list[str]:
        """Among those that both have reached."""
        theirs = other.verdicts()
        return [name for name, verdict in self.verdicts().items() if theirs.get(name, verdict) != verdict]


SECTION_TYPES: dict[str, type[Result]] = {
    name: get_args(field.annotation)[0] for name, field in Sections.model_fields.items()
}
