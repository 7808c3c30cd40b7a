"""Running the network on whole pictures."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mszoo.common.datasets.images import resized
from mszoo.common.inference.networks import Exported, infer
from mszoo.common.text.detection import Detection

from .anchors import STRIDE
from .architecture import Architecture
from .decode import Decoding, find_lines, find_strips, scaled_size

if TYPE_CHECKING:
    from .network import CTPN


@dataclass(frozen=True)
class Detector:
    network: "CTPN | Exported"
    decoding: Decoding

    def __call__(self, image: np.ndarray) -> list[Detection]:
        height, width = scaled_size(image.shape[:2], self.decoding)
        scaled = resized(image, (height, width))
        if isinstance(self.network, Exported):
            scaled, (height, width) = self.network.fit(scaled)
        output = infer(self.network, scaled.transpose(2, 0, 1)[None])[0]
        output = output[: math.ceil(height / STRIDE), : math.ceil(width / STRIDE)]
        architecture = getattr(self.network, "architecture", Architecture())  # a plain function records none
        strips = find_strips(output, self.decoding.strip_score, architecture.anchors)
        lines = find_lines(strips, (image.shape[1] / width, image.shape[0] / height), self.decoding)
        last = np.subtract(image.shape[1::-1], 1)
        return [Detection(np.minimum(line.points, last), line.score) for line in lines]
