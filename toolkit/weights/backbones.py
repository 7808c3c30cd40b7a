"""Finding a ResNet in a file of weights: an ImageNet classifier's, or any checkpoint of this zoo with a backbone."""

import re
from typing import Any

import numpy as np

from mszoo.common.errors import UserError
from mszoo.common.log import log

from ..nn.parameters import Arrays, load_into
from ..nn.resnet import ResNet
from ..options.resnet import BLOCKS, ResNetOptions
from .format import Checkpoint
from .readers import rename_all, rename_batch_norms

_PREFIXES = ("backbone.", "encoder_q.", "feature_extractor.", "")
_HEADS = ("fc.", "end_point.", "mlp_layer", "net.9.")
# The MindSpore ModelZoo's CIFAR ResNet, known by its head. It has the usual shapes, but computes differently.
_ZOO_CIFAR = {"strided_conv": 2, "pad_after": "all", "bn_epsilon": 1e-4}
# To torchvision's names: from a ResNet kept as one Sequential, and from the MindSpore ModelZoo's.
_RENAMING = (
    (r"\.net\.0\.", ".conv1."),
    (r"\.net\.1\.", ".bn1."),
    *((rf"\.net\.{level + 2}\.", f".layer{level}.") for level in (1, 2, 3, 4)),
    (r"\.down_sample_layer\.", ".downsample."),
    (r"\.conv_down_sample\.", ".downsample.0."),
    (r"\.bn_down_sample\.", ".downsample.1."),
    # From those of transformers.
    (r"^(resnet\.)?embedder\.embedder\.convolution\.", "conv1."),
    (r"^(resnet\.)?embedder\.embedder\.normalization\.", "bn1."),
    *((rf"^(resnet\.)?encoder\.stages\.{n}\.layers\.", f"layer{n + 1}.") for n in range(4)),
    *((rf"\.layer\.{n}\.convolution\.", f".conv{n + 1}.") for n in range(3)),
    *((rf"\.layer\.{n}\.normalization\.", f".bn{n + 1}.") for n in range(3)),
    (r"\.shortcut\.convolution\.", ".downsample.0."),
    (r"\.shortcut\.normalization\.", ".downsample.1."),
    (r"^classifier\.1\.", "fc."),
)


def standard_names(arrays: Arrays) -> Arrays:
    """Rename a ResNet's tensors: layers get torchvision's names, and batch norm parameters get MindSpore's."""
    return rename_batch_norms(rename_all(arrays, _RENAMING))


def settings_of(arrays: Arrays, source: object, prefix: str = "") -> dict[str, Any]:
    """Infer the ResNet options `backbone`, `width` and `stem` from the tensors whose names start with `prefix`."""
    blocks = tuple(
        sum(bool(re.fullmatch(rf"{re.escape(prefix)}layer{level}\.\d+\.conv1\.weight", name)) for name in arrays)
        for level in (1, 2, 3, 4)
    )
    bottlenecks = f"{prefix}layer1.0.conv3.weight" in arrays
    names = [n for n in BLOCKS if BLOCKS[n] == blocks and ResNetOptions(backbone=n).has_bottlenecks == bottlenecks]
    if f"{prefix}conv1.weight" not in arrays:
        raise UserError(f"{source} holds no supported ResNet: it has no tensor {prefix}conv1.weight")
    if not names:
        raise UserError(
            f"{source} holds an incomplete or unsupported ResNet: {prefix}layer1 to layer4 have {blocks} blocks"
        )
    first = arrays[f"{prefix}conv1.weight"]
    stem = "deep" if f"{prefix}conv3.weight" in arrays else "3x3" if first.shape[-1] == 3 else "7x7"
    return {"backbone": names[0], "width": len(first), "stem": stem}


def find_backbone(checkpoint: Checkpoint, source: object) -> tuple[Arrays, dict[str, Any]]:
    """Return the tensors of the checkpoint's ResNet, and the options that build it."""
    arrays = standard_names(checkpoint.arrays)
    prefix = next((prefix for prefix in _PREFIXES if f"{prefix}layer1.0.conv1.weight" in arrays), "")
    arrays = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
    arrays = {name: array for name, array in arrays.items() if not name.startswith(_HEADS)}
    recorded = _ZOO_CIFAR if "mlp_layer2.weight" in checkpoint.arrays else checkpoint.header.get("network", {})
    settings = {name: recorded[name] for name in ResNetOptions.__dataclass_fields__ if name in recorded}
    return regroup_statistics(arrays, 1), settings_of(arrays, source) | settings


def load_backbone(backbone: ResNet, checkpoint: Checkpoint, source: object, groups: int = 1) -> None:
    """Give `backbone` the weights of the checkpoint's ResNet.

    `groups` is the `splits` of the backbone's `BatchNorm` layers, which is usually 1.
    """
    arrays, settings = find_backbone(checkpoint, source)
    absent = tuple(f"layer{level}." for level in range(len(backbone.channels) + 1, 5))
    if (backbone.options.backbone, settings["backbone"]) == ("resnet16", "resnet18"):
        settings, absent = settings | {"backbone": "resnet16"}, (*absent, "layer4.1.")
    for name, value in settings.items():
        if (asked := getattr(backbone.options, name)) != value:
            raise UserError(
                f"{source} needs --{name} {value}, not {asked}; change that option, or give other weights or None "
                "in --pre_trained"
            )
    arrays = {name: array for name, array in arrays.items() if not name.startswith(absent)}
    load_into(backbone, regroup_statistics(arrays, groups), source)
    log.info("the backbone starts from the %d tensors in %s", len(arrays), source)


def regroup_statistics(arrays: Arrays, groups: int) -> Arrays:
    """Adapt running statistics to batch norms that split the batch into `groups` groups.

    Such a layer keeps separate statistics for each group. Every new group gets the mean of the old groups.
    """
    regrouped = dict(arrays)
    for name, array in arrays.items():
        layer, _, kind = name.rpartition(".")
        channels = np.size(arrays.get(f"{layer}.gamma", ()))
        if kind in ("moving_mean", "moving_variance") and channels and array.size % channels == 0:
            regrouped[name] = np.tile(array.reshape(-1, channels).mean(axis=0), groups)
    return regrouped
