"""The version of the stored formats. Each ledger line states it, for itself and for the files that it lists."""

from readout.errors import RecordError

FORMAT = 1
UPGRADE = "Install the release of pytest-readout that manifest.json names, or a later one."


class NewerFormatError(RecordError):
    """A later release wrote this. It is not damage, so nothing offers to start the record again."""


def refuse_newer(fields: object, where: str) -> None:
    """Before anything else is read, since nothing else need mean what it means here."""
    found = fields.get("format") if isinstance(fields, dict) else None
    if isinstance(found, int) and found > FORMAT:
        raise NewerFormatError.at(where, expected=f"format {FORMAT}", found=f"format {found}", remedy=UPGRADE)
