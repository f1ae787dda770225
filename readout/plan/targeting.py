"""The plan's [targeting] table."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import Field

from readout.plan.base import Mistake, Name, Table

if TYPE_CHECKING:
    from readout.plan.schema import Plan


class Targeting(Table):
    metric: Name
    features: list[Name] = Field(default_factory=list)

    def filled(self, plan: "Plan") -> "Targeting":
        return self

    def covariates(self, plan: "Plan") -> list[str]:
        """Every column, besides the outcome, that targeting reads. None may be an outcome."""
        return self.features

    def code(self) -> list[str]:
        """Every `module:attribute` that targeting runs."""
        return []

    def mistakes(self, plan: "Plan") -> Iterator[Mistake]:
        yield from ()
