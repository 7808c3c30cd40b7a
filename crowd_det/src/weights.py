"""Loading weights: ours, the authors' dump-N.pth of any of their three R-CNNs, and backbones."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.common.errors import UserError
from mszoo.toolkit.nn import Arrays
from mszoo.toolkit.options import part_of
from mszoo.toolkit.sources import default_weights, model_folder
from mszoo.toolkit.weights import (
    Checkpoint,
    Weights,
    find_backbone,
    for_inference,
    load_backbone,
    own_weights,
    read_any,
    read_whole,
    rename_all,
    settings_of,
    standard_names,
    start_from,
    trained_with,
)

from .architecture import Architecture, Head, Settings
from .network import CrowdDet

MODEL = model_folder(__file__)
_AUTHORS = (
    (r"^resnet50\.", "backbone."),
    *((rf"^FPN\.lateral_convs\.{3 - level}\.", f"pyramid.reduce.{level}.") for level in range(4)),
    *((rf"^FPN\.output_convs\.{3 - level}\.", f"pyramid.smooth.{level}.") for level in range(4)),
    (r"^RPN\.rpn_conv\.", "rpn.conv."),
    (r"^RPN\.rpn_cls_score\.", "rpn.classify."),
    (r"^RPN\.rpn_bbox_offsets\.", "rpn.regress."),
    (r"^RCNN\.fc", "head.fc"),
)
_PREDICTOR = re.compile(r"RCNN\.(emd_|ref_|)pred_(cls|delta)(?:_([01]))?\.(weight|bias)")
_NOT_SHAPES = ("test_proposals", "freeze_stages", "freeze_bn")  # a new run chooses these for itself
_CARRIED_OVER = (*_NOT_SHAPES, "test_size", "min_score", "box", "crop_size", "proposals", "rois")


def shipped_weights() -> Path:
    return default_weights(MODEL, "people")


def load_network(path: Path) -> tuple[CrowdDet, Settings]:
    """Return the network that `path` holds, ready for inference, and what the file records."""
    weights = read_whole(path, import_weights, "does not hold a whole CrowdDet: it has no RPN and R-CNN head")
    return for_inference(lambda: CrowdDet(weights.architecture), weights, path), weights.architecture


def load_pre_trained(network: CrowdDet, source: str) -> None:
    checkpoint, weights = read_any(source, import_weights)
    if weights:
        start_from(network, weights.arrays, source)
    else:
        load_backbone(network.backbone, checkpoint, source)


def options_of_weights(source: str) -> dict[str, Any]:
    """Return the training options that build the network of a --pre_trained file."""
    checkpoint, weights = read_any(source, import_weights)
    if not weights:
        return find_backbone(checkpoint, source)[1]
    options = dataclasses.asdict(part_of(weights.architecture, Architecture))
    return {name: value for name, value in options.items() if name not in _NOT_SHAPES}


def fine_tuning_options(source: str) -> dict[str, Any] | None:
    """Return the options that the finetune preset takes from a whole network's file, or None for a backbone."""
    return trained_with(read_any(source, import_weights)[1], *_CARRIED_OVER)


def import_weights(checkpoint: Checkpoint, source: object) -> Weights[Settings] | None:
    """Bring a whole network to our names. Returns None for anything else, which may still have a backbone."""
    if "test_proposals" in checkpoint.header.get("network", {}):
        return own_weights(checkpoint, Settings, source)
    if "RCNN.fc1.weight" not in checkpoint.arrays:
        return None
    once = {name: array for name, array in checkpoint.arrays.items() if not name.startswith("FPN.bottom_up.")}
    arrays = _join_predictors(rename_all(standard_names(once), _AUTHORS), source)
    backbone = settings_of(arrays, source, "backbone.")
    arrays["backbone.conv1.weight"] = arrays["backbone.conv1.weight"][:, ::-1]  # their pictures are BGR
    head: Head = "emd" if "RCNN.emd_pred_cls_0.weight" in once else "baseline"
    width, inputs = arrays["head.fc1.weight"].shape
    head = "refine" if "head.fc3.weight" in arrays else head
    return Weights(arrays, Settings(**backbone, head=head, head_width=width, neck_width=inputs // 49))


def _join_predictors(arrays: Arrays, source: object) -> Arrays:
    """Stack the first stage's predictors, and drop the background's deltas, which nothing ever reads."""
    joined: Arrays = {}
    for name, array in sorted(arrays.items()):
        if found := _PREDICTOR.fullmatch(name):
            stage, kind, number, tensor = found.groups()
            if len(array) != (2 if kind == "cls" else 8):
                raise UserError(f"{source} has {len(array)} rows in {name}; only a network of one class can be loaded")
            layer = "classify" if kind == "cls" else "regress"
            name = f"head.{f'refined.{number}' if stage == 'ref_' else 'first'}.{layer}.{tensor}"
            array = array if kind == "cls" else array[4:]
        joined[name] = np.concatenate([joined[name], array]) if name in joined else array
    return joined
