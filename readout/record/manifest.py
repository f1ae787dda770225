"""Where a record came from. With the ledger, the only file that holds times, commits and versions."""

import platform
from functools import cache
from importlib import metadata

from readout.record.formats import FORMAT
from readout.results.estimates import Result

MANIFEST = "manifest.json"
LIBRARIES = ("pytest-readout", "numpy", "scipy", "scikit-learn", "statsmodels", "pandas", "duckdb", "narwhals")


class Manifest(Result):
    format: int = FORMAT
    entries: int
    """How long the ledger is, so that a ledger cut short shows."""
    commit: str | None = None
    plan_sha256: str
    data_sha256: dict[str, str]
    seed: int
    versions: dict[str, str]


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in LIBRARIES}
