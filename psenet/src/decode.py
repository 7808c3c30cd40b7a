"""From the network's logits to polygons in an image's own pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
import scipy  # which imports its parts on their first use, so that --help does not wait for them

from mszoo.toolkit.images import resized
from mszoo.toolkit.options import Rare
from mszoo.toolkit.text import MAX_INPUT_SIDE, Detection

from .expand import expand
from .scale import MAX_ENLARGEMENT

Fit = Literal["text", "short", "long", "square"]


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """The settings for how an image is scaled and which detections count. Checkpoints record them."""

    test_size: int = 736
    """The length of an image's side after scaling, in pixels. --fit chooses the side."""
    fit: Fit = "short"
    """How images are scaled. 'short': scale the shorter side to --test_size, and round both sides up to a multiple of
    32. 'long': scale the longer side to --test_size. 'square': like 'long', and then pad the image to a square. 'text':
    like 'short', but detect again at another scale if the words are very small or very large."""
    threshold: float = 0.0
    """The logit threshold: a pixel belongs to a mask if its logit is above this. A logit of 0 means a
    probability of 0.5, and a logit of 1 means a probability of 0.73."""
    min_seed_area: Rare[float] = 16
    """The minimum area of a text kernel that is expanded into a word, in pixels of the scaled image."""
    min_area: float = 16
    """The minimum area of a word, in pixels of the scaled image."""
    min_score: float = 0.85
    """The score threshold for a word. A word's score is the mean text probability of its pixels."""
    outline: Literal["quad", "polygon"] = "quad"
    """The shape of a detection. 'quad' is the minimum-area rotated rectangle. 'polygon' follows curved text."""
    decode_stride: Rare[Literal[1, 4]] = 1
    """The stride at which the kernels are expanded. 4 is faster than 1, and a little less precise."""


@dataclass(frozen=True)
class Region(Detection):
    area: float  # in pixels of the scaled image


def first_scale(sides: Sequence[float], decoding: Decoding) -> float:
    """Return the factor by which --test_size and --fit scale an image, before any of its words are known."""
    scale = decoding.test_size / (min if decoding.fit in ("text", "short") else max)(sides)
    return min(scale, MAX_ENLARGEMENT) if decoding.fit == "text" else scale


def largest_scale(sides: Sequence[float], decoding: Decoding) -> float:
    """Return the largest allowed scale. --fit text limits the area, not the long side, to suit long screenshots."""
    return MAX_INPUT_SIDE / (math.sqrt(max(sides) * max(min(sides), 32)) if decoding.fit == "text" else max(sides))


def prepare(image: np.ndarray, decoding: Decoding, scale: float | None = None) -> tuple[np.ndarray, tuple[int, int]]:
    """Return the network's input, and the height and width that it covers in the image's pixels."""
    sides = image.shape[:2]
    scale = min(scale or first_scale(sides, decoding), largest_scale(sides, decoding))
    if decoding.fit == "square":
        image = np.pad(image, ((0, max(sides) - sides[0]), (0, max(sides) - sides[1]), (0, 0)))
    multiple = 32 if decoding.fit in ("text", "short") else 1
    height, width = (math.ceil(max(round(side * scale), 1) / multiple) * multiple for side in image.shape[:2])
    return resized(image, (height, width)), (image.shape[0], image.shape[1])


def decode(logits: np.ndarray, covered: tuple[int, int], decoding: Decoding) -> list[Region]:
    cell_area = decoding.decode_stride**2
    labels = expand(logits > decoding.threshold, decoding.min_seed_area / cell_area)
    to_image = np.divide(covered, labels.shape)[::-1]
    detections = []
    for label, window in enumerate(scipy.ndimage.find_objects(labels), 1):
        if window is None:  # its seed was too small
            continue
        inside = labels[window] == label
        area, score = float(inside.sum() * cell_area), float(scipy.special.expit(logits[0][window][inside]).mean())
        if area >= decoding.min_area and score >= decoding.min_score:
            corner = (window[1].start, window[0].start)
            points = _polygon(inside, corner, decoding.outline) * to_image
            detections.append(Region(points.astype(int), score, area))
    return detections


def _polygon(inside: np.ndarray, corner: tuple[int, int], kind: str) -> np.ndarray:
    (contour,), _ = cv2.findContours(inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=corner)
    if kind == "quad" or len(contour) < 3:
        contour = cv2.boxPoints(cv2.minAreaRect(contour)).round(3)  # or 9.9999 would be truncated to 9
    points = contour.reshape(-1, 2)[:: -1 if cv2.contourArea(contour, oriented=True) < 0 else 1]
    return np.roll(points, -points.sum(axis=1).argmin(), axis=0)  # from the top left
