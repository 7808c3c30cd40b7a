"""Running the network on whole pictures."""

from dataclasses import dataclass

import cv2
import numpy as np
from mindspore import Tensor

from mszoo.common.text.detection import Detection

from .decode import Decoding, find_lines, find_strips, scaled_size
from .network import CTPN


@dataclass(frozen=True)
class Detector:
    network: CTPN
    decoding: Decoding

    def __call__(self, image: np.ndarray) -> list[Detection]:
        height, width = scaled_size(image.shape[:2], self.decoding)
        batch = np.ascontiguousarray(cv2.resize(image, (width, height)).transpose(2, 0, 1)[None])
        output = self.network(Tensor(batch)).asnumpy()[0].astype(np.float32, copy=False)
        strips = find_strips(output, self.decoding.strip_score)
        lines = find_lines(strips, (image.shape[1] / width, image.shape[0] / height), self.decoding)
        last = np.subtract(image.shape[1::-1], 1)
        return [Detection(np.minimum(line.points, last), line.score) for line in lines]
