"""Lets this directory work under any name: its scripts as `python train.py`, and itself as a package."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path

_HERE = Path(__file__).resolve().parent


def find_common() -> None:
    """Make `mszoo.common` importable: the common/ beside this directory if there is one, or else the installed one."""
    if sys.version_info < (3, 10):  # noqa: UP036, an older one may well be first on the PATH
        raise ImportError(f"mszoo needs Python 3.10 or later, and {sys.executable} is {sys.version.split()[0]}")
    if "mszoo" in sys.modules:
        return
    if (_HERE.parent / "common" / "events.py").is_file():
        _register("mszoo", _HERE.parent)
    elif importlib.util.find_spec("mszoo") is None:
        raise ImportError(f"{_HERE} needs the zoo's common/ beside it, or mszoo installed with pip")


def find_package() -> str:
    """Make this directory the package of a script that was started as a file. Returns the package's name."""
    try:
        find_common()
    except ImportError as error:
        sys.exit(f"error: {error}")
    _register("_model", _HERE)
    from mszoo.toolkit.options import help_early  # --help need not wait for MindSpore

    help_early("_model", Path(sys.argv[0]).stem, sys.argv[1:])
    return "_model"


def _register(name: str, folder: Path) -> None:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[name] = importlib.util.module_from_spec(spec)


if __name__ == "__main__":  # the launcher asks whether this Python has all that training needs
    importlib.import_module(f"{find_package()}.train")
    if not importlib.import_module("numpy").__version__.startswith("1."):
        sys.exit("MindSpore needs NumPy 1")
