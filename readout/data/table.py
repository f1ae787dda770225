"""One table of a study, as read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import narwhals as nw
import pandas as pd

from readout.data.columns import Columns
from readout.data.engines import Engine, Frame
from readout.errors import DataError, closest
from readout.plan.columns import Condition
from readout.plan.spellings import cells_equal_to
from readout.results.gates import TableIdentity

MOST_VALUES_COMPARED = 2_000


@dataclass(frozen=True)
class Table:
    engine: Engine
    frame: Frame
    columns: Columns
    unit: str | None
    own_keys: bool = False
    """Whether each id is known to be a plain whole number, and so its own key."""

    @cached_property
    def short_numbers_as_ids(self) -> bool:
        return self.own_keys and (self.engine.row(self.frame, {"most": nw.col("_key").max()})["most"] or 0) < 10**15

    def to_pandas(self) -> pd.DataFrame:
        table = self.engine.in_order(self.frame.select(*self.columns.aliases.values(), "_row"), ["_row"])
        rows: pd.DataFrame = table.drop_columns("_row").to_pandas()
        return rows.set_axis(list(self.columns.aliases), axis="columns")

    def identity(self) -> TableIdentity:
        aliases = {name: "_key" if name == self.unit else alias for name, alias in self.columns.aliases.items()}
        rows, digests = self.engine.digests(self.frame, list(aliases.values()))
        return TableIdentity(rows=rows, columns=dict(zip(aliases, digests, strict=True)))


def refuse_near_misses(table: Table, conditions: Iterable[Condition]) -> None:
    """A condition on "Bot" where the data says only "bot" would hold for no row, and nothing would say so."""
    asked = [
        (condition, value)
        for condition in conditions
        if table.columns.types[condition.column] == "text"
        for value in condition.values
        if isinstance(value, str)
    ]
    facts = {}
    for at, (condition, value) in enumerate(asked):
        cells = table.columns[condition.column]
        facts[f"exact{at}"] = nw.when(cells.is_in(cells_equal_to(value))).then(cells)
        facts[f"near{at}"] = nw.when(cells.str.to_lowercase() == value.strip().lower()).then(cells)
    found = table.engine.row(table.frame.select(**facts), {it: nw.col(it).min() for it in facts}) if facts else {}
    for at, (condition, value) in enumerate(asked):
        if found[f"exact{at}"] is None and (near := found[f"near{at}"]):
            where, remedy = f'the condition "{condition}"', "Spell it in plan.toml as the data does."
            raise DataError.at(where, expected=f'cells that say "{value}"', found=f'only "{near}"', remedy=remedy)


def unmatched(table: Table, conditions: Iterable[Condition]) -> Iterator[tuple[str, str]]:
    """Each text value that no cell has, in words without the nearest cell and with it. It counts nothing."""
    for condition in (it for it in conditions if table.columns.types.get(it.column) == "text"):
        cells = table.frame.select(cell=table.columns[condition.column]).drop_nulls()
        for value in (it for it in condition.named_values if isinstance(it, str)):
            if table.engine.collect(cells.filter(nw.col("cell").is_in(cells_equal_to(value))).head(1)).num_rows:
                continue
            present = table.engine.collect(cells.unique().sort("cell").head(MOST_VALUES_COMPARED)).to_pylist()
            near, words = (
                closest(value, (it["cell"] for it in present)),
                f'no cell of "{condition.column}" is "{value}"',
            )
            yield words, f'{words}; the nearest is "{near}"' if near else words
