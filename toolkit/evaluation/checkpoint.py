"""What a checkpoint or an ONNX file records about the run that trained it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..data.overlap import warn_of_overlap
from ..predict.loading import is_exported, require_mindspore
from ..predict.networks import open_export

_SPLIT_OPTIONS = ("val_fraction", "split_version")


def header_of(path: Path) -> dict[str, Any] | None:
    """Return the header of a MindSpore checkpoint or an ONNX file, and None for any other kind of weights."""
    if is_exported(path):
        return open_export(path)[1]
    require_mindspore()
    from ..weights.readers import kind_of, read_weights  # an ONNX file needs no MindSpore

    return read_weights(path).header if kind_of(path) == "mindspore" else None


def split_record(path: Path) -> dict[str, Any]:
    """Return the part of a checkpoint's header that tells its training images from its held-out images.

    It has only numbers, so an export can carry it without naming the owner's files.
    """
    header = header_of(path) or {}
    if "trained_on" not in header:
        return {}
    options = {name: value for name, value in header.get("options", {}).items() if name in _SPLIT_OPTIONS}
    return {"trained_on": header["trained_on"], "options": options}


def warn_if_trained_on(path: Path, scored: Iterable[Path | str]) -> None:
    """Warn if the checkpoint was trained on any of the images that are about to be scored."""
    if header := header_of(path):
        warn_of_overlap(header, scored)
