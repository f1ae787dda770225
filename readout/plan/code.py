"""Code that a plan names as `module:attribute`. It is the only code that a plan can run."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

from readout.errors import PlanError


def local_file(reference: str, folder: Path) -> Path | None:
    """The module's file, if it lies beside the plan and so belongs in the lock."""
    stem = folder.joinpath(*reference.partition(":")[0].split("."))
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)


def resolve(reference: str, folder: Path) -> Any:
    module_name, _, attribute = reference.partition(":")
    file = local_file(reference, folder)
    try:
        if file and (spec := importlib.util.spec_from_file_location(module_name, file)):
            # Run afresh from source, and left out of sys.modules: two studies may each have a module of this name.
            module = importlib.util.module_from_spec(spec)
            earlier, loaded = sys.modules.get(module_name), set(sys.modules)
            sys.modules[module_name] = module
            sys.path.insert(0, str(folder))
            try:
                exec(compile(file.read_bytes(), file, "exec"), vars(module))
            finally:
                sys.path.remove(str(folder))
                for name in {module_name, *(name for name in set(sys.modules) - loaded if local_file(name, folder))}:
                    sys.modules.pop(name)
                sys.modules.update({module_name: earlier} if earlier else {})
        else:
            module = importlib.import_module(module_name)
        return getattr(module, attribute)
    except Exception as error:
        raise PlanError.at(
            f'"{reference}"',
            expected="a module beside the plan or an installed one, with that name in it",
            found=f"{type(error).__name__}: {error}",
            remedy="Fix the name in plan.toml, or the module.",
        ) from error
