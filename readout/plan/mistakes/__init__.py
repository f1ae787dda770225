"""Mistakes that lie between a plan's tables, and combinations that readout refuses rather than get wrong."""

from collections.abc import Iterator

from readout.plan.base import Mistake
from readout.plan.mistakes import data, inference, rehearsal, targeting
from readout.plan.schema import Plan


def mistakes(plan: Plan) -> Iterator[Mistake]:
    yield from data.mistakes(plan)
    yield from inference.mistakes(plan)
    if plan.targeting:
        yield from targeting.mistakes(plan, plan.targeting)
    if plan.rehearsal:
        yield from rehearsal.mistakes(plan, plan.rehearsal)
