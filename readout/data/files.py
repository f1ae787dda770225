"""Finding a plan's data files, hashing them and fetching them. Nothing here loads a scientific library."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from readout.errors import DataError, DataMissingError
from readout.paths import relative
from readout.plan.locked_files import text_of
from readout.plan.schema import Plan
from readout.plan.source import Source

HOLDOUT_TABLE = "targeting.holdout"
QUERIED_FILE = re.compile(r"(?i)\b(?:from|join|read_\w+\s*\()\s*'([^']+\.(?:csv|tsv|parquet|json)(?:\.gz)?)'")


def sources(plan: Plan) -> Iterator[tuple[str, Source]]:
    """Each table, under the name of the plan's section that describes it."""
    yield "data", plan.data
    if plan.targeting and (path := plan.targeting.holdout.path):
        yield HOLDOUT_TABLE, plan.data.model_copy(update={"path": path, "function": None, "sha256": None, "url": None})
    yield from (
        (f"events.{name}", it.model_copy(update={"timezone": it.timezone or plan.data.timezone}))
        for name, it in plan.events.items()
    )


def base_of(place: Path) -> Path:
    """The folder itself, or the one that a file is in or a glob starts from."""
    return next(it for it in (place, *place.parents) if it.is_dir())


def parts_of(place: Path) -> list[Path]:
    """The file at a path, or the files in a folder or of a glob. Spark's markers and hidden files are not data."""
    if place.is_file():
        return [place]
    base = base_of(place)
    found = [base] if base == place else base.glob(place.relative_to(base).as_posix())
    files = {file for it in found for file in (it.rglob("*") if it.is_dir() else [it]) if file.is_file()}
    return sorted(it for it in files if not any(part.startswith(("_", ".")) for part in it.relative_to(base).parts))


def locate(source: Source, folder: Path, data_folders: Sequence[Path]) -> Path | None:
    """The source's file, folder or glob: where the plan says, or else by its name in one of the data folders."""
    if source.path is None:
        return None
    steps = Path(source.path).parts
    # A glob's name takes in the folder that it searches.
    start = next((max(at - 1, 0) for at, step in enumerate(steps) if "*" in step), -1)
    places = [folder / source.path, *(other.joinpath(*steps[start:]) for other in data_folders)]
    if found := next((place for place in places if parts_of(place)), None):
        return found
    raise DataMissingError.at(
        source.path,
        expected="a data file",
        found="none in " + " or ".join(dict.fromkeys(f"{relative(place.parent)}/" for place in places)),
        remedy="Run `readout fetch`." if source.url else "Put the file there, or fix `path` in plan.toml.",
    )


def require_queried(source: Source, folders: Sequence[Path]) -> None:
    """Raise unless the data files that a query names are in one of the folders, of which the plan's is the first."""
    query = folders[0] / (source.query or "")
    sql = re.sub(r"(?s)('[^']*')|--[^\n]*|/\*.*?\*/", r"\1", text_of(query)) if query.is_file() else ""
    for name in QUERIED_FILE.findall(sql):
        if not any(parts_of(folder / name) for folder in folders):
            remedy = f"Put it beside the plan, or fix its name in {source.query}."
            raise DataMissingError.at(name, expected="a data file", found="none", remedy=remedy)


def absence(plan: Plan, folder: Path, data_folders: Sequence[Path]) -> DataMissingError | None:
    """Why the plan's data is not at hand, as far as that can be known without reading any."""
    if plan.data.engine == "sql" and not os.environ.get(plan.data.connection):
        return DataMissingError(f"${plan.data.connection}, the database's address, is unset.")
    try:
        for _, source in sources(plan):
            locate(source, folder, data_folders)
            if plan.data.engine == "duckdb":
                require_queried(source, [folder, *data_folders])
    except DataMissingError as error:
        return error
    return None


def file_sha256(file: Path) -> str:
    """The SHA-256 of the file's bytes, in hexadecimal. For several files, that of their hashes, one to a line."""
    if not file.is_file():
        return hashlib.sha256("".join(f"{file_sha256(part)}\n" for part in parts_of(file)).encode()).hexdigest()
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def fetch(source: Source, target: Path) -> None:
    """Download a pinned file. Nothing is kept unless its hash is the plan's."""
    import pooch

    pooch.get_logger().setLevel("ERROR")
    try:
        pooch.retrieve(source.url, f"sha256:{source.sha256}", fname=target.name, path=target.parent)
    except OSError as error:
        remedy = f"Check the connection, or download the file yourself to {relative(target)}."
        raise DataError.at(str(source.url), expected="a download", found=_cause(error), remedy=remedy) from None
    except ValueError:
        remedy = "The file has changed at its source, so nothing was kept. Ask its publisher for the pinned one."
        raise DataError.at(
            str(source.url), expected=f"SHA-256 {source.sha256}", found="another", remedy=remedy
        ) from None


def _cause(error: OSError) -> str:
    response = getattr(error, "response", None)
    return f"HTTP {response.status_code}" if response is not None else type(error).__name__
