"""Keeping a compiled step for the next run, in MindSpore's own cache but under a key of ours.

MindSpore's key covers only the text of some files, and so would serve a stale graph after a change of option.
"""

import contextlib
import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .. import errors
from ..files import cache_folder

__all__ = ["allow_compile_cache", "compile_cache"]

KEPT_STEPS = 40
_SWITCH, _FOLDER = "MS_COMPILER_CACHE_ENABLE", "MS_COMPILER_CACHE_PATH"
_asked: str | None = None  # the user's own switch, or ""; None where the cache cannot be used


def allow_compile_cache() -> None:
    """Import MindSpore so that its cache can serve the first run of this process."""
    global _asked
    if "mindspore" in sys.modules:
        return
    _asked = os.environ.pop(_SWITCH, "")
    os.environ.setdefault("MS_SUBMODULE_LOG_v", "{PIPELINE:3}")  # or each hit and miss is a warning
    # It follows the imports of the script that argv names at this moment, and fails on relative ones.
    script, sys.argv[0] = sys.argv[0], errors.__file__
    try:
        importlib.import_module("mindspore")
    finally:
        sys.argv[0] = script


@contextlib.contextmanager
def compile_cache(*inputs: object, by_default: bool) -> Iterator[bool]:
    """Keep or reuse what is compiled in this block from `inputs`. Yields whether it has been compiled before."""
    global _asked
    wanted, _asked = _asked == "1" or (_asked == "" and by_default), None  # MindSpore takes one folder in a process
    root = cache_folder() / "steps"
    with contextlib.suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
    if not (wanted and os.access(root, os.W_OK)):
        yield False
        return
    from .fingerprint import fingerprint  # it imports MindSpore

    folder = root / fingerprint(*inputs)
    with tempfile.TemporaryDirectory() as scratch:  # a kill, or a run beside this one, must not leave half of a step
        own = Path(scratch, "step")
        with contextlib.suppress(OSError):
            shutil.copytree(folder, own)
            folder.touch()
        found = own.exists()
        os.environ.update({_SWITCH: "1", _FOLDER: str(own)})
        try:
            yield found
        finally:
            del os.environ[_SWITCH], os.environ[_FOLDER]
        if not found:
            with contextlib.suppress(OSError):
                _keep(own, folder)


def _keep(compiled: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
        shutil.copytree(compiled, Path(draft, "step")).rename(folder)
    for old in sorted(folder.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-KEPT_STEPS]:
        shutil.rmtree(old)
