"""Finds the columns by which a table of events joins the units."""

import re
from itertools import groupby, product

from readout.data.profile import ColumnProfile
from readout.data.reading.headers import normalized
from readout.drafting.names import AMOUNT, has_word, words
from readout.drafting.survey import Survey
from readout.errors import ReadoutError

ID_WORD = r"id|uuid|guid|key|ref|no|number"
PERSON = r"user|customer|cust|visitor|member|account|client|buyer|patient|participant|unit"
PERSON_ID = rf"(.* )?(({PERSON}) ?({ID_WORD})?|uid|email)"
ROW = r"(order|event|exposure|assignment|transaction|purchase|payment|invoice|session|row|product|item)(id)?|index"
MOST_CANDIDATES = 6
# Of the smaller column's distinct values.
LEAST_SHARED = 0.05


def matching_ids(units: Survey, events: Survey, arm: str, unit: str | None) -> tuple[str, str]:
    """The units' column and the events'. Names rank the pairs, since any two serial numbers share values."""
    ours = [units.columns[unit]] if unit else [it for it in _candidates(units) if it.name != arm]
    theirs = _candidates(events)
    if unit and (namesake := events.find(unit)):
        return unit, namesake
    pairs = sorted((pair for pair in product(ours, theirs) if _rank(pair)), key=_rank, reverse=True)
    for _, equals in groupby(pairs, key=_rank):
        shared, left, right = max(((a.shared_with(b), a, b) for a, b in equals), key=lambda it: it[0])
        if shared and shared >= LEAST_SHARED * min(left.distinct, right.distinct):
            return left.name, right.name
    # The ids may be spelled differently, which a run diagnoses.
    if alike := [(a.name, b.name) for a, b in pairs if _same_name(a, b) and _likeness(a.name) > 2]:
        return alike[0]
    remedy = "Give the units' ids one column name in both files, and name it with --unit COLUMN."
    raise ReadoutError.at(
        events.file.name, expected=f"ids that {units.file.name} also has", found="none", remedy=remedy
    )


def _candidates(survey: Survey) -> list[ColumnProfile]:
    def could_be_id(it: ColumnProfile) -> bool:
        return not (it.levels or it.continuous or it.dated or has_word(it.name, "|".join(AMOUNT)))

    found = [it for name, it in survey.columns.items() if _likeness(name) or could_be_id(it)]
    return sorted(found, key=lambda it: -_likeness(it.name))[:MOST_CANDIDATES]


def _likeness(name: str) -> int:
    """How much it is named like a unit's id."""
    if re.fullmatch(PERSON_ID, " ".join(words(name))):
        return 5
    if not has_word(name, ID_WORD):
        return 0
    if has_word(name, ROW):
        return 1
    return 2 if len(words(name)) == 1 else 3


def _same_name(ours: ColumnProfile, theirs: ColumnProfile) -> bool:
    return normalized(ours.name) == normalized(theirs.name)


def _rank(pair: tuple[ColumnProfile, ColumnProfile]) -> int:
    """0 for a pair that cannot be the units' ids."""
    ours, theirs = pair
    if not _same_name(*pair) and (has_word(ours.name, ROW) or has_word(theirs.name, ROW)):
        return 0
    # In a table of events, a bare "id" is more often the event's own.
    if words(theirs.name) == ["id"]:
        return 1
    return 2 + _likeness(ours.name) + _likeness(theirs.name) + _same_name(*pair) - bool(ours.empty)
