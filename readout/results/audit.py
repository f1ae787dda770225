"""How each commitment stood in a run."""

from typing import Literal

from readout.results.estimates import Result

# "not checked" is a commitment that needs rows in a run without the data, or a test that was skipped.
Status = Literal["kept", "flagged", "broken", "blocked", "not yet due", "not checked"]
COLOURS = {"kept": "green", "flagged": "yellow", "broken": "red", "blocked": "red", "not checked": "yellow"}
# The order in which a plan's sections are read.
HEADINGS = {
    "plan": "The plan",
    "gates": "Gates",
    "effects": "Effects",
    "adjustment": "Adjustment",
    "segments": "Segments",
    "targeting": "Targeting",
    "decision": "Decision",
    "reporting": "Reporting",
}

# Records of earlier releases said "the lock came before the results", which a retrospective study belies.
IN_GIT = "in git the ledger only ever grew, and the lock was committed before the results were recorded"
# What a flag on each kind of commitment means, since its own sentence says the opposite.
FLAGS = {
    "history": "git cannot show that the plan was locked before the results were recorded",
    "first": "results on these units were seen elsewhere in the repository before the plan was fixed",
    "unamended": "rules of the analysis were set after results had been seen",
    "continued": "rows from an earlier look were changed",
    "drawn": "someone could have swayed the draw of the arms",
    "conditions": "the plan names a value that is not in the data",
    "amounts": "some events have no amount",
    "droppable": "a rule for missing outcomes can never apply",
    "operands": "the plan leaves open which part of a derived outcome is its baseline",
    "allocation": "the sizes of the arms could not be checked",
    "attrition": "the arms lost units unequally, which can bias the comparison",
    "zeros": "empty cells of {} count as zero, and the arms have unequal shares of them",
    "balance": "the arms already differed before treatment",
    "one-arm": "some units were in more than one arm",
    "size": "no unit was enrolled in the last days of the study",
    "second": "{} could not be confirmed by a second computation",
    "calibrated": "the interval of {} misses more often than it should on these outcomes",
    "segments-calibrated": "the tests of segments find differences too easily on these outcomes",
    "promotion-calibrated": "the test that promotes a targeted policy passes too easily on these outcomes",
    "bootstrap": "a bootstrap does not confirm the interval of {}",
    "blocks": "blocks that lack an arm were left out of {}",
    "cuped": "{} changes sign when it is adjusted by CUPED",
    "cap": "{} tells another story without its cap",
    "first-stage": "too few took the treatment up for a complier effect in {}",
    "segment": "some levels of {} have no estimate",
    "opened-once": "the holdout was used for more than one analysis",
    "policy-signs": "two estimators disagree on whether a policy gains or loses",
    "default-winner": "the default rules would have picked another policy",
    "card": "the model failed the “{}” check of its card",
    "card-approver": "the model is experimental, and nobody has approved it",
    "decides": "the verdict on {} comes with a reservation",
    "guardrail": "guardrail {} did not pass",
    "recomputes": "a correction in a later release changes the recorded {}",
    "rendering": "readout.md differs from the record",
}


class Outcome(Result):
    key: str
    """Stable for a standard commitment; the file and name of one of the study's own tests."""
    section: str
    sentence: str
    status: Status
    note: str | None = None
    public: str | None = None
    """Where the note may quote a cell or a secret, what the record and its renderings have in its place."""
    own: bool = False
    negligible: int | None = None
    """How many recomputed numbers differ from the record by no more than another environment may cause."""

    @property
    def kind(self) -> str:
        """A standard commitment's key, without its subject."""
        return self.key.partition(":")[0]

    @property
    def told(self) -> str:
        """Its sentence, or where it is flagged, what happened."""
        if self.status != "flagged":
            return IN_GIT if self.key == "history" else self.sentence
        if self.own or self.kind not in FLAGS:
            return f"it is in doubt whether {self.sentence}"
        return FLAGS[self.kind].format(self.key.partition(":")[2])


class Audit(Result):
    outcomes: list[Outcome]

    def having(self, *statuses: Status) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status in statuses]

    @property
    def public(self) -> "Audit":
        told = (it.model_copy(update={"note": it.public or it.note, "public": None}) for it in self.outcomes)
        return Audit(outcomes=list(told))
