"""A convolution whose weights no longer change, as in the networks that `load` builds."""

import numpy as np
from mindspore import Tensor, ops

from .norms import BatchNorm

_WINOGRAD_PLACES = {(3, 3): 36, (1, 5): 8, (5, 1): 8}
_SPARE_FILTERS = 64  # the kernels round the filters up to whole panels, and read one ahead


class Prepared:
    """One native call for a convolution, its batch norm, a shortcut and a ReLU. It keeps its packed weights."""

    def __init__(self, operator: ops.Custom, settings: Tensor, weights: Tensor, bias: np.ndarray, relu: bool) -> None:
        self.operator, self.settings, self.weights = operator, settings, weights
        self.bias, self.relu, self.finishes = bias, relu, dict[int, Tensor]()
        filters, channels, height, width = weights.shape
        places = _WINOGRAD_PLACES.get((height, width), 0) if min(filters, channels) >= 16 and len(settings) == 1 else 0
        room = (filters + _SPARE_FILTERS) * (channels + 1) * max(places, height * width)
        self.room = Tensor(np.zeros(room, np.float32))

    def __call__(self, x: Tensor, norm: BatchNorm | None = None, shortcut: Tensor | None = None) -> Tensor:
        if id(norm) not in self.finishes:
            gain, shift = norm.gain_and_shift() if norm is not None else (np.ones_like(self.bias), 0)
            relu = self.relu if norm is None else norm.relu
            self.finishes[id(norm)] = Tensor(np.r_[gain, self.bias * gain + shift, relu].astype(np.float32))
        added = self.settings if shortcut is None else shortcut
        return self.operator(self.settings, x, self.weights, self.finishes[id(norm)], self.room, added)
