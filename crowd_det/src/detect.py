"""Running the network on whole images."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mszoo.common.errors import UserError
from mszoo.toolkit.images import resized
from mszoo.toolkit.predict import Exported, fixed_size, infer

from .boxes import set_nms
from .samples import BLANK, scale_for

if TYPE_CHECKING:
    from .network import CrowdDet

SCORE_FLOOR = 0.01  # what scoring takes
MAX_INPUT_SIDE = 4096


@dataclass(frozen=True)
class Detector:
    network: "CrowdDet | Exported"
    test_size: int

    def __call__(self, image: np.ndarray, min_score: float = SCORE_FLOOR) -> np.ndarray:
        """Return the boxes in an RGB image, best first and not clipped, as (n, 5) with the score last."""
        return choose(self.predictions(image), min_score)

    def predictions(self, image: np.ndarray) -> np.ndarray:
        """Return all that the network predicts, as (proposals, predictions, 5) in the image's own pixels."""
        own = np.array(image.shape[1::-1])
        scale = scale_for(tuple(own), self.test_size)
        if fixed := fixed_size(self.network):
            scale = min(scale, *np.divide(fixed[::-1], own))
        width, height = np.maximum(np.rint(own * scale), 1).astype(int)
        if width * height > MAX_INPUT_SIDE**2:
            raise UserError(f"an image of {width}x{height} is too large for the network; give a smaller --test_size")
        scaled = resized(image, (height, width))

        if fixed:
            canvas = np.full((*fixed, 3), BLANK, np.float32)
            canvas[:height, :width] = scaled
            scaled, own = canvas, own * np.divide(fixed[::-1], (width, height))
        if isinstance(self.network, Exported):
            found = self.network(scaled.transpose(2, 0, 1)[None])[0]
        else:
            found = infer(self.network.detect, scaled.transpose(2, 0, 1)[None], np.array([scale], np.float32))[0]
        return found * [*own, *own, 1]


def choose(predictions: np.ndarray, min_score: float) -> np.ndarray:
    """Keep the predictions that are over `min_score` and survive Set NMS."""
    proposals, slots = np.nonzero(predictions[..., 4] > min_score)
    found = predictions[proposals, slots]
    return found[set_nms(found[:, :4], found[:, 4], proposals)]
