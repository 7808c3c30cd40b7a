"""What a text detector's `load` returns: its polygons, inside the image and in reading order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..images.files import ImageLike, as_rgb
from .detection import Detect, Detection


@dataclass(frozen=True)
class TextFinder:
    detect: Detect
    why_none: Callable[[np.ndarray], str] | None = None  # names the threshold that has left an RGB array empty

    def __call__(self, image: ImageLike) -> list[Detection]:
        """Find the text in a uint8 RGB array, a Pillow image or a file."""
        pixels = as_rgb(image)
        last = np.subtract(pixels.shape[1::-1], 1)
        return in_reading_order([Detection(each.points.clip(0, last), each.score) for each in self.detect(pixels)])


def in_reading_order(detections: Sequence[Detection]) -> list[Detection]:
    """Sort into lines from the top, and each line from the left. Columns are not told apart.

    A word joins the line whose last word shares most of its height, so a line may slope.
    """
    lines: list[list[Detection]] = []
    last_spans = np.zeros((0, 2))  # the top and the bottom of each line's last word
    for word in sorted(detections, key=lambda each: each.points[:, 0].min()):
        top, bottom = word.points[:, 1].min(), word.points[:, 1].max() + 1
        shared = np.minimum(last_spans[:, 1], bottom) - np.maximum(last_spans[:, 0], top)
        overlaps = shared / np.minimum(last_spans[:, 1] - last_spans[:, 0], bottom - top)
        if overlaps.max(initial=0) > 0.5:
            lines[overlaps.argmax()].append(word)
            last_spans[overlaps.argmax()] = top, bottom
        else:
            lines.append([word])
            last_spans = np.vstack([last_spans, (top, bottom)])
    lines.sort(key=lambda line: line[0].points[:, 1].mean())
    return [word for line in lines for word in line]
