"""From a file of weights to the network, for inference or to start training from."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from mindspore import nn

from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.toolkit.nn import named_parameters, to_arrays
from mszoo.toolkit.sources import Header, default_weights
from mszoo.toolkit.weights import (
    Weights,
    find_backbone,
    for_inference,
    load_backbone,
    read_any,
    read_whole,
    start_from,
    trained_with,
)

from .architecture import Architecture, settings_in_header
from .network import SimpleBaseline, build_network
from .skeleton import Skeleton


@dataclasses.dataclass(frozen=True)
class PoseWeights(Weights[Architecture]):
    skeleton: Skeleton  # for other people's files, a guess from the number of joints

    @property
    def is_ours(self) -> bool:
        return bool(self.header)


def shipped_weights() -> Path:
    return default_weights(__file__, "joints")


def load_network(path: Path, **changes: Any) -> tuple[nn.Cell, PoseWeights]:
    """Return the network that `path` holds, ready for inference. `changes` that are not None alter its architecture."""
    weights = _with_skeleton(read_whole(path, _architecture_in, "a whole keypoint network, with deconv_layers"), path)
    changes = {name: value for name, value in changes.items() if value is not None}
    recorded = weights.architecture.strided_conv
    if weights.is_ours and changes.get("strided_conv", recorded) != recorded:
        raise UserError(f"{path} records its own --strided_conv; leave the option out")
    weights = dataclasses.replace(weights, architecture=dataclasses.replace(weights.architecture, **changes))
    if not weights.is_ours:
        log.info("%s records no crop size, so --image_size is %d %d", path, *weights.architecture.image_size)
    build = functools.partial(build_network, weights.architecture, len(weights.skeleton.names))
    return for_inference(build, weights.arrays, path), weights


def load_pre_trained(network: nn.Cell, skeleton: Skeleton, source: str) -> None:
    checkpoint, weights = read_any(source, _architecture_in)
    if weights:
        arrays = weights.arrays
        if (joints := len(_with_skeleton(weights, source).skeleton.names)) != len(skeleton.names):
            log.info("%s has %d joints, so the last layer starts afresh", source, joints)
            last_layer = {name: p for name, p in named_parameters(network).items() if name.startswith("final_layer")}
            arrays = arrays | to_arrays(last_layer)
        start_from(network, arrays, source)
    elif isinstance(network, SimpleBaseline):
        load_backbone(network.backbone, checkpoint, source)
    else:
        raise UserError(f"MSPN has no ResNet to take from {source}; give --pre_trained None, or an MSPN checkpoint")


def options_of_weights(source: str) -> dict[str, Any]:
    """Return the training options that build the network of a --pre_trained file."""
    checkpoint, weights = read_any(source, _architecture_in)
    if weights:
        options = dataclasses.asdict(_with_skeleton(weights, source).architecture)
        if weights.header:
            return options | {"sigma": checkpoint.header["options"]["sigma"]}
        return {name: value for name, value in options.items() if name != "image_size"}
    return find_backbone(checkpoint, source)[1]


def fine_tuning_options(source: str) -> dict[str, Any] | None:
    """Return the options that the finetune preset takes from a whole network's file, or None for a backbone."""
    return trained_with(read_any(source, _architecture_in)[1])


def _architecture_in(header: Header, source: object) -> Architecture:
    return settings_in_header(header, source)[0]


def _with_skeleton(weights: Weights[Architecture], source: object) -> PoseWeights:
    architecture = weights.architecture
    if not weights.header:
        return PoseWeights(weights.arrays, architecture, Skeleton.guess(len(weights.arrays["final_layer.weight"])))
    if architecture.model_name == "mspn":
        weights.check_blocks(architecture.mspn_stages * sum(architecture.mspn_blocks), source)
    skeleton = settings_in_header(weights.header, source)[1]
    return PoseWeights(weights.arrays, architecture, skeleton, header=weights.header)
