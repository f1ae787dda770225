"""The plan's [targeting.card] and [targeting.audience] tables."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from readout.plan.base import Label, Name, Share, Table


class Card(Table):
    """Switches on a ranking's model card. Its four checks are computed, so no key can assert one."""

    ranking: Name | None = None
    """By default the first ranking that predicts uplift."""
    arm: Label | None = None
    """By default the first treatment."""
    predicts: Literal["uplift", "propensity"] | None = None
    """What a column of scores predicts. A learned ranking's method says so itself."""
    status: Literal["sandbox", "pilot"] = "sandbox"
    approver: Name | None = None
    """Who answers for a release of a model in the sandbox."""
    assumptions: list[Name] = Field(default_factory=list)
    seeds: Annotated[int, Field(ge=20, le=1_000)] = 30
    """The number of known-truth worlds."""

    @field_validator("status", mode="before")
    @classmethod
    def _earned(cls, status: object) -> object:
        if status == "certified":
            raise ValueError('expected "sandbox" or "pilot". A model is certified only by `readout certify`.')
        return status

    def filled(self, ranking: str | None, arm: str | None) -> "Card":
        return self.model_copy(update={"ranking": self.ranking or ranking, "arm": self.arm or arm})


class Audience(Table):
    """The defaults of `readout release`."""

    policy: Name | None = None
    """The winner by default."""
    by: Name | None = None
    """The column whose levels are the segments."""
    suppress: Name | None = None
    """A 0/1 column of units that may never be released."""
    hold_back: Share | None = None
    """The share of the audience to keep as a fresh control."""
