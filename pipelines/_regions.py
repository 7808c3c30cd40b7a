"""Joining the words of a line into regions. A region is read as one crop, with the punctuation between its words."""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np

from mszoo.toolkit.text import find_lines, level_boxes

# These are in multiples of the words' height.
_WIDEST_SPACE = 1.0
_TALLEST_REGION = 1.3  # a line that bends more is cut, or its crop would show the next line too


def find_regions(words: Sequence[np.ndarray], tilt: float) -> list[list[np.ndarray]]:
    """Return the lines in reading order, each as the polygons of its regions."""
    boxes, lines = level_boxes(words, tilt), []
    for line in find_lines(boxes):
        regions = [[words[line[0]]]]
        for before, index in itertools.pairwise(line):
            gap, region = boxes[index, 0] - boxes[before, 2], [*regions[-1], words[index]]
            if gap < _WIDEST_SPACE * thickness(region) and thickness(region) < _TALLEST_REGION * _tallest(region):
                regions[-1] = region
            else:
                regions.append([words[index]])
        lines.append([_rectangle(region) for region in regions])
    return lines


def thickness(words: Sequence[np.ndarray]) -> float:
    """Return the shorter side of the minimum-area rectangle around the words, in pixels."""
    return min(cv2.minAreaRect(np.concatenate(words).astype(np.float32))[1]) + 1


def _tallest(words: Sequence[np.ndarray]) -> float:
    return max(thickness([word]) for word in words)


def _rectangle(words: Sequence[np.ndarray]) -> np.ndarray:
    return cv2.boxPoints(cv2.minAreaRect(np.concatenate(words).astype(np.float32)))
