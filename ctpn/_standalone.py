"""Lets the scripts beside this file run as `python train.py`, whatever the directory is called."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path


def find_package() -> str:
    """Make this directory a package, and `mszoo.common` importable. Returns the package's name."""
    here = Path(__file__).resolve().parent
    if (here.parent / "common" / "loop.py").is_file():
        _register("mszoo", here.parent)
    elif importlib.util.find_spec("mszoo") is None:
        sys.exit(f"error: {here} needs the zoo's common/ beside it, or mszoo installed with pip")
    _register("_model", here)
    return "_model"


def _register(name: str, folder: Path) -> None:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[name] = importlib.util.module_from_spec(spec)
