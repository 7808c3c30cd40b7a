"""Loading a weights file into the network, for inference or as the initial weights of training."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mszoo.common.errors import listing
from mszoo.common.log import log
from mszoo.toolkit.nn import Arrays, named_parameters, to_arrays
from mszoo.toolkit.options import part_of
from mszoo.toolkit.weights import (
    find_backbone,
    for_inference,
    load_backbone,
    read_any,
    read_whole,
    start_from,
    trained_with,
)

from .architecture import Architecture, Settings
from .network import CrowdDet

_NOT_SHAPES = ("test_proposals", "freeze_stages", "freeze_bn")  # a new run chooses these for itself
# min_score is not kept, because a threshold that suits one class would be wrong for new classes.
_KEPT_IN_FINE_TUNING = (*_NOT_SHAPES, "test_size", "box", "proposals", "rois")


def load_network(path: Path, test_proposals: int | None = None) -> tuple[CrowdDet, Settings]:
    """Return the network that `path` holds, ready for inference, and what the file records."""
    weights = read_whole(path, Settings, "a whole CrowdDet, with its RPN and R-CNN head")
    settings = weights.architecture
    if test_proposals is not None:
        settings = dataclasses.replace(settings, test_proposals=test_proposals)
    return for_inference(lambda: CrowdDet(settings, len(settings.class_numbers)), weights.arrays, path), settings


def load_pre_trained(network: CrowdDet, classes: Sequence[str], source: str) -> None:
    checkpoint, weights = read_any(source, Settings)
    if weights:
        known = weights.architecture.class_numbers
        is_one_class = len(known) == len(classes) == 1  # then its name does not matter
        arrays = weights.arrays if is_one_class else _for_classes(weights.arrays, known, network, classes)
        start_from(network, arrays, source)
    else:
        load_backbone(network.backbone, checkpoint, source)


def _for_classes(arrays: Arrays, known: Mapping[str, int], network: CrowdDet, classes: Sequence[str]) -> Arrays:
    """Replace the layers that score the classes. Background and the `known` classes keep their weights."""
    rows = {name.casefold(): 1 + number for name, number in known.items()}
    kept = {0: 0} | {row: rows[name.casefold()] for row, name in enumerate(classes, 1) if name.casefold() in rows}
    if new := [name for name in classes if name.casefold() not in rows]:
        log.info("the last layer starts from random weights for the new classes %s", listing(new))
    params = named_parameters(network)
    layers = to_arrays({name: params[name] for name in params if name.startswith("head.") and ".classify." in name})
    fitted = dict(arrays)
    for name, fresh in layers.items():
        if name.endswith("bias"):
            fresh -= math.log(len(classes))  # or many classes together would outweigh background everywhere
        predictors = fresh.reshape(-1, 1 + len(classes), *fresh.shape[1:])
        if name in arrays and arrays[name].shape == (len(predictors) * (1 + len(known)), *fresh.shape[1:]):
            stored = arrays[name].reshape(len(predictors), -1, *fresh.shape[1:])
            predictors[:, list(kept)] = stored[:, list(kept.values())]
            fitted[name] = predictors.reshape(fresh.shape)
    return fitted


def options_of_weights(source: str) -> dict[str, Any]:
    """Return the training options that build the network of a --pre_trained file."""
    checkpoint, weights = read_any(source, Settings)
    if not weights:
        return find_backbone(checkpoint, source)[1]
    options = dataclasses.asdict(part_of(weights.architecture, Architecture))
    return {name: value for name, value in options.items() if name not in _NOT_SHAPES}


def fine_tuning_options(source: str) -> dict[str, Any] | None:
    """Return the options that fine-tuning inherits from a full checkpoint, or None if the file is only a backbone."""
    return trained_with(read_any(source, Settings)[1], *_KEPT_IN_FINE_TUNING)
