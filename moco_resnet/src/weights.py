"""Loading weights: ours, MoCo's authors' (ImageNet and CIFAR), AVA's, and backbones."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.toolkit.nn import Arrays, named_parameters, to_arrays
from mszoo.toolkit.sources import model_folder
from mszoo.toolkit.weights import (
    Checkpoint,
    Weights,
    find_backbone,
    for_inference,
    load_backbone,
    own_weights,
    read_any,
    read_whole,
    regroup_statistics,
    rename_all,
    settings_of,
    standard_names,
    start_from,
    trained_with,
)

from .network import Architecture, Encoder, MoCo

MODEL = model_folder(__file__)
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
    """Return the (query) encoder that `path` holds, ready for inference."""
    fault = "holds no encoder of MoCo or AVA: it has no tensor encoder_q.conv1.weight or mlp_layer2.weight"
    weights = read_whole(path, functools.partial(import_weights, use_mlp=use_mlp), fault)
    if backbone not in (None, weights.architecture.backbone):
        raise UserError(f"{path} holds a {weights.architecture.backbone}, not the {backbone} that was asked for")
    query = dataclasses.replace(weights, arrays=regroup_statistics(_without(weights.arrays, _MOCO_STATE), 1))
    return for_inference(lambda: Encoder(query.architecture), query, path)


def load_pre_trained(network: Encoder, source: str) -> None:
    """Start the network from a --pre_trained file.

    Whatever of MoCo's state the file lacks starts afresh: the key encoder as a copy, the queue as noise.
    """
    checkpoint, found = read_any(source, import_weights)
    arrays = regroup_statistics(found.arrays, network.bn_splits) if found else {}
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
        start_from(network, arrays, source, "both encoders and the queue")
    else:
        fresh = to_arrays({name: param for name, param in own.items() if name.startswith(_MOCO_STATE)})
        start_from(network, _without(arrays, _MOCO_STATE) | fresh, source, "the encoder")
    if isinstance(network, MoCo) and not keeps_state:
        network.copy_to_key()


def regroup_for_resume(checkpoint: Checkpoint, network: Encoder) -> None:
    """Fit a checkpoint's running statistics to the network's batch-norm groups, which vary with the number of ranks."""
    name = "backbone.bn1.moving_mean"
    if name in checkpoint.arrays and checkpoint.arrays[name].shape != named_parameters(network)[name].shape:
        checkpoint.arrays.update(regroup_statistics(checkpoint.arrays, network.bn_splits))


def options_of_weights(source: str) -> dict[str, Any]:
    """Return the training options that build the network of a --pre_trained file."""
    checkpoint, found = read_any(source, import_weights)
    return dataclasses.asdict(found.architecture) if found else find_backbone(checkpoint, source)[1]


def fine_tuning_options(source: str) -> dict[str, Any] | None:
    """Return the options that the finetune preset takes from a whole network's file, or None for a backbone."""
    return trained_with(read_any(source, import_weights)[1], "method", "sigma", "augment")


def import_weights(checkpoint: Checkpoint, source: object, use_mlp: bool = False) -> Weights[Architecture] | None:
    """Bring a whole network to our names. Returns None for anything else, which may still have a backbone."""
    arrays = standard_names(checkpoint.arrays)
    if use_mlp and "mlp_layer2.weight" not in arrays:
        raise UserError(f"{source} shows which head it has; --use_MLP is only for AVA's own files")
    if "low_dims" in checkpoint.header.get("network", {}):
        return own_weights(checkpoint, Architecture, source)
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
    return Weights(arrays, Architecture(**settings))


def _ava_head(arrays: Arrays, use_mlp: bool) -> Arrays:
    """Return the head of an AVA file as one linear layer.

    AVA saved both heads, whichever it trained. Its MLP has no activation between the two layers, so they fold into one.
    """
    if not use_mlp:
        return {f"head.0.{kind}": arrays[f"end_point.{kind}"] for kind in ("weight", "bias")}
    second = arrays["mlp_layer2.weight"]
    bias = np.dot(second, arrays["mlp_layer1.bias"]) + arrays["mlp_layer2.bias"]
    return {"head.0.weight": second @ arrays["mlp_layer1.weight"], "head.0.bias": bias}


def _without(arrays: Arrays, prefixes: tuple[str, ...]) -> Arrays:
    return {name: array for name, array in arrays.items() if not name.startswith(prefixes)}
