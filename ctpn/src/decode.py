"""From the network's output to text proposals, and from those to lines."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy  # which imports its parts on their first use, so that --help does not wait for them

from mszoo.toolkit.options import Rare
from mszoo.toolkit.text import MAX_INPUT_SIDE, Detection

from .anchors import STRIDE, Anchors, column_anchors, decode, heights, ious, overlaps

MIN_HEIGHT = 8  # pixels of the scaled image
NMS_IOU = 0.2
MIN_OVERLAP = MIN_LIKENESS = 0.7  # of two text proposals in a line: their shared height, and the lower over the higher
MAX_MARGINS = 4  # pixels; inside a line the predicted margins are near zero, so wider ones mark its end
MIN_ASPECT = 0.5  # of a line: its width over its height


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """The settings for how an image is scaled and which detections count. Checkpoints record them."""

    test_size: tuple[int, int] = (576, 960)
    """The height and width that images are scaled to."""
    fit: Literal["stretch", "keep", "long"] = "stretch"
    """How images are scaled. 'stretch': resize to exactly --test_size. 'keep': scale the short side to the smaller
    number of --test_size. 'long': scale the long side to the larger number. 'keep' and 'long' do not change the aspect
    ratio."""
    strip_score: float = 0.7
    """The score threshold for a text proposal."""
    min_score: float = 0.9
    """The score threshold for a line. A line's score is the mean score of its text proposals."""
    max_gap: Rare[int] = 60
    """The largest distance between neighbouring text proposals of a line, in pixels of the scaled image. A large value
    can join separate columns of text."""
    min_strips: Rare[int] = 2
    """The minimum number of text proposals (16 pixels each) in a line. 1 keeps narrow single characters."""


@dataclass(frozen=True)
class Proposals:
    columns: np.ndarray  # ascending
    spans: np.ndarray  # top and bottom
    scores: np.ndarray
    margins: np.ndarray  # the pixels without text at the left and at the right


def scaled_size(sides: tuple[int, ...], decoding: Decoding) -> tuple[int, int]:
    """Return the height and width at which the network sees an image."""
    if decoding.fit == "stretch":
        return decoding.test_size
    side_of = max if decoding.fit == "long" else min
    scale = min(side_of(decoding.test_size) / side_of(sides), MAX_INPUT_SIDE / max(sides))
    height, width = (max(round(side * scale / STRIDE), 1) * STRIDE for side in sides)
    return height, width


def find_proposals(
    output: np.ndarray, min_score: float, anchors: Anchors = "exact", side_refinement: bool = False
) -> Proposals:
    """Decode an output of (rows, columns, anchors, 6) into the proposals that score over `min_score`.

    Proposals of different columns never overlap, so non-maximum suppression runs on each column alone.
    """
    rows, columns = output.shape[:2]
    output = output.swapaxes(0, 1).reshape(columns, -1, 6)
    scores = scipy.special.expit(output[..., 1] - output[..., 0])
    spans = decode(output[..., 3::2], column_anchors(rows, anchors)).clip(0, rows * STRIDE)
    kept = []
    for column, passes in enumerate((scores > min_score) & (heights(spans) >= MIN_HEIGHT)):
        left = np.flatnonzero(passes)
        left = left[np.argsort(-scores[column, left], kind="stable")]
        while len(left):
            kept.append((column, left[0]))
            left = left[ious(spans[column, left[:1]], spans[column, left])[0] <= NMS_IOU]
    index = tuple(np.array(kept, int).reshape(-1, 2).T)
    margins = STRIDE * output[index][:, 2::2].clip(0, 1) if side_refinement else np.zeros((len(kept), 2))
    return Proposals(index[0], spans[index], scores[index], margins)


def connect(proposals: Proposals, max_gap: int) -> list[list[int]]:
    """Link proposals into chains of indices, from left to right. A proposal without a neighbour is a chain too."""
    tall = heights(proposals.spans)

    def nearest(index: int, direction: int) -> np.ndarray:
        for distance in range(1, min(max_gap, MAX_INPUT_SIDE) // STRIDE + 1):
            column = proposals.columns[index] + direction * distance
            others = np.arange(*np.searchsorted(proposals.columns, (column, column + 1)))
            lower, higher = np.minimum(tall[others], tall[index]), np.maximum(tall[others], tall[index])
            shared = overlaps(proposals.spans[[index]], proposals.spans[others])[0]
            if (alike := (shared >= MIN_OVERLAP * lower) & (lower >= MIN_LIKENESS * higher)).any():
                return others[alike]
        return np.array([], int)

    def distance_between(left: int, right: int) -> float:
        """Measure between two proposals' columns, and add the parts of them that have no text."""
        columns = proposals.columns[right] - proposals.columns[left]
        return float(STRIDE * columns + proposals.margins[left, 1] + proposals.margins[right, 0])

    successors = {}
    for index in range(len(tall)):
        if len(candidates := nearest(index, 1)):
            best = int(candidates[proposals.scores[candidates].argmax()])
            is_mutual = proposals.scores[index] >= proposals.scores[nearest(best, -1)].max()
            if is_mutual and distance_between(index, best) <= max_gap + MAX_MARGINS:
                successors[index] = best
    chains = [[first] for first in sorted(set(range(len(tall))) - set(successors.values()))]
    for chain in chains:
        while chain[-1] in successors:
            chain.append(successors[chain[-1]])
    return chains


def find_lines(proposals: Proposals, scale: tuple[float, float], decoding: Decoding) -> list[Detection]:
    """Join text proposals into lines of text. `scale` takes x and y from the scaled image to the original."""
    lines = []
    for chain in connect(proposals, decoding.max_gap):
        columns, spans, score = proposals.columns[chain], proposals.spans[chain], float(proposals.scores[chain].mean())
        if len(chain) > 1:  # straight lines through the tops and the bottoms, at the two ends
            slopes, offsets = np.polyfit(columns, spans, 1)
            spans = columns[[0, -1], None] * slopes + offsets
        left, right, top, bottom = columns[0] * STRIDE, (columns[-1] + 1) * STRIDE, spans[:, 0].min(), spans[:, 1].max()
        long_enough = right - left >= decoding.min_strips * STRIDE and right - left > MIN_ASPECT * (bottom - top)
        left, right = left + proposals.margins[chain[0], 0], right - proposals.margins[chain[-1], 1]
        if long_enough and score > decoding.min_score:
            x0, y0 = round(left * scale[0]), max(round(top * scale[1]), 0)
            x1, y1 = max(round(right * scale[0]) - 1, x0), max(round(bottom * scale[1]) - 1, y0)  # the last pixel
            lines.append(Detection(np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]]), score))
    return lines
