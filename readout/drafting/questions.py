"""What the user says to `readout init`, in flags or when asked."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from readout.errors import ReadoutError

# A question and its default answer in, the answer out.
Ask = Callable[[str, str | None], str]


@dataclass(frozen=True, kw_only=True)
class Flags:
    files: list[Path]
    arm: str | None
    control: str | None
    allocation: str | None
    metrics: list[str]
    lower: list[str]
    higher: list[str]
    unit: str | None
    sheet: str | None
    assigned_at: str | None
    amount: str | None
    days: int | None
    timezone: str | None
    same_day: str | None

    def check(self) -> None:
        """Refuse a flag that would do nothing."""
        for name in ("assigned_at", "amount", "days", "timezone", "same_day"):
            if getattr(self, name) and len(self.files) < 2:
                remedy = "Name both files, as in `readout init exposures.csv orders.csv`, or leave the flag out."
                flag = "--" + name.replace("_", "-")
                raise ReadoutError.at(flag, expected="a table of events", found="none", remedy=remedy)


def answer(ask: Ask | None, question: str, flag: str, default: str | None = None) -> str:
    if said := ask(question, default).strip() if ask else default:
        return said
    raise ReadoutError(f"{question}\nThe data does not tell. Say so with {flag}.")


def one_of(ask: Ask, question: str, options: list[str], default: str) -> str:
    """Asks until the answer is one of the options."""
    while True:
        said = ask(f"{question} ({', '.join(options)})?", default).strip().lower()
        if said in options:
            return said
