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


class Audit(Result):
    outcomes: list[Outcome]

    def having(self, *statuses: Status) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status in statuses]

    @property
    def public(self) -> "Audit":
        told = (it.model_copy(update={"note": it.public or it.note, "public": None}) for it in self.outcomes)
        return Audit(outcomes=list(told))
