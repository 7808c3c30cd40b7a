"""What a checkpoint or an ONNX file records about the run that trained it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mszoo.common.errors import UserError

from ..data.overlap import find_newly_held_out, find_trained_on, warn_of_overlap
from ..options.evaluation import EvalOptions
from ..predict.loading import is_exported, require_mindspore
from ..predict.networks import open_export
from ..sources.header import Header

_SPLIT_OPTIONS = ("val_fraction", "split_version")


def header_of(path: Path) -> dict[str, Any] | None:
    """Return the header of a MindSpore checkpoint or an ONNX file, and None for any other kind of weights."""
    if is_exported(path):
        return open_export(path)[1]
    require_mindspore()
    from ..weights.readers import kind_of, read_weights  # an ONNX file needs no MindSpore

    return read_weights(path).header if kind_of(path) == "mindspore" else None


def data_record(header: Header) -> dict[str, Any]:
    """Return what a header says about its training data, for an export or a quantized copy.

    The result has no paths, so the new file does not name its owner's folders.
    """
    record = {key: header[key] for key in ("trained_on", "held_out", "own_data") if key in header}
    if header.get("options", {}).get("data_dir"):
        record["own_data"] = True
    return record


def split_record(path: Path) -> dict[str, Any]:
    """Return the part of a checkpoint's header that tells its training images from its held-out images."""
    header = header_of(path) or {}
    record = data_record(header)
    if "trained_on" in record:
        options = header.get("options", {})
        record["options"] = {name: value for name, value in options.items() if name in _SPLIT_OPTIONS}
    return record


def check_overlap(path: Path, scored: Iterable[Path | str], options: EvalOptions) -> None:
    """Warn if the weights in `path` were trained on any of the images that are about to be scored.

    eval.py finds a run's held-out images by splitting the dataset again. If images were added or removed since
    training, the new split may hold out a training image. This function then raises UserError.
    """
    header, files = header_of(path) or {}, list(scored)
    repeats_split = options.val_fraction and options.val_fraction == header.get("options", {}).get("val_fraction")
    if repeats_split and (trained := find_trained_on(header, files)):
        raise UserError(
            f"eval.py selected {trained[0]} as a held-out image, but {path} was trained on it. If the dataset has "
            "changed since training, give --data_dir with a folder of new images. If that file is in the test split, "
            "remove it there, or give --split test to score it anyway"
        )
    if repeats_split and (unknown := find_newly_held_out(header, files)):
        raise UserError(
            f"the dataset has changed since training: {unknown[0]} is now a held-out image, and {path} may have been "
            "trained on it; give --data_dir with the original dataset, or with a folder of new images"
        )
    warn_of_overlap(header, files)
