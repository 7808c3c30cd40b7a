"""Loading weights: ours, both of the authors' versions, the MindSpore model zoo's, and backbones."""

import dataclasses
from pathlib import Path
from typing import Any

from mszoo.common.errors import UserError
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

from .architecture import Architecture, Settings
from .decode import Decoding
from .network import PSENet

PAPER_DECODING = {
    "fit": "long",
    "test_size": 2240,
    "threshold": 1,
    "min_seed_area": 5,
    "min_area": 800,
    "min_score": 0.93,
}
ZOO_DECODING = PAPER_DECODING | {"fit": "square", "test_size": 1920, "min_area": 600}
MODEL = model_folder(__file__)
_LAYER = r"(?:_(bn)|_\.(conv|bn))?\."  # toplayer, toplayer_bn, toplayer_.conv or toplayer_.bn
_AUTHORS_PYRAMID = (
    (rf"^(?:fpn\.)?toplayer{_LAYER}", r"reduce.3.\1\2."),
    *((rf"^(?:fpn\.)?latlayer{3 - level}{_LAYER}", rf"reduce.{level}.\1\2.") for level in range(3)),
    *((rf"^(?:fpn\.)?smooth{3 - level}{_LAYER}", rf"smooth.{level}.\1\2.") for level in range(3)),
    (r"\.\.", ".conv."),
)
_PAPER = (
    *_AUTHORS_PYRAMID,
    (r"^(conv1|bn1|layer\d)\.", r"backbone.\1."),
    (r"^(conv|bn)2\.", r"fuse.\1."),
    (r"^conv3\.", "classify."),
)
_LATER = (*_AUTHORS_PYRAMID, (r"^det_head\.(conv|bn)1\.", r"fuse.\1."), (r"^det_head\.conv2\.", "classify."))
_ZOO = (
    (r"^feature_extractor\.", "backbone."),
    *((rf"^feature_fusion\.(reduce|smooth)_(conv|bn)_.{level + 2}\.", rf"\1.{level}.\2.") for level in range(4)),
    (r"^(conv|bn)1\.", r"fuse.\1."),
    (r"^conv2\.", "classify."),
)
# How the names of a family's pyramid start; its renaming; and what its files do not record.
_FAMILIES: tuple[tuple[str, tuple[tuple[str, str], ...], dict[str, Any]], ...] = (
    ("toplayer", _PAPER, PAPER_DECODING),
    ("fpn.", _LATER, {}),
    ("feature_fusion.", _ZOO, {**ZOO_DECODING, "align_corners": True}),
)


def shipped_weights() -> Path:
    return default_weights(MODEL, "scenes")


def load_network(path: Path) -> tuple[PSENet, Decoding]:
    """Return the network that `path` holds, ready for inference, and the way to decode it."""
    weights = read_whole(path, import_weights, "does not hold a whole PSENet: it has no feature pyramid")
    network = for_inference(lambda: PSENet(part_of(weights.architecture, Architecture)), weights, path)
    return network, part_of(weights.architecture, Decoding)


def load_pre_trained(network: PSENet, source: str) -> None:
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
    # A preset has thresholds of its own, so only what the file changes is taken.
    decoding = (
        dataclasses.asdict(part_of(weights.architecture, Decoding)).items() - dataclasses.asdict(Decoding()).items()
    )
    return dataclasses.asdict(part_of(weights.architecture, Architecture)) | dict(decoding)


def fine_tuning_options(source: str) -> dict[str, Any] | None:
    """Return the options that the finetune preset takes from a whole network's file, or None for a backbone."""
    return trained_with(read_any(source, import_weights)[1], "crop_size", "min_scale")


def import_weights(checkpoint: Checkpoint, source: object) -> Weights[Settings] | None:
    """Bring a whole network to our names. Returns None for anything else, which may still have a backbone."""
    if "kernel_num" in checkpoint.header.get("network", {}):
        return own_weights(checkpoint, Settings, source)
    for start, rules, unrecorded in _FAMILIES:
        if any(name.startswith(start) for name in checkpoint.arrays):
            arrays = rename_all(standard_names(checkpoint.arrays), rules)
            if "classify.weight" not in arrays:
                raise UserError(f"{source} does not fit this network. Tensors missing: the head's last convolution")
            maps, width = arrays["classify.weight"].shape[:2]
            shown: dict[str, Any] = {
                "kernel_num": maps,
                "neck_width": width,
                "neck_bias": "reduce.3.conv.bias" in arrays,
            }
            return Weights(arrays, Settings(**settings_of(arrays, source, "backbone."), **shown, **unrecorded))
    return None
