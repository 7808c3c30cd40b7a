"""From words' polygons to the masks that the network learns."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import pyclipper

from mszoo.toolkit.text import Word

MAX_SHRINK = 20  # pixels


def shrink(polygon: np.ndarray, ratio: float) -> np.ndarray:
    """Move the edges of an integer polygon inward, to leave about `ratio` of its size. If nothing is left, keep it."""
    area, perimeter = cv2.contourArea(polygon), cv2.arcLength(polygon, closed=True)
    distance = min(math.floor(area * (1 - ratio**2) / (perimeter + 0.001) + 0.5), MAX_SHRINK)
    clipper = pyclipper.PyclipperOffset()
    clipper.AddPath(polygon.tolist(), pyclipper.JT_ROUND, pyclipper.ET_CLOSEDPOLYGON)
    pieces = clipper.Execute(-distance)
    return np.array(pieces[0], np.int32) if pieces and len(pieces[0]) > 2 else polygon


def draw_targets(
    words: Sequence[Word], size: tuple[int, int], kernel_num: int, min_scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return uint8 kernels (kernel_num, height, width), the whole text first, and a mask that is 0 on ignored words."""
    kernels, mask = np.zeros((kernel_num, *size), np.uint8), np.ones(size, np.uint8)
    for word in words:
        polygon = word.points.astype(np.int32)
        if (polygon.max(axis=0) < 0).any() or (polygon.min(axis=0) >= size[::-1]).any():
            continue
        cv2.drawContours(kernels[0], [polygon], -1, 1, cv2.FILLED)
        if word.ignored:
            cv2.drawContours(mask, [polygon], -1, 0, cv2.FILLED)
        for level in range(1, kernel_num):
            ratio = 1 - (1 - min_scale) / (kernel_num - 1) * level
            cv2.drawContours(kernels[level], [shrink(polygon, ratio)], -1, 1, cv2.FILLED)
    return kernels, mask
