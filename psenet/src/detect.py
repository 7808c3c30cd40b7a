"""Running the network on whole pictures, and drawing what it finds."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from mindspore import Tensor

from .decode import Decoding, Detection, decode, prepare
from .network import PSENet

GREEN = (0, 220, 0)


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

    def __call__(self, image: np.ndarray) -> list[Detection]:
        return decode(*self.logits(image), self.decoding)


def draw(image: np.ndarray, outlines: Iterable[np.ndarray], colour: tuple[int, int, int] = GREEN) -> np.ndarray:
    thickness = max(round(max(image.shape) / 640), 1)
    polygons = [points.astype(np.int32) for points in outlines]
    return cv2.polylines(image.copy(), polygons, True, colour, thickness, cv2.LINE_AA)
