"""Loading weights: ours, Microsoft's, the MindSpore model zoo's, MegEngine's SimpleBaseline, and backbones."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from mindspore import nn

from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.toolkit.nn import named_parameters, to_arrays
from mszoo.toolkit.sources import default_weights, model_folder
from mszoo.toolkit.weights import (
    Checkpoint,
    find_backbone,
    for_inference,
    load_backbone,
    read_any,
    read_whole,
    rename_all,
    settings_of,
    standard_names,
    start_from,
    trained_with,
)
from mszoo.toolkit.weights import Weights as BaseWeights

from .architecture import Architecture, settings_in_header
from .network import SimpleBaseline, build_network
from .skeleton import Skeleton

MODEL = model_folder(__file__)
_RENAMING = (
    (r"^(conv1|bn1|layer\d)\.", r"backbone.\1."),
    *((rf"\.deconv_{index}\.deconv\.", f".{3 * index}.") for index in range(3)),
    *((rf"\.deconv_{index}\.bn\.", f".{3 * index + 1}.") for index in range(3)),
    (r"^deconv_layers\.body\.", "deconv_layers."),
    (r"^last_layer\.", "final_layer."),
)
# A tensor that only one family has, and what that family's files do not record.
_FAMILIES: dict[str, dict[str, Any]] = {
    "deconv_layers.0.weight": {"colours": "bgr_with_rgb_statistics"},
    "deconv_layers.deconv_0.deconv.weight": {"colours": "bgr_with_rgb_statistics", "pad_after": "pool"},
    "deconv_layers.body.0.weight": {"colours": "bgr", "convention": "megengine"},
}


@dataclasses.dataclass(frozen=True)
class Weights(BaseWeights[Architecture]):
    skeleton: Skeleton
    is_ours: bool


def shipped_weights() -> Path:
    return default_weights(MODEL, "joints")


def load_network(path: Path, **changes: Any) -> tuple[nn.Cell, Weights]:
    """Return the network that `path` holds, ready for inference. `changes` that are not None alter its architecture."""
    weights = read_whole(path, import_weights, "does not hold a whole keypoint network: it has no deconv_layers")
    changes = {name: value for name, value in changes.items() if value is not None}
    if (
        weights.is_ours
        and changes.get("strided_conv", weights.architecture.strided_conv) != weights.architecture.strided_conv
    ):
        raise UserError(f"{path} records its own --strided_conv; leave the option out")
    weights = dataclasses.replace(weights, architecture=dataclasses.replace(weights.architecture, **changes))
    if not weights.is_ours:
        log.info("%s records no crop size, so --image_size is %d %d", path, *weights.architecture.image_size)
    build = functools.partial(build_network, weights.architecture, len(weights.skeleton.names))
    return for_inference(build, weights, path), weights


def load_pre_trained(network: nn.Cell, skeleton: Skeleton, source: str) -> None:
    checkpoint, weights = read_any(source, import_weights)
    if weights:
        arrays = weights.arrays
        if len(weights.skeleton.names) != len(skeleton.names):
            log.info("%s has %d joints, so the last layer starts afresh", source, len(weights.skeleton.names))
            arrays = arrays | to_arrays(
                {n: p for n, p in named_parameters(network).items() if n.startswith("final_layer")}
            )
        start_from(network, arrays, source)
    elif isinstance(network, SimpleBaseline):
        load_backbone(network.backbone, checkpoint, source)
    else:
        raise UserError(f"MSPN has no ResNet to take from {source}; give --pre_trained None, or an MSPN checkpoint")


def options_of_weights(source: str) -> dict[str, Any]:
    """Return the training options that build the network of a --pre_trained file."""
    checkpoint, weights = read_any(source, import_weights)
    if weights:
        options = dataclasses.asdict(weights.architecture)
        if weights.is_ours:
            return options | {"sigma": checkpoint.header["options"]["sigma"]}
        return {name: value for name, value in options.items() if name != "image_size"}
    return find_backbone(checkpoint, source)[1]


def fine_tuning_options(source: str) -> dict[str, Any] | None:
    """Return the options that the finetune preset takes from a whole network's file, or None for a backbone."""
    return trained_with(read_any(source, import_weights)[1])


def import_weights(checkpoint: Checkpoint, source: object) -> Weights | None:
    """Bring a whole network to our names. Returns None for anything else, which may still have a backbone."""
    if checkpoint.header:
        if "skeleton" not in checkpoint.header.get("network", {}):
            return None
        architecture, skeleton = settings_in_header(checkpoint.header, source)
        if architecture.model_name == "mspn":
            checkpoint.check_blocks(architecture.mspn_stages * sum(architecture.mspn_blocks), source)
        return Weights(checkpoint.arrays, architecture, skeleton, is_ours=True, header=checkpoint.header)

    unrecorded = next((family for name, family in _FAMILIES.items() if name in checkpoint.arrays), None)
    if unrecorded is None:
        return None
    arrays = rename_all(standard_names(checkpoint.arrays), _RENAMING)
    if "final_layer.weight" not in arrays:
        raise UserError(f"{source} does not fit this network. Tensors missing: final_layer.weight")
    arrays = {name: a.ravel() if a.ndim == 4 and not name.endswith("weight") else a for name, a in arrays.items()}
    joints, width, kernel, _ = arrays["final_layer.weight"].shape
    shown = settings_of(arrays, source, "backbone.")
    shown.update(head_width=width, final_kernel=kernel)
    return Weights(arrays, Architecture(**shown, **unrecorded), Skeleton.guess(joints), is_ours=False)
