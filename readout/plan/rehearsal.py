"""The plan's [rehearsal] table: what it assumes of data that does not exist yet."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from readout.plan.base import Mistake, Table

if TYPE_CHECKING:
    from readout.plan.schema import Plan


class Rehearsal(Table):
    def mistakes(self, plan: "Plan") -> Iterator[Mistake]:
        yield from ()
