"""Detecting that scored images were also used for training, even after the dataset was moved or copied.

A checkpoint stores a sketch of its training files: the few whose names have the lowest checksums, each with a checksum
of part of its content. In any other dataset, the files with equally low name checksums are an unbiased sample, which is
looked up in the sketch.

A sample can miss a few images. So if the sketch does not have all training files, the checkpoint also lists the
checksums of all held-out files.
"""

import contextlib
import heapq
import os
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from mszoo.common.log import log

Sketch = list[list[int]]
File = Path | str
SKETCH_FILES = 512
_SAMPLED_BYTES = 4096


def sketch_files(files: Iterable[File]) -> Sketch:
    lowest = heapq.nsmallest(SKETCH_FILES, set(map(str, files)), key=lambda file: (_name_sum(file), file))
    return [[_name_sum(file), _content_sum(file)] for file in lowest]


def record_held_out(header: Mapping[str, object], files: Iterable[File]) -> dict[str, Sketch]:
    """Return the header entry that lists the held-out `files`, or no entry if the training sketch is complete."""
    if len(_sketch_in(header)) < SKETCH_FILES:
        return {}
    return {"held_out": [[_name_sum(file), _content_sum(file)] for file in sorted(set(map(str, files)))]}


def find_newly_held_out(header: Mapping[str, object], files: Iterable[File]) -> list[str]:
    """If some `files` are held-out files of the checkpoint with this `header`, return the other `files`."""
    names = list(map(str, files))
    held_out = set(_known_among(names, _sketch_in(header, "held_out")))
    return [name for name in names if name not in held_out] if held_out else []


def warn_of_overlap(header: Mapping[str, object], scored: Iterable[File]) -> None:
    """Warn if the checkpoint with this `header` was trained on any of the `scored` files."""
    known = _sketch_in(header)
    limit = max(known)[0] if len(known) >= SKETCH_FILES else 2**32
    sample = [file for file in dict.fromkeys(map(str, scored)) if _name_sum(file) <= limit]
    if trained := _known_among(sample, known):
        log.warning(
            "about %.0f%% of the scored images are also training images, such as %s, so the scores are too "
            "optimistic; score only images that were not trained on",
            *(100 * len(trained) / len(sample), trained[0]),
        )


def find_trained_on(header: Mapping[str, object], files: Iterable[File]) -> list[str]:
    """Return those `files` that are in the sketch of the checkpoint with this `header`."""
    return _known_among(map(str, files), _sketch_in(header))


def is_training_set(header: Mapping[str, object], files: Iterable[File]) -> bool:
    """Tell whether `files` include most of the training files of the checkpoint with this `header`."""
    known = _sketch_in(header)
    return 2 * len(_known_among(map(str, files), known)) > len(known)


def _sketch_in(header: Mapping[str, object], key: str = "trained_on") -> set[tuple[int, ...]]:
    sketch = header.get(key)
    return set(map(tuple, sketch)) if isinstance(sketch, list) else set()


def _known_among(files: Iterable[str], known: set[tuple[int, ...]]) -> list[str]:
    names = {name for name, _ in known}
    return [file for file in files if _name_sum(file) in names and (_name_sum(file), _content_sum(file)) in known]


def _name_sum(file: str) -> int:
    return zlib.crc32(os.fsencode(file.rpartition(os.sep)[2]))


def _content_sum(file: str) -> int:
    with contextlib.suppress(OSError), Path(file).open("rb") as stream:  # a missing file is named where it is read
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(size - _SAMPLED_BYTES, 0) // 2)
        return zlib.crc32(stream.read(_SAMPLED_BYTES), size % 2**32)
    return 0
