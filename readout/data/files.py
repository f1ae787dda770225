"""Finding a plan's data files, hashing them and fetching them. Nothing here loads a scientific library."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from readout.errors import DataError, DataMissingError
from readout.paths import relative
from readout.plan.schema import Plan
from readout.plan.source import Source

HOLDOUT_TABLE = "targeting.holdout"


def sources(plan: Plan) -> Iterator[tuple[str, Source]]:
    """Each table, under the name of the plan's section that describes it."""
    yield "data", plan.data
    if plan.targeting and (path := plan.targeting.holdout.path):
        yield HOLDOUT_TABLE, plan.data.model_copy(update={"path": path, "function": None, "sha256": None, "url": None})
    yield from ((f"events.{name}", events) for name, events in plan.events.items())


def locate(source: Source, folder: Path, data_folders: Sequence[Path]) -> Path | None:
    """The source's file: where the plan says, or else by its name in one of the data folders."""
    if source.path is None:
        return None
    places = [folder / source.path, *(other / Path(source.path).name for other in data_folders)]
    if found := next((place for place in places if place.is_file()), None):
        return found
    raise DataMissingError.at(
        source.path,
        expected="a data file",
        found="none in " + " or ".join(dict.fromkeys(f"{relative(place.parent)}/" for place in places)),
        remedy="Run `readout fetch`." if source.url else "Put the file there, or fix `path` in plan.toml.",
    )


def absence(plan: Plan, folder: Path, data_folders: Sequence[Path]) -> DataMissingError | None:
    """Why the plan's data is not at hand, as far as that can be known without reading any."""
    if plan.data.engine == "sql" and not os.environ.get(plan.data.connection):
        return DataMissingError(f"${plan.data.connection}, the database's address, is unset.")
    try:
        for _, source in sources(plan):
            locate(source, folder, data_folders)
    except DataMissingError as error:
        return error
    return None


def file_sha256(file: Path) -> str:
    """The SHA-256 of the file's bytes, in hexadecimal."""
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
