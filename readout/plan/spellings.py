"""Which cells a value in a plan stands for, and how a plan spells a name."""

import json
import re
import unicodedata
from datetime import datetime, timedelta

TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
DATE = r"\d{4}-\d\d-\d\d"
TIME = rf"{DATE}(?:[T ]\d\d:\d\d.*)?"


def toml_text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_text(name)


def time_span(text: str) -> tuple[datetime, datetime]:
    """The first and last microsecond of a date or a time, as it is written: with its offset, or without one."""
    try:
        start = datetime.fromisoformat(text if re.fullmatch(TIME, text) else "")
    except ValueError:
        raise ValueError(
            f'expected a time such as 2026-03-01 or 2026-03-01T09:00:00Z, found "{text}". A number takes no quotes.'
        ) from None
    return start, start + timedelta(days=1, microseconds=-1) if re.fullmatch(DATE, text) else start


def same_cells(label: str) -> list[str]:
    """The label, and what saving a file again may make of it: 1 and 1.0, TRUE and true, ü as one letter or two."""
    if whole := re.fullmatch(r"(0|-?[1-9]\d*)(?:\.0+)?", label):
        return list(dict.fromkeys([label, whole[1], f"{whole[1]}.0", f"{whole[1]}.00"]))
    if label in ("TRUE", "True", "FALSE", "False"):
        return [label, label.lower()]
    return list(dict.fromkeys([label, unicodedata.normalize("NFC", label), unicodedata.normalize("NFD", label)]))


def truth_of(label: str) -> int | None:
    return next((truth for truth in (0, 1) if str(truth) in same_cells(label)), TRUTHS.get(label.lower()))


def _words_for(truth: int | None) -> list[str]:
    return [case(word) for word, it in TRUTHS.items() if it == truth for case in (str.lower, str.title, str.upper)]


def cells_equal_to(value: float | bool | str) -> list[str]:
    """The cells of a text column that meet `is = value`."""
    if isinstance(value, str):
        return same_cells(value) + _words_for(TRUTHS.get(value.lower()))
    label = f"{value:.15g}"
    return same_cells(label) + _words_for(truth_of(label))


def spellings_of_arms(arms: list[str]) -> dict[str, list[str]]:
    """Other cells that mean each arm. Two arms that are a yes and a no may be spelled as any yes and any no."""
    two_sided = len(arms) == 2 and {truth_of(arm) for arm in arms} == {0, 1}
    found = {arm: cells_equal_to(bool(truth_of(arm))) if two_sided else same_cells(arm) for arm in arms}
    return {arm: [cell for cell in cells if cell not in arms] for arm, cells in found.items()}
