"""Compiling the operators for this processor, once, into the user's cache.

A library is named `<recipe>-<compiler>-<content>.so`, by three digests. The recipe needs no compiler to work out, so a
node without one can find its library. The content's digest shows damage before the loader can crash on it.
"""

import atexit
import contextlib
import ctypes
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from ..files import atomic, cache_folder, locked

__all__ = ["count_cores", "count_host_cores", "load_library"]

_SOURCE = Path(__file__).with_name("operators.cc")
_FLAGS = ("-std=c++17", "-O3", "-march=native", "-ffp-contract=fast", "-fno-math-errno", "-fPIC", "-pthread")
_CPUINFO = Path("/proc/cpuinfo")
_FEATURES = {"flags", "Features"}  # as x86 and Arm call them
_MODEL = {"vendor_id", "cpu family", "model", "CPU implementer", "CPU part"}
_PATIENCE = 120.0  # seconds to wait for another process's build, which takes about ten


def load_library() -> Path:
    """Return the library's path. Raises OSError or CalledProcessError if it is not cached and cannot be built here."""
    path = _find_or_build(cache_folder().resolve() / "native")
    ctypes.CDLL(str(path)).UseThreads(count_cores())
    return path


def count_cores() -> int:
    """Count the cores that this process is to use. The launcher shares them among CPU ranks by OMP_NUM_THREADS."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return count_host_cores()


def count_host_cores() -> int:
    return len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1


def _find_or_build(cache: Path) -> Path:
    compiler = [*(shlex.split(os.environ.get("CXX", "")) or ["c++"]), *_FLAGS]
    processor = _describe_processor()  # hosts may share a home folder
    options = [word for word in compiler if word.startswith("-")]
    sources = [path.read_bytes() for path in [_SOURCE, *sorted(_SOURCE.parent.glob("*.h"))]]
    recipe = _digest(repr((processor, options, sources)).encode())
    try:
        # The compiler's macros name its version, and the features that it found in the processor.
        name = f"{recipe}-{_digest(_run(*compiler, '-dM', '-E', '-x', 'c++', os.devnull))}"
    except (OSError, subprocess.CalledProcessError):
        if processor and (found := _find(cache, f"{recipe}-*")):
            return found
        raise
    if found := _find(cache, name):
        return found
    with _turn_to_build(cache):
        return _find(cache, name) or _build(compiler, cache, name)


def _describe_processor() -> list[str]:
    """Return the first core's model and features, or nothing if the system does not list the features."""
    fields = {}
    with contextlib.suppress(OSError), _CPUINFO.open() as lines:
        for line in lines:
            if not line.strip():
                break
            fields[line.partition(":")[0].strip()] = line
    return [line for key, line in fields.items() if key in _FEATURES | _MODEL] if fields.keys() & _FEATURES else []


def _find(folder: Path, name: str) -> Path | None:
    """Return a library of this name, or pattern, that is whole and that loads."""
    with contextlib.suppress(OSError):
        for path in sorted(folder.glob(f"{name}-*.so")):
            with contextlib.suppress(OSError):
                if path.stem.endswith(_digest(path.read_bytes())):
                    ctypes.CDLL(str(path))
                    return path
    return None


@contextlib.contextmanager
def _turn_to_build(cache: Path) -> Iterator[None]:
    """Let ranks that start together wait for one build. This only saves work: the build is safe without it.

    The lock is the kernel's, on the folder itself, so it leaves no file and ends with its process.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # a read-only cache, or a builder that has stalled
            cache.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=cache).close()  # where nobody can leave a library, waiting gains nothing
            stack.enter_context(locked(cache, _PATIENCE))
        yield


def _build(compiler: list[str], cache: Path, name: str) -> Path:
    """Compile into the temporary folder, and use the library from there if the cache cannot take it or run it."""
    private = _temporary_folder()
    if not (built := _find(private, name)):
        draft = private / "operators.so"
        _run(*compiler, "-shared", str(_SOURCE), "-o", str(draft))
        built = draft.replace(private / f"{name}-{_digest(draft.read_bytes())}.so")
    if not _find(cache, name):  # another host may have been faster, and be running its copy
        with contextlib.suppress(OSError), atomic(cache / built.name) as draft:
            shutil.copyfile(built, draft)
    return _find(cache, name) or built


@functools.cache
def _temporary_folder() -> Path:
    """It lasts until the process ends, as MindSpore opens the library again at each operator's first use."""
    folder = Path(tempfile.mkdtemp(prefix="mszoo-native-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _run(*command: str) -> bytes:
    if not shutil.which(command[0]):
        raise FileNotFoundError(f"found no C++17 compiler called {command[0]}; install one, or name it in $CXX")
    return subprocess.run(command, check=True, capture_output=True).stdout
