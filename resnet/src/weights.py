"""Loading a weights file into the network, for inference or as the initial weights of training."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from mszoo.common.distributed import Ranks
from mszoo.common.log import log
from mszoo.toolkit.classification import fit_probe
from mszoo.toolkit.nn import load_into
from mszoo.toolkit.options import part_of
from mszoo.toolkit.predict import infer
from mszoo.toolkit.weights import (
    find_backbone,
    for_inference,
    load_backbone,
    read_any,
    read_whole,
    start_from,
    trained_with,
)

from .config import Architecture, NetworkOptions
from .dataset import Dataset
from .network import Network
from .predictor import prepare

PROBE_IMAGES, PROBE_WEIGHT_DECAY = 5000, 0.03


def load_network(path: Path) -> Network:
    weights = read_whole(path, Architecture, "a whole network with its last layer")
    return for_inference(lambda: Network(weights.architecture), weights.arrays, path)


def options_of_weights(source: str) -> dict[str, Any]:
    """Return the training options that a --pre_trained file sets. The toolkit finds this function by its name."""
    checkpoint, weights = read_any(source, Architecture)
    if weights:
        return asdict(part_of(weights.architecture, NetworkOptions))
    options = find_backbone(checkpoint, source)[1]
    size = checkpoint.header.get("network", {}).get("image_size")
    if not isinstance(size, int):  # a MoCo checkpoint stores no image size if it used the default
        size = 32 if options["stem"] == "3x3" else 224
    return options | {"image_size": size}


def fine_tuning_options(source: str) -> dict[str, Any]:
    """Return the options that the finetune preset inherits from a checkpoint."""
    return trained_with(read_any(source, Architecture)[1], "min_area", "flip") or {}


def load_pre_trained(network: Network, source: str, dataset: Dataset, ranks: Ranks) -> None:
    checkpoint, weights = read_any(source, Architecture)
    if weights and weights.architecture.classes == dataset.classes:
        start_from(network, weights.arrays, source)
    else:
        load_backbone(network.backbone, checkpoint, source)
        start_from_probe(network, dataset, ranks)


def start_from_probe(network: Network, dataset: Dataset, ranks: Ranks) -> None:
    """Fit the last layer to the backbone's features. The gradients of a random layer would damage those features."""
    images = dataset.images.at_most(PROBE_IMAGES).without_bad()
    log.info("initialising the last layer with a linear probe on %d images", len(images))
    network.set_train(False)
    features = images.map_batches(lambda batch: infer(network.features, prepare(batch, network.architecture)), ranks)
    probe = fit_probe(features, images.labels, len(dataset.classes), PROBE_WEIGHT_DECAY)
    load_into(network.fc, {"weight": probe[:-1].T, "bias": probe[-1]})
