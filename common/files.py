"""Writing files safely: a crash never leaves a partial file, and a user's own file is never overwritten."""

import contextlib
import errno
import hashlib
import itertools
import json
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from .errors import UserError
from .log import log

PARTIAL = ".partial-"
"""The name prefix of the temporary folders that `atomic` writes into."""
MAX_WEIGHT_BYTES = 8 * 2**30
"""The size limit for a file of weights."""
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)
_script = ""  # the one that is running, such as my_model/predict.py


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` only if the block ends without an error."""
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        if draft.is_file():  # MindSpore leaves its files read-only and to their owner; a new file shows what is usual
            (usual := Path(scratch, PARTIAL)).touch()
            shutil.copymode(usual, draft)
        _sync(draft)
        draft.replace(path)
    _sync(path.parent)


@contextlib.contextmanager
def locked(path: Path, patience: float) -> Iterator[bool]:
    """Hold a file lock in this block. The operating system releases it when the process ends, even after a crash.

    Yields False if the file system does not support locks. Raises TimeoutError after `patience` seconds of waiting.
    """
    from filelock import FileLock  # here, as a server for ONNX files need not have it

    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, patience, fallback_to_soft=False))  # a soft lock outlives kill -9
            is_held = True
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            is_held = False
        yield is_held


def make_once(path: Path, write: Callable[[Path], object], patience: float = math.inf) -> None:
    """Create a cached file or folder by calling `write`, unless it exists. Other ranks and threads wait for it."""
    if path.exists():  # so that a read-only cache serves too
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.with_name(f".{path.name}.lock"), patience):
        if not path.exists():
            with atomic(path) as draft:
                write(draft)


@contextlib.contextmanager
def results_of(script: str) -> Iterator[None]:
    """Record `script` as the writer of the results in this block. A script overwrites only its own results."""
    global _script
    outer, _script = _script, script
    try:
        yield
    finally:
        _script = outer


@contextlib.contextmanager
def result_file(path: Path) -> Iterator[Path]:
    """Write a result as `atomic` does, and record its checksum in the cache.

    If `path` holds a different file that the same script did not write, `keep_aside` moves that file first.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as draft:
        yield draft
        digest = sha256_of(draft)
        if path.is_file() and sha256_of(path) != digest and not _is_replaceable(path):
            _keep_other_file(path)
        if not path.resolve().is_relative_to(cache_folder().resolve()):
            with contextlib.suppress(OSError):  # without a record, the next run is only more careful
                (record := _record_of(path)).parent.mkdir(parents=True, exist_ok=True)
                record.write_bytes(os.fsencode(f"{digest} {_script}"))


@contextlib.contextmanager
def export_file(path: Path) -> Iterator[Path]:
    """Write an exported model as `atomic` does. If `path` holds a different file, `keep_aside` moves it first.

    Even an earlier export is moved and not overwritten, because its checkpoint may no longer exist.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as draft:
        yield draft
        if path.is_file() and sha256_of(path) != sha256_of(draft):
            keep_aside(path, "; give each export its own --file_name")


def is_own_result(path: Path) -> bool:
    """Tell whether a file is still exactly what `result_file` wrote there."""
    return _writer_of(path) is not None


def remove_result(path: Path) -> None:
    """Delete an outdated result. If the same script did not write the file, `keep_aside` moves it instead."""
    if _is_replaceable(path):
        path.unlink()
    else:
        _keep_other_file(path)


def keep_aside(path: Path, advice: str = "") -> None:
    """Move a file into the hidden folder .replaced beside it, and log a warning. Data readers skip that folder."""
    places = (path.parent / ".replaced" / str(number) / path.name for number in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.parent.mkdir(parents=True, exist_ok=True)
    path.rename(place)
    log.warning("%s already existed, so it was moved to %s%s", path, place, advice)


def write_json(path: Path, content: object) -> None:
    """Write `content` as JSON, through `result_file`."""
    with result_file(path) as draft:
        draft.write_text(json.dumps(content) + "\n")


def check_size(path: object, size: int, limit: int) -> None:
    """Raise UserError if `size` is over `limit`. Both are in bytes. For an archive, pass the unpacked size."""
    if size > limit:
        most = f"{limit >> 30} GB" if limit >= 2**30 else f"{limit >> 20} MB"
        raise UserError(f"{path} is over the limit of {most} for this kind of file; check that it is the right file")


def remove_partial_files(folder: Path) -> None:
    """Delete the temporary files that `atomic` left in `folder` when its process was killed."""
    for scratch in folder.glob(PARTIAL + "*"):
        shutil.rmtree(scratch)


def cache_folder() -> Path:
    """Return the folder for demo data and decoded images. It can be deleted whenever nothing is running."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MSZOO_CACHE") or user_cache / "mszoo")


def sha256_of(path: Path) -> str:
    """Return a file's SHA-256 as hexadecimal text."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(2**20):  # a video may not fit in memory
            digest.update(piece)
    return digest.hexdigest()


def _is_replaceable(path: Path) -> bool:
    return _writer_of(path) == _script


def _keep_other_file(path: Path) -> None:
    """Move a file aside. If it is another model's result, move its JSON too, which would not match the new result."""
    if (writer := _writer_of(path)) is None:
        keep_aside(path)
        return
    for result in dict.fromkeys([path, path.with_suffix(".json"), path.with_suffix(".jsonl")]):
        if _writer_of(result) == writer:
            keep_aside(result, "; it is the result of another model")


def _writer_of(path: Path) -> str | None:
    """Return the script that wrote a result. Return None if the file is no result, or if it has changed since."""
    try:
        digest, _, script = os.fsdecode(_record_of(path).read_bytes()).partition(" ")
        return script if digest == sha256_of(path) else None
    except OSError:
        return None


def _record_of(path: Path) -> Path:
    """Return where a result's checksum is stored. That is in the cache, so that an output folder holds only results."""
    return cache_folder() / "results" / hashlib.sha256(os.fsencode(path.parent.resolve() / path.name)).hexdigest()[:32]


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
