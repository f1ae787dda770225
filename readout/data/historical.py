"""Historical data: the plan's `earlier` file, from which a rehearsal resamples its units."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from readout.data import files
from readout.data.assembly import table_of
from readout.data.engines.embedded import Embedded
from readout.data.new_units import LAYOUT, SPELLING
from readout.data.reading import column_names
from readout.errors import DataError, DataMissingError, ReadoutError
from readout.plan.schema import Plan
from readout.plan.source import ColumnType, Source


def read_historical(
    plan: Plan, path: str, folder: Path, data_folders: Sequence[Path], wanted: Mapping[str, ColumnType]
) -> pd.DataFrame:
    """Those of the wanted columns that the file has. The study's own data is refused, so a rehearsal stays blind."""
    source = Source(path=path, **plan.data.model_dump(include={*SPELLING, *LAYOUT}))
    file = files.locate(source, folder, data_folders) or folder / path
    for section, own in files.sources(plan):
        with suppress(DataMissingError):
            real = files.locate(own, folder, data_folders)
            if real and any(it.samefile(part) for it in files.parts_of(real) for part in files.parts_of(file)):
                raise _own_data(path, section)
        if own.sha256 and own.sha256 == files.file_sha256(file):
            raise _own_data(path, section)
    present = set(column_names(source, file, folder))
    found = {name: kind for name, kind in wanted.items() if name in present}
    rows = pd.DataFrame()
    if found:
        engine = Embedded()
        loaded = engine.load(source, file, [folder], found, section="data", unit=None)
        rows = table_of(engine, loaded, found, source, None).to_pandas()
    if len(rows) < 2:
        expected, remedy = "two or more rows, with columns named as the plan names them", "Check the file's header."
        raise DataError.at(path, expected=expected, found=f"{len(rows)}", remedy=remedy)
    return rows


def _own_data(path: str, section: str) -> ReadoutError:
    return DataError.at(
        f'`earlier` under [rehearsal], "{path}"',
        expected="data from before the study",
        found=f"the study's own [{section}] file",
        remedy="A rehearsal stays blind. Name another file, "
        "or remove `earlier` and state the columns under [rehearsal.columns].",
    )
