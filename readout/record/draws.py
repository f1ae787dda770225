"""What the ledger says of each draw of arms. It names no unit."""

from pydantic import Field, ValidationError

from readout.errors import RecordError
from readout.plan.inference import Design
from readout.record.formats import UPGRADE
from readout.record.ledger import LEDGER
from readout.record.store import Record
from readout.results.estimates import Result

DRAWN = "drawn"
"""The key of the gate, and of its commitment."""


class Recipe(Result):
    """All that fixes a draw's arms, besides its list and the draws before it."""

    draw: int
    attempt: int
    """From 1, and one more at each redraw, which sets all earlier draws aside."""
    seed: int
    title: str
    """It joins the seed, so that two studies with one seed do not give the same people the same arms."""
    unit: str
    design: Design


class Draw(Recipe):
    """The details of an "assignment" event."""

    units: int
    arms: dict[str, int]
    digest: str = Field(pattern="^[0-9a-f]{64}$")
    """Of its units, with their blocks, clusters and arms."""
    replaces: list[str] | None = None
    """Of a redraw, the digests that it set aside."""


def draws_of(record: Record) -> list[Draw]:
    """Oldest first, with those of superseded and merged ledgers."""
    entries = sorted(record.logged("assignment"), key=lambda it: (it.time, it.hash))
    try:
        return sorted((Draw.model_validate(it.details) for it in entries), key=lambda it: (it.attempt, it.draw))
    except ValidationError:
        expected, found = "draws that this release reads", "one that it cannot"
        raise RecordError.at(record.shown(LEDGER), expected=expected, found=found, remedy=UPGRADE) from None


def standing(draws: list[Draw]) -> list[Draw]:
    """Those that no redraw has set aside. Two branches that drew alike count once."""
    return list({it.digest: it for it in draws if it.attempt == draws[-1].attempt}.values())
