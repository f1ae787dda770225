"""Errors that say where, what was expected, what was found and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches


class ReadoutError(Exception):
    """A fault that the user can mend. The command line and the plugin print it without a traceback."""

    @classmethod
    def at(cls, where: str, *, expected: str, found: str, remedy: str) -> "ReadoutError":
        return cls(f"{where}: expected {expected}, found {found}.\n{remedy}")


class PlanError(ReadoutError):
    """The plan cannot be read, or asks for something that readout does not do."""


class DataError(ReadoutError):
    """The data cannot be read as the plan describes it."""


class DataMissingError(DataError):
    """The data file is not there."""


class RecordError(ReadoutError):
    """The record is not what its ledger says, or may not be changed in this way."""


class ChangedError(RecordError):
    """A recomputed result differs from the recorded one."""


class HaltError(ReadoutError):
    """A broken commitment stands between the caller and this result."""


class NotYetDueError(ReadoutError):
    """The study is still blind to this result."""


def closest(name: str, valid: Iterable[str]) -> str | None:
    by_folded = {option.casefold(): option for option in valid}
    return next((by_folded[close] for close in get_close_matches(name.casefold(), by_folded, n=1)), None)


def nearest(name: str, valid: Iterable[str]) -> str:
    """Advice for a name that is not among the valid ones."""
    options = list(dict.fromkeys(valid))
    if close := closest(name, options):
        return f'Did you mean "{close}"?'
    return f"Use one of {listed(options)}." if options else "The plan declares none."


def listed(names: Iterable[object], most: int = 12) -> str:
    quoted = [f'"{name}"' for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
