"""Lets this directory work under any name: its scripts as `python train.py`, and itself as a package."""

import runpy
import sys
from pathlib import Path

_HERE = Path(__file__).resolve().parent


def find_shared_code() -> None:
    """Prefer the zoo's common/ and toolkit/ beside this directory to the installed ones."""
    if (_HERE.parent / "common/_mszoo.py").is_file():
        runpy.run_path(str(_HERE.parent / "common/_mszoo.py"))


def find_package() -> str:
    """Make this directory the package of a script that was started as a file, and return the package's name."""
    try:
        find_shared_code()
        from mszoo.toolkit.options import start_script
    except ImportError as error:
        sys.exit(f"error: {error}. {_HERE} needs `pip install` of mszoo, or its common/ and toolkit/ beside it")
    return start_script(_HERE, Path(sys.argv[0]).stem)
