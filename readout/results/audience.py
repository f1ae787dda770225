"""A ranking's model card, the releases of its audience, and its certificate. None holds a count under the floor."""

from typing import Annotated, Literal

from readout.results.estimates import WORDING, Estimate, NotEstimable, Result, Since

Status = Literal["sandbox", "pilot", "certified"]
Predicts = Literal["uplift", "propensity"]
CheckName = Literal["declared", "randomized-holdout", "known-truth", "minimum-size"]
CHECKS: dict[CheckName, str] = {
    "declared": "it is declared to predict uplift or propensity",
    "randomized-holdout": "it was validated only on a randomized holdout",
    "known-truth": "it passes on known truth over many seeds",
    "minimum-size": "no segment that it reports is under the minimum size",
}


class AudienceCheck(Result):
    name: CheckName
    passed: bool
    found: Annotated[str, WORDING]


class KnownTruth(Result):
    world: Literal["simulated", "planted"]
    """The study's own true effects, or effects planted on its covariates with the learner fitted again each time."""
    seeds: int
    covered: int
    """The seeds on which the interval for the top's uplift held the truth."""
    fewest_covered: int
    recovered: float
    """The top's true gain over a random choice, as a share of a perfect ranking's."""
    least_recovered: float

    @property
    def passed(self) -> bool:
        return self.covered >= self.fewest_covered and self.recovered >= self.least_recovered


class Card(Result):
    """As it stood when the study was recorded. Only a `Certificate` makes it certified."""

    ranking: str
    arm: str
    method: str
    learner: str | None = None
    predicts: Predicts | None = None
    status: Status
    """The plan's, or "sandbox" where a check fails."""
    labels: list[Literal["unvalidated", "experimental"]]
    trust: Literal["high", "medium", "low"]
    approver: Annotated[str | None, WORDING] = None
    checks: list[AudienceCheck]
    known_truth: KnownTruth | None = None
    evidence: list[Estimate | NotEstimable]
    """The holdout's figures that acceptance rests on."""
    assumptions: Annotated[list[str], WORDING]

    @property
    def failed(self) -> list[AudienceCheck]:
        return [check for check in self.checks if not check.passed]

    def certified(self) -> "Card":
        return self.model_copy(update={"status": "certified", "labels": [], "trust": "high"})


class ReleasedSegment(Result):
    name: str
    treatment: str
    size: int | None = None
    """None where it would give away, by difference, a count under the floor."""


class Release(Result):
    """The file release/N.json of the record."""

    number: int
    destination: str
    policy: str
    ranking: str | None = None
    scores_sha256: str
    """The selection's digest of the models that chose the units."""
    aggregate: str
    """In words, what the segments are cut from."""
    units: int | None = None
    """In all segments together. This and the next two are None as a segment's size may be."""
    held_back: int | None = None
    suppressed: int | None = None
    floor: int
    segments: list[ReleasedSegment]
    merged: dict[str, list[str]]
    status: Status | None = None
    """The card's, where the plan has one for this ranking."""
    labels: list[str]
    approver: str | None = None
    data_sha256: Annotated[str | None, Since("0.2.0.dev1")] = None
    """Of the file of new units, where the audience is not drawn from the study's own."""
    opt_outs: Annotated[bool | None, Since("0.2.0.dev1")] = None
    """True where it honoured a column or a list of opt-outs."""


class Certificate(Result):
    """The file release/certificate.json of the record."""

    release: int
    flight: str
    """The title of the second flight's plan."""
    ledger: str
    """The last hash of that flight's ledger."""
    effect: Estimate
