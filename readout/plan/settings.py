"""Where a study's data and record are, for the command line and `Study`, which run without pytest."""

import configparser
import os
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from readout.errors import PlanError
from readout.plan.load import plan_text
from readout.plan.schema import Plan

DATA_FOLDERS = "readout_data_folders"
# In the order in which pytest looks for them, with the tables that may hold its settings.
TOML_FILES = {"pytest.toml": ["pytest"], ".pytest.toml": ["pytest"], "pyproject.toml": ["tool", "pytest"]}
INI_FILES = {"pytest.ini": "pytest", ".pytest.ini": "pytest", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}


def _settings(file: Path) -> dict[str, Any]:
    try:
        if file.name in INI_FILES:
            parser = configparser.ConfigParser(interpolation=None)
            parser.read(file, encoding="utf-8")
            return dict(parser[INI_FILES[file.name]]) if parser.has_section(INI_FILES[file.name]) else {}
        table = tomllib.loads(file.read_text(encoding="utf-8"))
    except (ValueError, configparser.Error) as error:
        raise PlanError.at(str(file), expected="pytest settings", found=f"this: {error}", remedy="Fix it.") from None
    for key in TOML_FILES[file.name]:
        table = table.get(key, {})
    return dict(table.get("ini_options", table))


def data_folders(start: Path) -> list[Path]:
    """From the nearest settings at or above a plan's folder."""
    for folder in (start, *start.parents):
        for file in (folder / name for name in (*TOML_FILES, *INI_FILES)):
            if file.is_file() and (listed := _settings(file).get(DATA_FOLDERS)):
                return [folder / path for path in (shlex.split(listed) if isinstance(listed, str) else listed)]
    return []


def record_folder(plan_file: Path) -> Path:
    """Found by the one line that names it, so that the record can be read when the rest of the plan cannot."""
    text = plan_text(plan_file)
    named = Plan.model_fields["record"].default
    for candidate in (text, *(line for line in text.splitlines() if line.lstrip().startswith("record"))):
        with suppress(ValueError, RecursionError):
            named = tomllib.loads(candidate).get("record", named)
            break
    return Path(os.path.normpath(plan_file.parent / str(named)))
