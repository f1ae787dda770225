"""Where a record came from. With the ledger, the only file that holds times, commits and versions."""

import platform
from functools import cache
from importlib import metadata

from readout.record.canonical import differences
from readout.record.formats import FORMAT
from readout.results.estimates import Result

MANIFEST = "manifest.json"
READOUT = "pytest-readout"
LIBRARIES = (READOUT, "numpy", "scipy", "scikit-learn", "statsmodels", "pandas", "duckdb", "narwhals")


class Environment(Result):
    """Everything outside the plan and the data that can move a result's last digits."""

    versions: dict[str, str]
    platform: dict[str, str] | None = None
    """None before any result is recorded, and in records of release 0.1.0."""

    @property
    def release(self) -> str:
        return self.versions[READOUT]

    def changes_to(self, other: "Environment") -> list[str]:
        """Such as "scipy 1.13.0 → 1.17.1". Empty only where the two are known to be the same."""
        moved = [*differences(self.versions, other.versions), *differences(self.platform or {}, other.platform or {})]
        known = [f"{name} {old} → {new}" for name, old, new in moved if old and new]
        return known if self.platform and other.platform else [*known, "the platform was not recorded"]


class Manifest(Result):
    format: int = FORMAT
    entries: int
    """How long the ledger is, so that a ledger cut short shows."""
    commit: str | None = None
    plan_sha256: str
    data_sha256: dict[str, str]
    seed: int
    versions: dict[str, str]
    platform: dict[str, str] | None = None
    """With `versions`, the environment of the latest recording."""
    earlier: dict[int, Environment] | None = None
    """Each environment before that one, by the last ledger entry that was made before it changed."""

    def environment(self, entry: int | None = None) -> Environment:
        """The one in which this ledger entry was recorded. By default the latest."""
        for last, environment in sorted((self.earlier or {}).items()):
            if entry is not None and entry <= last:
                return environment
        return Environment(versions=self.versions, platform=self.platform)


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in LIBRARIES}


@cache
def this_environment() -> Environment:
    import numpy as np
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which threadpoolctl sees only once it is loaded.
    from threadpoolctl import threadpool_info

    libraries = [it for it in threadpool_info() if it["user_api"] == "blas"]
    kernels = {f"{it['internal_api']} {it.get('architecture') or it['version']}" for it in libraries}
    found = {
        "system": " ".join([platform.system(), platform.machine(), *platform.libc_ver()]).strip(),
        "SIMD": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", [])) or "baseline",
        "BLAS": ", ".join(sorted(kernels)) or "the system's",
    }
    return Environment(versions=versions(), platform=found)
