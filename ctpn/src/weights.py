"""Loading weights: ours, the MindSpore model zoo's, and backbones."""

import dataclasses
import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.toolkit.nn import Arrays, load_into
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
    rename_batch_norms,
    start_from,
    trained_with,
)

from .architecture import Architecture, Settings
from .decode import Decoding
from .network import CTPN, VGG_STAGES

MODEL = model_folder(__file__)
_VGG_LAYERS = [(stage, n) for stage, (_, count) in enumerate(VGG_STAGES, 1) for n in range(1, count + 1)]
# A convolution, its norm and its ReLU take three places among the features, and each pool one.
_VGG_PLACES = [3 * index + stage - 1 for index, (stage, _) in enumerate(_VGG_LAYERS)]
_ZOO = (
    (r"^(?:vgg16_feature_extractor|vgg)\.", "backbone."),
    *(
        (rf"\bconv{stage}_{n}\.{part}\.", f"features.{place + part}.")
        for ((stage, n), place), part in itertools.product(zip(_VGG_LAYERS, _VGG_PLACES, strict=True), (0, 1))
    ),
    (r"^rpn_with_loss\.rpn_convs_list\.(\d\.)?", ""),
    *((r"^lstm_fc\.", "fc."), (r"^rpn_cls\.", "classify."), (r"^rpn_reg\.", "regress.")),
)


def shipped_weights() -> Path:
    return default_weights(MODEL, "receipts")


def load_network(path: Path) -> tuple[CTPN, Decoding]:
    """Return the network that `path` holds, ready for inference, and the way to decode it."""
    weights = read_whole(path, import_weights, "does not hold a whole CTPN: it has no LSTM")
    network = for_inference(lambda: CTPN(part_of(weights.architecture, Architecture)), weights, path)
    return network, part_of(weights.architecture, Decoding)


def load_pre_trained(network: CTPN, source: str, task_type: str | None) -> None:
    checkpoint, whole = read_any(source, import_weights)
    if whole and task_type != "Pretraining":
        if (anchors := whole.architecture.anchors) != network.architecture.anchors:  # the shapes would fit
            log.warning("%s was trained with --anchors %s, and must learn the other anchors anew", source, anchors)
        start_from(network, whole.arrays, source)
    elif task_type == "Finetune":
        raise UserError(f"--task_type Finetune needs a whole CTPN, and {source} has no LSTM; give Pretraining")
    elif arrays := _below("backbone.", whole.arrays) if whole else _find_vgg(checkpoint.arrays):
        load_into(network.backbone, arrays, source)
        log.info("the backbone starts from the %d tensors in %s", len(arrays), source)
    elif network.architecture.backbone == "vgg16":
        raise UserError(f"{source} holds no VGG16 with batch norm; name another file, or another --backbone")
    else:
        load_backbone(network.backbone, checkpoint, source)


def options_of_weights(source: str) -> dict[str, Any]:
    """Return the training options that build the network of a --pre_trained file."""
    checkpoint, weights = read_any(source, import_weights)
    if weights:
        if not checkpoint.header:  # which says nothing of how its pictures were scaled
            return dataclasses.asdict(part_of(weights.architecture, Architecture))
        return dataclasses.asdict(weights.architecture) | (trained_with(weights, "crop_size") or {})
    if arrays := _find_vgg(checkpoint.arrays):
        return {"backbone": "vgg16", "width": len(arrays["features.0.weight"])}
    if any(re.search(r"features\.|conv1_1", name) for name in checkpoint.arrays):
        raise UserError(f"{source} holds no VGG16 with batch norm; torchvision's vgg16_bn would do")
    return find_backbone(checkpoint, source)[1]


def fine_tuning_options(source: str) -> dict[str, Any] | None:
    """Return the options that the finetune preset takes from a whole network's file, or None for a backbone."""
    return trained_with(read_any(source, import_weights)[1], "samples")


def import_weights(checkpoint: Checkpoint, source: object) -> Weights[Settings] | None:
    """Bring a whole network to our names. Returns None for anything else, which may still have a backbone."""
    if "hidden_size" in checkpoint.header.get("network", {}):
        return own_weights(checkpoint, Settings, source)
    if not any(name.startswith(("rnn.", "rnn2.")) for name in checkpoint.arrays):
        return None
    arrays = rename_all(checkpoint.arrays, _ZOO)
    try:
        lstm = _zoo_lstm(arrays, source)
        width, neck_width = len(arrays["backbone.features.0.weight"]), len(arrays["conv.weight"])
    except KeyError as error:
        raise UserError(f"{source} does not fit this network. Tensors missing: {error.args[0]}") from None
    arrays = {name: array for name, array in arrays.items() if not name.startswith("rnn")} | lstm
    hidden_size = lstm["lstm.weight_hh"].shape[2]
    return Weights(arrays, Settings(width=width, neck_width=neck_width, hidden_size=hidden_size, anchors="mindspore"))


def _zoo_lstm(arrays: Arrays, source: object) -> Arrays:
    """Return the trained LSTM of a MindSpore model zoo file, under our names.

    That zoo saves two LSTMs, and trained the one that its device picked. The other's weights are still in their initial
    range.
    """
    candidates = {name: arrays[name] for name in ("rnn.w1", "rnn2.weight_ih_l0") if name in arrays}
    first_range = (len(arrays["rnn.b1" if "rnn.w1" in arrays else "rnn2.bias_ih_l0"]) / 4) ** -0.5
    trained = [name for name, weights in candidates.items() if np.abs(weights).max() > 1.001 * first_range]
    if len(candidates) > 1 and len(trained) != 1:
        raise UserError(f"{source} holds two LSTMs, and either may be the trained one; remove rnn.* or rnn2.* from it")
    if "rnn.w1" in (trained or candidates):
        log.info("%s was trained on Ascend; taking its LSTM `rnn`", source)
        hidden = len(arrays["rnn.b1"]) // 4
        order = np.arange(4 * hidden).reshape(4, -1)[[0, 2, 1, 3]].ravel()  # there, the cell's gate comes second
        weights = np.stack([arrays["rnn.w1"].T, arrays["rnn.w1_bw"].T])[:, order]
        bias = np.stack([arrays["rnn.b1"], arrays["rnn.b1_bw"]])[:, order]
        parts = weights[..., :-hidden], weights[..., -hidden:], bias
    else:
        log.info("%s was not trained on Ascend; taking its LSTM `rnn2`", source)
        by_input, by_state, *biases = (
            np.stack([arrays[f"rnn2.{kind}_l0"], arrays[f"rnn2.{kind}_l0_reverse"]])
            for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        parts = by_input, by_state, biases[0] + biases[1]
    return dict(zip(("lstm.weight_ih", "lstm.weight_hh", "lstm.bias"), parts, strict=True))


def _find_vgg(arrays: Arrays) -> Arrays:
    """Find torchvision's, timm's or the zoo's VGG16 with batch norm, less its classifier. It may find nothing."""
    arrays = rename_batch_norms(rename_all(arrays, (*_ZOO, (r"^.*\bfeatures\.", "features."))))
    if not {"features.0.weight", "features.1.moving_mean"} <= arrays.keys():
        return {}
    arrays = {name: array for name, array in arrays.items() if name.startswith("features.")}
    for place in _VGG_PLACES:  # a bias before a batch norm only moves the mean
        if (mean := f"features.{place + 1}.moving_mean") in arrays:
            arrays[mean] = arrays[mean] - arrays.pop(f"features.{place}.bias", 0)
    return arrays


def _below(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
