"""Loading weights: ours, Microsoft's, the MindSpore model zoo's, MegEngine's SimpleBaseline, and backbones."""

import dataclasses
from pathlib import Path
from typing import Any

from mindspore import nn

from mszoo.common.checkpoint import Checkpoint
from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.common.resnet_weights import find_backbone, load_backbone, settings_of, standard_names
from mszoo.common.room import room_for
from mszoo.common.weight_files import locate, read_weights, rename_all
from mszoo.common.weights import Arrays, load_into, named_parameters, to_arrays

from .architecture import Architecture
from .network import SimpleBaseline, build_network
from .skeleton import Skeleton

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
class Weights:
    arrays: Arrays
    architecture: Architecture
    skeleton: Skeleton
    is_ours: bool


def settings_for_checkpoint(architecture: Architecture, skeleton: Skeleton) -> dict[str, Any]:
    return dataclasses.asdict(architecture) | {"skeleton": dataclasses.asdict(skeleton)}


def load_network(path: Path, **changes: Any) -> tuple[nn.Cell, Weights]:
    """The network that `path` holds, ready for inference. `changes` to its architecture count unless they are None."""
    weights = import_weights(read_weights(path), path)
    if weights is None:
        raise UserError(f"{path} does not hold a whole keypoint network: it has no deconv_layers")
    changes = {name: value for name, value in changes.items() if value is not None}
    if (
        weights.is_ours
        and changes.get("strided_conv", weights.architecture.strided_conv) != weights.architecture.strided_conv
    ):
        raise UserError(f"{path} records its own --strided_conv; leave the option out")
    weights = dataclasses.replace(weights, architecture=dataclasses.replace(weights.architecture, **changes))
    if not weights.is_ours:
        log.info("%s records no crop size, so --image_size is %d %d", path, *weights.architecture.image_size)
    with room_for(weights.arrays, path):
        network = build_network(weights.architecture, len(weights.skeleton.names))
    load_into(network, weights.arrays, path)
    return network.set_train(False), weights


def load_pre_trained(network: nn.Cell, skeleton: Skeleton, source: str) -> None:
    checkpoint = read_weights(locate(source))
    if weights := import_weights(checkpoint, source):
        arrays = weights.arrays
        if len(weights.skeleton.names) != len(skeleton.names):
            log.info("%s has %d joints, so the last layer starts afresh", source, len(weights.skeleton.names))
            arrays = arrays | to_arrays(
                {n: p for n, p in named_parameters(network).items() if n.startswith("final_layer")}
            )
        load_into(network, arrays, source)
        log.info("starting from the whole network in %s", source)
    elif isinstance(network, SimpleBaseline):
        load_backbone(network.backbone, checkpoint, source)
    else:
        raise UserError(f"MSPN has no ResNet to take from {source}; give --pre_trained None, or an MSPN checkpoint")


def options_of_weights(source: str) -> dict[str, Any]:
    """The training options that build the network of a --pre_trained file."""
    checkpoint = read_weights(locate(source))
    if weights := import_weights(checkpoint, source):
        options = dataclasses.asdict(weights.architecture)
        if weights.is_ours:
            return options | {"sigma": checkpoint.header["options"]["sigma"]}
        return {name: value for name, value in options.items() if name != "image_size"}
    return find_backbone(checkpoint, source)[1]


def import_weights(checkpoint: Checkpoint, source: object) -> Weights | None:
    """None if the file holds something else, which may still have a backbone."""
    if checkpoint.header:
        settings = dict(checkpoint.header.get("network", {}))
        if "skeleton" not in settings:
            return None
        skeleton = Skeleton.from_json(settings.pop("skeleton"))
        architecture = dataclasses.replace(checkpoint, header={"network": settings}).architecture(Architecture, source)
        if architecture.model_name == "mspn":
            checkpoint.check_blocks(architecture.mspn_stages * sum(architecture.mspn_blocks), source)
        return Weights(checkpoint.arrays, architecture, skeleton, is_ours=True)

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
