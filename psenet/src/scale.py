"""The scale at which the network sees an image."""

from collections.abc import Iterable

import cv2
import numpy as np

SMALL_HEIGHT, GOOD_HEIGHT, LARGE_HEIGHT = 15, 21, 120  # of words, in pixels of the scaled image
MAX_ENLARGEMENT = 3  # beyond this, an image shows no more detail


def zoom_to_text(polygons: Iterable[np.ndarray], scale: float) -> float:
    """Return a better scale for an image with these words, or `scale` itself if it is good enough.

    If 30% of the words are under SMALL_HEIGHT, the new scale makes 70% of the words at least GOOD_HEIGHT high.
    If the median word is over LARGE_HEIGHT, the new scale makes it half of LARGE_HEIGHT high.
    """
    heights = [min(cv2.minAreaRect(points.astype(np.float32))[1]) + 1 for points in polygons]
    if not heights:
        return scale
    # The small print decides, but not a few specks.
    small, middle = np.quantile(heights, (0.3, 0.5))
    if small * scale < SMALL_HEIGHT:
        return max(min(GOOD_HEIGHT / small, MAX_ENLARGEMENT), scale)
    return min(LARGE_HEIGHT / 2 / middle, scale) if middle * scale > LARGE_HEIGHT else scale
