"""The trial run: a study's own tests on simulated data, so that one that cannot run is found while it is blind."""

import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from readout import progress
from readout.plan.locked_files import own_test_files
from readout.workflow.runner import Runner


def tried(runner: Runner) -> list[str]:
    """The lines to print. It raises nothing, since the lock is made by now and stands whatever happens here."""
    if not own_test_files(runner.folder):
        return []
    writes_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, progress.task("Trying the study's own tests"):
            return _run(runner.folder.absolute(), Path(scratch))
    except BaseException as error:  # pytest's own outcomes are no Exception
        return [f"The study's own tests were not tried: pytest ended with {type(error).__name__}."]
    finally:
        sys.dont_write_bytecode = writes_no_bytecode


def _run(folder: Path, scratch: Path) -> list[str]:
    import pytest

    report = scratch / "report.txt"
    arguments = ["-p", "readout.plugin.trial", f"--readout-trial={report}"]
    arguments += ["--continue-on-collection-errors", "--assert=plain", "--tb=no"]
    # All that pytest writes goes with the scratch folder.
    arguments += [f"--basetemp={scratch / 'tmp'}", "-o", f"cache_dir={scratch / 'cache'}", f"--log-file={os.devnull}"]
    with Path(os.devnull).open("w", encoding="utf-8") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        pytest.main([*arguments, *map(str, own_test_files(folder))])
    if not report.is_file():
        return ["The study's own tests were not tried: pytest did not start. Run `pytest` to see why."]
    return report.read_text(encoding="utf-8").splitlines()
