"""From a file of weights to the network, for inference or to start training from."""

import dataclasses
from pathlib import Path
from typing import Any

from mszoo.toolkit.options import part_of
from mszoo.toolkit.sources import default_weights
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
_KEPT_IN_FINE_TUNING = (*_NOT_SHAPES, "test_size", "min_score", "box", "crop_size", "proposals", "rois")


def shipped_weights() -> Path:
    return default_weights(__file__, "people")


def load_network(path: Path) -> tuple[CrowdDet, Settings]:
    """Return the network that `path` holds, ready for inference, and what the file records."""
    weights = read_whole(path, Settings, "a whole CrowdDet, with its RPN and R-CNN head")
    return for_inference(lambda: CrowdDet(weights.architecture), weights.arrays, path), weights.architecture


def load_pre_trained(network: CrowdDet, source: str) -> None:
    checkpoint, weights = read_any(source, Settings)
    if weights:
        start_from(network, weights.arrays, source)
    else:
        load_backbone(network.backbone, checkpoint, source)


def options_of_weights(source: str) -> dict[str, Any]:
    """Return the training options that build the network of a --pre_trained file."""
    checkpoint, weights = read_any(source, Settings)
    if not weights:
        return find_backbone(checkpoint, source)[1]
    options = dataclasses.asdict(part_of(weights.architecture, Architecture))
    return {name: value for name, value in options.items() if name not in _NOT_SHAPES}


def fine_tuning_options(source: str) -> dict[str, Any] | None:
    """Return the options that the finetune preset takes from a whole network's file, or None for a backbone."""
    return trained_with(read_any(source, Settings)[1], *_KEPT_IN_FINE_TUNING)
