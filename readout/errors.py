"""Errors that say where, what was expected, what was found and what to do."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

COUNT = r"none|[\d,]+ empty"
IN_THE_TERMINAL = "The run's terminal has what was found, and what to do."


class ReadoutError(Exception):
    """A fault that the user can mend. The command line and the plugin print it without a traceback."""

    fault: str | None = None
    """Where and what was expected, with what was found only if that is a count."""

    @classmethod
    def at(cls, where: str, *, expected: str, found: str, remedy: str) -> "ReadoutError":
        error = cls(f"{where}: expected {expected}, found {found}.\n{remedy}")
        error.fault = f"{where}: expected {expected}" + (f", found {found}." if re.fullmatch(COUNT, found) else ".")
        return error

    @property
    def public(self) -> str:
        """What a record and its renderings may say of it."""
        return str(self)


class _QuotingError(ReadoutError):
    """Its message may quote a cell, or another program's error with whatever secret that holds."""

    @property
    def public(self) -> str:
        return f"{self.fault or 'The data or the code that the plan names has a fault.'}\n{IN_THE_TERMINAL}"


class PlanError(_QuotingError):
    """The plan cannot be read, or asks for something that readout does not do."""


class DataError(_QuotingError):
    """The data cannot be read as the plan describes it."""


class DataMissingError(DataError):
    """The data file is not there."""

    @property
    def public(self) -> str:
        return str(self)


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
