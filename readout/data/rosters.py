"""Rosters: tables of units with their blocks, clusters and arms. Drawn ones lie beside the plan, out of git."""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import narwhals as nw
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from readout.data import id_lists
from readout.data.columns import Columns
from readout.errors import RecordError
from readout.paths import relative
from readout.record.draws import Draw, Recipe
from readout.record.writing import replacing, write_atomically

FOLDER = "assigned"
ROSTER = pa.schema(dict.fromkeys(["id", "block", "cluster", "arm"], pa.string()))
MODULUS = 2**256


def labels(columns: Columns, **names: str | None) -> dict[str, nw.Expr]:
    """A roster's columns, from the plan's. One that the design lacks is empty text."""
    return {role: columns.label(name) if name else nw.lit("") for role, name in names.items()}


def digest(roster: pa.Table) -> int:
    """The sum of each row's SHA-256. Order plays no part, and the digests of several draws add up to their union's."""
    total = 0
    for batch in roster.select(ROSTER.names).cast(ROSTER).to_batches(2**16):
        rows = pc.binary_join_element_wise(*batch.columns, "\0", null_handling="replace").cast(pa.binary())
        total += sum(int.from_bytes(sha256(row).digest()) for row in rows.to_pylist())
    return total % MODULUS


def among(roster: pa.Table, other: pa.Table, column: str = "id") -> pa.ChunkedArray:
    return pc.is_in(roster[column], other[column])


def without(roster: pa.Table, other: pa.Table) -> pa.Table:
    return roster.filter(pc.invert(among(roster, other)))


def beside(roster: pa.Table, other: pa.Table, column: str = "id") -> pa.Table:
    """For each row of the roster, the first of `other` that has the same value in this column, or else nulls."""
    return other.take(pc.index_in(roster[column], other[column]))


def union(rosters: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([ROSTER.empty_table(), *rosters])


class Store:
    """Each draw has a list to hand over, and a hidden copy that is named by its digest."""

    def __init__(self, plan_folder: Path) -> None:
        self.folder = plan_folder / FOLDER

    @property
    def digests(self) -> set[str]:
        return {file.stem.removeprefix(".draw-") for file in self.folder.glob(".draw-*.parquet")}

    def read(self, draw: Draw) -> pa.Table | None:
        """None unless the copy is there, and is what the ledger says."""
        try:
            roster = parquet.ParquetFile(self.folder / f".draw-{draw.digest}.parquet").read().cast(ROSTER)
        except (OSError, ValueError, pa.ArrowException):
            return None
        return roster if digest(roster) == int(draw.digest, 16) else None

    def keep(self, draw: Draw, roster: pa.Table) -> None:
        self._hide()
        with replacing(self.folder / f".draw-{draw.digest}.parquet") as stream:
            parquet.write_table(roster, stream)

    def hand_over(self, number: int, recipe: Recipe, roster: pa.Table) -> Path:
        """In id order, with whole-number ids by value."""
        self._hide()
        design = recipe.design
        names = dict(zip((recipe.unit, design.block, design.cluster, design.arm), ROSTER.names, strict=True))
        roles = {name: role for name, role in names.items() if name}
        sized = roster.append_column("size", pc.utf8_length(roster["id"]))
        rows = sized.sort_by([("size", "ascending"), ("id", "ascending")]).select(list(roles.values()))
        # A block or an arm must come back as it was drawn, just as an id must.
        unsafe = any(map(id_lists.would_run, rows.columns))
        draft = self.folder / f".new-draw-{number}.{'jsonl' if unsafe else 'csv'}"
        id_lists.write(draft, pa.schema(dict.fromkeys(roles, pa.string())), [rows.columns], escape_labels=False)
        file = draft.with_stem(f"draw-{number}")
        if file.exists() and file.read_bytes() != draft.read_bytes():  # outcomes may have been typed into it
            draft.unlink()
            remedy = "The draw stands, and that file is left as it is. Move it away, and give the list again."
            raise RecordError.at(relative(file), expected="the list as drawn", found="another", remedy=remedy)
        return draft.replace(file)

    def _hide(self) -> None:
        """Just its own files, since the folder may be the user's too. The last line of a .gitignore wins."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        file, rules = self.folder / ".gitignore", b"draw-*\n.*draw-*\n"
        present = file.read_bytes() if file.exists() else b".gitignore"
        if not present.endswith(rules):
            write_atomically(file, present + b"\n" + rules)
