"""Compiling the operators for this processor, once, into the user's cache."""

import ctypes
import hashlib
import os
import shlex
import subprocess
from pathlib import Path

import filelock
import psutil

from ..files import atomic, cache_folder

_SOURCE = Path(__file__).with_name("operators.cc")
_FLAGS = ("-std=c++17", "-O3", "-march=native", "-ffp-contract=fast", "-fPIC", "-pthread")


def load_library() -> Path:
    """Raises OSError or CalledProcessError if it cannot be built here."""
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), *_FLAGS]
    # The compiler's macros name its version and the processor's features: hosts may share a home folder.
    macros = _run(*compiler, "-dM", "-E", "-x", "c++", os.devnull)
    sources = b"".join(path.read_bytes() for path in [_SOURCE, *sorted(_SOURCE.parent.glob("*.h"))])
    path = cache_folder().resolve() / "native" / f"{hashlib.sha256(macros + sources).hexdigest()[:16]}.so"
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{path}.lock"):
        if not path.exists():
            with atomic(path) as draft:
                _run(*compiler, "-shared", str(_SOURCE), "-o", str(draft))
    ctypes.CDLL(str(path)).UseThreads(count_cores())
    return path


def count_cores() -> int:
    """Those that this process is to use. The launcher shares a host's among its ranks by OMP_NUM_THREADS."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1


def _run(*command: str) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout
