"""Loading weights: ours, MoCo's authors' (ImageNet and CIFAR), AVA's, and backbones."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.common.checkpoint import Checkpoint
from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.common.resnet_weights import find_backbone, load_backbone, regroup_statistics, settings_of, standard_names
from mszoo.common.room import room_for
from mszoo.common.weight_files import locate, read_weights, rename_all
from mszoo.common.weights import Arrays, load_into, named_parameters, to_arrays

from .network import Architecture, Encoder, MoCo

_FROM_MOCO = (
    (r"^encoder_(.)\.(?:fc|net\.9)\.(?=\D)", r"encoder_\1.fc.0."),
    (r"^encoder_(.)\.fc\.", r"\1:head."),
    (r"^encoder_(.)\.", r"\1:backbone."),
    (r"^q:", ""),
    (r"^k:", "key."),
    (r"^queue_ptr$", "queue_pointer"),
)
_MOCO_STATE = ("key.", "queue")


def load_network(path: Path, backbone: str | None = None, use_mlp: bool = False) -> Encoder:
    """The (query) encoder that `path` holds, ready for inference."""
    found = import_weights(read_weights(path), path, use_mlp)
    if found is None:
        raise UserError(
            f"{path} holds no encoder of MoCo or AVA: it has no tensor encoder_q.conv1.weight or mlp_layer2.weight"
        )
    if backbone not in (None, found[1].backbone):
        raise UserError(f"{path} holds a {found[1].backbone}, not the {backbone} that was asked for")
    with room_for(found[0], path):
        encoder = Encoder(found[1])
    load_into(encoder, regroup_statistics(_without(found[0], _MOCO_STATE), 1), path)
    return encoder.set_train(False)


def load_pre_trained(network: Encoder, source: str) -> None:
    """Whatever of MoCo's state the file lacks starts afresh: the key encoder as a copy, the queue as noise."""
    checkpoint = read_weights(locate(source))
    found = import_weights(checkpoint, source)
    arrays = regroup_statistics(found[0], network.bn_splits) if found else {}
    if "mlp_layer2.weight" in checkpoint.arrays and network.architecture.use_MLP:
        log.info("AVA's head of two layers is taken, and now has a ReLU between them")
        layers = {"head.0": "mlp_layer1", "head.2": "mlp_layer2"}
        arrays |= {
            f"{ours}.{kind}": checkpoint.arrays[f"{theirs}.{kind}"]
            for ours, theirs in layers.items()
            for kind in ("weight", "bias")
        }
    own = named_parameters(network)
    keeps_state = "queue" in own and "queue" in arrays and arrays["queue"].shape == own["queue"].shape
    if not found:
        load_backbone(network.backbone, checkpoint, source, network.bn_splits)
    elif keeps_state:
        load_into(network, arrays, source)
        log.info("starting from both encoders and the queue in %s", source)
    else:
        fresh = to_arrays({name: param for name, param in own.items() if name.startswith(_MOCO_STATE)})
        load_into(network, _without(arrays, _MOCO_STATE) | fresh, source)
        log.info("starting from the encoder in %s", source)
    if isinstance(network, MoCo) and not keeps_state:
        network.copy_to_key()


def regroup_for_resume(checkpoint: Checkpoint, network: Encoder) -> None:
    """On another number of ranks, each rank splits its batch into another number of groups."""
    name = "backbone.bn1.moving_mean"
    if name in checkpoint.arrays and checkpoint.arrays[name].shape != named_parameters(network)[name].shape:
        checkpoint.arrays.update(regroup_statistics(checkpoint.arrays, network.bn_splits))


def options_of_weights(source: str) -> dict[str, Any]:
    """The training options that build the network of a --pre_trained file."""
    checkpoint = read_weights(locate(source))
    found = import_weights(checkpoint, source)
    return dataclasses.asdict(found[1]) if found else find_backbone(checkpoint, source)[1]


def import_weights(checkpoint: Checkpoint, source: object, use_mlp: bool = False) -> tuple[Arrays, Architecture] | None:
    """None if the file holds something else, which may still have a backbone."""
    arrays = standard_names(checkpoint.arrays)
    if use_mlp and "mlp_layer2.weight" not in arrays:
        raise UserError(f"{source} shows which head it has; --use_MLP is only for AVA's own files")
    if "low_dims" in checkpoint.header.get("network", {}):
        return checkpoint.arrays, checkpoint.architecture(Architecture, source)
    if any(name.startswith("encoder_q.") for name in arrays):
        arrays = rename_all(arrays, _FROM_MOCO)
        arrays |= {"queue": arrays["queue"].T} if "queue" in arrays else {}
        settings = settings_of(arrays, source, "backbone.")
    elif "mlp_layer2.weight" in arrays:
        backbone, settings = find_backbone(checkpoint, source)
        arrays = {f"backbone.{name}": array for name, array in backbone.items()} | _ava_head(arrays, use_mlp)
    else:
        return None
    last = arrays.get("head.2.weight", arrays.get("head.0.weight"))
    if last is None:
        raise UserError(f"{source} does not fit this network. Tensors missing: encoder_q.fc.weight")
    settings |= {"low_dims": len(last), "use_MLP": "head.2.weight" in arrays}
    return arrays, Architecture(**settings)


def _ava_head(arrays: Arrays, use_mlp: bool) -> Arrays:
    """AVA saved both heads, whichever it trained. Its two layers have no activation between them, so they are one."""
    if not use_mlp:
        return {f"head.0.{kind}": arrays[f"end_point.{kind}"] for kind in ("weight", "bias")}
    second = arrays["mlp_layer2.weight"]
    bias = np.dot(second, arrays["mlp_layer1.bias"]) + arrays["mlp_layer2.bias"]
    return {"head.0.weight": second @ arrays["mlp_layer1.weight"], "head.0.bias": bias}


def _without(arrays: Arrays, prefixes: tuple[str, ...]) -> Arrays:
    return {name: array for name, array in arrays.items() if not name.startswith(prefixes)}
