"""Running the network on whole pictures."""

from dataclasses import dataclass

import numpy as np
from mindspore import Tensor

from .decode import Decoding, Region, decode, prepare
from .network import PSENet


@dataclass(frozen=True)
class Detector:
    network: PSENet
    decoding: Decoding

    def logits(self, image: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        """The maps of an RGB picture, and the height and width of it that they cover."""
        scaled, covered = prepare(image, self.decoding)
        batch = Tensor(np.ascontiguousarray(scaled.transpose(2, 0, 1)[None]))
        run = self.network if self.decoding.decode_stride == 1 else self.network.coarse_logits
        return run(batch).asnumpy()[0].astype(np.float32, copy=False), covered

    def __call__(self, image: np.ndarray) -> list[Region]:
        return decode(*self.logits(image), self.decoding)
