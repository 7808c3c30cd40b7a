"""From a file of weights to the network, for inference or to start training from."""

from pathlib import Path

from mszoo.common.log import log
from mszoo.toolkit.nn import named_parameters, to_arrays
from mszoo.toolkit.weights import Weights, for_inference, read_whole, start_from

from .config import Architecture
from .network import FRAMES_PER_COLUMN, Network


def read(source: str | Path) -> Weights[Architecture]:
    return read_whole(source, Architecture, "a CRNN of this zoo")


def load_network(path: Path) -> Network:
    weights = read(path)
    return for_inference(lambda: Network(weights.architecture), weights.arrays, path)


def load_pre_trained(network: Network, weights: Weights[Architecture], source: str) -> None:
    """Load weights whose alphabet is the start of the network's. Each new character keeps its random weights."""
    arrays, fresh = dict(weights.arrays), to_arrays(named_parameters(network))
    known = len(weights.architecture.alphabet) + 1
    for name in ("classify.weight", "classify.bias"):
        by_frame = fresh[name].reshape(FRAMES_PER_COLUMN, network.num_classes, -1).copy()
        by_frame[:, :known] = arrays[name].reshape(FRAMES_PER_COLUMN, known, -1)
        arrays[name] = by_frame.reshape(fresh[name].shape)
    start_from(network, arrays, source)
    log.info("the weights know %d characters, and the data adds %d", known - 1, network.num_classes - known)
