"""Reading the ResNet classifiers of torchvision, timm and transformers, with their class names and preprocessing."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.common.errors import UserError
from mszoo.common.log import log

from ..options.resnet import ResNetOptions
from ..sources.hub import hub_file, is_hub_name
from .backbones import find_backbone, standard_names
from .format import Checkpoint
from .importing import Settings, Weights

IMAGENET_NAMES = "microsoft/resnet-50"  # timm's repositories do not list ImageNet's classes, and this one does


def import_classifier(checkpoint: Checkpoint, source: str | Path, cls: Callable[..., Settings]) -> Weights | None:
    """Return the weights of a ResNet classifier. The tensors are named `backbone.*`, and `fc.*` in the last layer.
    Return None if it has no `fc`.

    The dataclass `cls` takes the ResNet's options, `classes`, `image_size`, `crop_fraction` and `interpolation`.
    """
    last_layer = {name: array for name, array in standard_names(checkpoint.arrays).items() if name.startswith("fc.")}
    if "fc.weight" not in last_layer:
        return None
    backbone, settings = find_backbone(checkpoint, source)
    try:
        config = _read_json(source, "config.json")
        published = _of_timm(config, source) if "pretrained_cfg" in config else _of_transformers(config, source)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(
            f"the JSON files of {source} are not in the format of timm or transformers ({error!r:.80})"
        ) from None

    count, statistics = len(last_layer["fc.weight"]), published.pop("statistics", None)
    classes = tuple(map(str, published.pop("classes", None) or range(count)))
    if len(classes) != count:
        raise UserError(f"{source} has {count} outputs, but its config.json names {len(classes)} classes")
    if statistics and not np.allclose(statistics, ResNetOptions(**settings).colour_statistics, atol=1e-3):
        raise UserError(
            f"{source} normalises its input with the mean and standard deviation {statistics}, which is not supported"
        )
    architecture = cls(**settings, **published, classes=classes)
    return Weights({f"backbone.{name}": array for name, array in backbone.items()} | last_layer, architecture)


def _of_timm(config: dict[str, Any], source: str | Path) -> dict[str, Any]:
    if not re.fullmatch(r"resnet\d+", config["architecture"]):  # its tensors might fit, and give wrong results
        raise UserError(f"{source} is a {config['architecture']}, and only the plain ResNet is supported")
    inputs, classes = config["pretrained_cfg"], config.get("label_names")
    if not classes and config["num_classes"] == 1000 and is_hub_name(source):  # timm also takes these for ImageNet's
        try:
            classes = _labels(_read_json(IMAGENET_NAMES, "config.json"))
        except UserError as error:
            log.warning("ImageNet's class names are not available, so class numbers are shown: %s", error)
    return {
        "classes": classes,
        "image_size": inputs["input_size"][-1],
        "crop_fraction": inputs["crop_pct"],
        "interpolation": inputs["interpolation"],
        "statistics": (inputs["mean"], inputs["std"]),
    }


def _of_transformers(config: dict[str, Any], source: str | Path) -> dict[str, Any]:
    is_variant = config.get("downsample_in_first_stage") or config.get("downsample_in_bottleneck")
    if is_variant or config.get("hidden_act", "relu") != "relu":
        raise UserError(
            f"{source} has other strides or activations than the plain ResNet; only the plain ResNet is supported"
        )
    if not (inputs := _read_json(source, "preprocessor_config.json")):
        return {"classes": _labels(config)}
    return {
        "classes": _labels(config),
        "image_size": inputs["size"]["shortest_edge"] if isinstance(inputs["size"], dict) else inputs["size"],
        "crop_fraction": inputs["crop_pct"],
        "interpolation": {2: "bilinear", 3: "bicubic"}[inputs["resample"]],  # Pillow's numbers
        "statistics": (inputs["image_mean"], inputs["image_std"]),
    }


def _labels(config: dict[str, Any]) -> list[str]:
    names = config.get("id2label", {})
    return [names[str(number)] for number in range(len(names))]


def _read_json(source: str | Path, name: str) -> dict[str, Any]:
    """Read a JSON file from the weights' Hugging Face repository or its local copy. Return {} for other weights."""
    if is_hub_name(source):
        return json.loads(hub_file(str(source), name).read_bytes())
    path = Path(source).with_name(name)
    in_repository = Path(source).name in ("model.safetensors", "pytorch_model.bin") and path.is_file()
    return json.loads(path.read_bytes()) if in_repository else {}
