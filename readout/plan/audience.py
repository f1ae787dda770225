"""The plan's [targeting.card] and [targeting.audience] tables."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, field_validator

from readout.errors import nearest
from readout.plan.base import Label, Mistake, Name, Share, Table

if TYPE_CHECKING:
    from readout.plan.schema import Plan
    from readout.plan.targeting import Ranking, Targeting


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

    def filled(self, plan: "Plan", rankings: Mapping[str, "Ranking"]) -> "Card":
        models = [name for name, it in rankings.items() if it.learned or it.column]
        first = min(models, key=lambda name: not rankings[name].predicts_uplift, default=None)
        arm = self.arm or next(iter(plan.design.treatments), None)
        return self.model_copy(update={"ranking": self.ranking or first, "arm": arm})

    def mistakes(self, plan: "Plan", targeting: "Targeting") -> Iterator[Mistake]:
        models = [name for name, it in targeting.rankings.items() if it.learned or it.column]
        if (name := self.ranking or "") not in models:
            yield ("ranking",), f'expected a learned or given ranking, found "{name}". {nearest(name, models)}'
        if (arm := self.arm or "") not in plan.design.treatments:
            yield ("arm",), f'there is no treatment "{arm}". {nearest(arm, plan.design.treatments)}'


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

    def mistakes(self, plan: "Plan", targeting: "Targeting") -> Iterator[Mistake]:
        if self.policy and self.policy not in targeting.policies:
            yield ("policy",), f'there is no policy "{self.policy}". {nearest(self.policy, targeting.policies)}'
