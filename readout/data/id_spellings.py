"""Tells events whose ids were damaged in an export from the events of other people.

Other people's ids are like the units' own. So by chance they nearly match a unit about as often as one unit nearly
matches another, and ids that do so far more often have been respelled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from typing import Any

import narwhals as nw
from scipy import special

from readout.data.engines import Engine, Frame
from readout.errors import DataError, ReadoutError

ID, IS_UNIT, IS_EVENT = nw.col("id"), nw.col("unit") == 1, nw.col("event") == 1
LONG, ROUNDED = r"^[0-9]{16,}$", r"^[0-9]{15}0+$"
SCIENTIFIC = r"^[0-9]([.,][0-9]+[eE][+]?|[eE][+])[0-9]+$"
BY_CHANCE = 1e-3
# Fewer than there are, since real ids do not use their letters and digits evenly.
SYMBOLS = 30
ALIKE = "Export both tables with ids spelled alike."
AS_TEXT = "A spreadsheet or a float keeps 15 digits of a number. Export both tables again, with the ids as text."


@dataclass(frozen=True)
class Damage:
    words: str
    remedy: str
    loose: nw.Expr
    """What an id has in common with its damaged form."""
    chance: float
    """That an id nearly matches a unit's, as far as the units themselves are too few to show."""
    pattern: str = ""
    """Of a damaged id."""


def pooled_ids(engine: Engine, units: Frame, events: Frame) -> Frame:
    """The distinct rows of two frames that have a column `id`, each marked 1 or 0 as a `unit` and as an `event`."""
    sides = [
        frame.drop_nulls().with_columns(unit=nw.lit(is_unit), event=nw.lit(1 - is_unit))
        for frame, is_unit in ((units, 1), (events, 0))
    ]
    return engine.stored(nw.concat(sides).group_by(units.columns).agg(nw.col("unit", "event").max()))


def refuse_other_spellings(engine: Engine, ids: Frame, where: str) -> None:
    """`ids` is from `pooled_ids`."""
    facts = _facts(engine, ids)
    if facts["scientific"] and facts["digits"]:
        raise DataError.at(
            f"{where} and [data]",
            expected="ids with all their digits",
            found=f'some in scientific notation, such as "{facts["scientific"]}"',
            remedy=AS_TEXT,
        )
    for damage in _possible(facts):
        if error := _evidence(engine, ids, facts, damage, where):
            raise error


def _facts(engine: Engine, ids: Frame) -> dict[str, Any]:
    counted = {
        "units": IS_UNIT,
        "events": IS_EVENT,
        "strays": ~IS_UNIT,
        "digits": ID.str.contains("^[0-9]+$"),
        "zeros": ID.str.contains(r"^0.|[.]0+$"),
        "upper": ID.str.to_lowercase() != ID,
        "mixed": IS_UNIT & (ID.str.to_lowercase() != ID) & (ID.str.to_uppercase() != ID),
    }
    least = {
        "scientific": nw.when(IS_UNIT != IS_EVENT, ID.str.contains(SCIENTIFIC)).then(ID),
        "shortest": nw.when(IS_UNIT).then(ID.str.len_chars()),
        "long": nw.when(IS_UNIT, ID.str.contains(LONG)).then(ID.str.len_chars()),
    }
    frame = ids.select(**{name: nw.when(test).then(1) for name, test in counted.items()}, **least)
    return engine.row(frame, {it: nw.col(it).count() for it in counted} | {it: nw.col(it).min() for it in least})


def _possible(facts: dict[str, Any]) -> Iterator[Damage]:
    if facts["strays"] and facts["zeros"]:
        yield Damage("zeros", ALIKE, ID.str.replace_all(r"^0+|[.]0+$", ""), 0)
    if facts["strays"] and facts["upper"]:
        # Short ids that use both cases can differ in nothing else.
        chance = facts["units"] / SYMBOLS ** min(facts["shortest"], 30) if facts["mixed"] else 0
        for pattern in ("", "^[^a-z]*$", "^[^A-Z]*$") if facts["mixed"] else [""]:
            yield Damage("case", ALIKE, ID.str.to_lowercase(), chance, pattern)
    if facts["long"]:
        leading = nw.concat_str(ID.str.slice(0, 13), ID.str.len_chars().cast(nw.String), separator=" ")
        loose = nw.when(ID.str.contains(LONG)).then(leading)
        yield Damage("rounding to 15 digits", AS_TEXT, loose, 0.1 ** (facts["long"] - 15), ROUNDED)
        yield Damage("the digits after the 15th", AS_TEXT, loose, 3 / facts["units"])


def _evidence(engine: Engine, ids: Frame, facts: dict[str, Any], damage: Damage, where: str) -> ReadoutError | None:
    """A one-sided binomial test of the events' near matches, at the rate that the units' own allow."""
    marked = ids.with_columns(loose=damage.loose).drop_nulls("loose")
    marked = marked.with_columns(others=nw.col("unit").sum().over("loose") - nw.col("unit"))
    near = marked.filter(nw.col("others") > 0, ID.str.contains(damage.pattern))
    found = engine.row(near, {side: nw.col(side).sum() for side in ("unit", "event")})
    units, events = int(found["unit"] or 0), int(found["event"] or 0)
    rate = min(max((units + 3 * sqrt(2 * units)) / facts["units"], damage.chance), 1)
    if not events or special.bdtrc(events - 1, facts["events"], rate) > BY_CHANCE:
        return None
    theirs = ids.filter(IS_UNIT).select(meant="id", loose=damage.loose)
    pairs = near.filter(IS_EVENT).join(theirs, on="loose").filter(nw.col("meant") != ID)
    pair = engine.collect(pairs.sort("unit", "id", "meant").head(1)).to_pylist()[0]
    found_words = f"{events:,} that differ{'s' * (events == 1)} from a unit's only in {damage.words}"
    example = f'such as "{pair["id"]}" for "{pair["meant"]}"'
    remedy = f"Chance does not explain that. {damage.remedy}"
    return DataError.at(where, expected="ids spelled as in [data]", found=f"{found_words}, {example}", remedy=remedy)
