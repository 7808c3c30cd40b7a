"""Training samples. All have one shape, and bring every random number that the step needs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mszoo.toolkit.data import Sample
from mszoo.toolkit.images import image_size, jitter_colours, read_warped

from .anchors import anchor_levels, sample_anchors
from .boxes import area
from .config import Config
from .drawing import draw_truth
from .samples import BLANK, BoxSample, scale_for

_LEAST_LEFT = 0.3  # a person of whom the crop leaves a smaller fraction becomes an ignore region
_TO_LAST_PIXEL = np.array([0, 0, -1, -1])  # see coding.py


class Crops:
    def __init__(self, samples: Sequence[BoxSample], config: Config) -> None:
        self.samples, self.config = samples, config
        # Room for the fullest image, so that no person is dropped and then taught as background.
        self.room = max([2, *(len(sample.persons) + len(sample.ignored) for sample in samples)])

    def __len__(self) -> int:
        return len(self.samples)

    def sample(self, index: int, rng: np.random.Generator) -> Sample:
        """Return the arguments of DetectionLoss, for one image."""
        sample, config = self.samples[index], self.config
        size = np.array(image_size(sample.image_path, sample.upright)[::-1])
        scale = scale_for(tuple(size), config.test_size) * (1 + config.scale_jitter) ** rng.uniform(-1, 1)
        window, scaled = np.array(config.crop_size[::-1]), size * scale
        corner, flipped = rng.uniform(0, np.maximum(scaled - window, 0)), rng.random() < 0.5

        gain = np.array([-scale if flipped else scale, scale])
        offset = np.array([scaled[0] * flipped, 0]) - corner
        matrix = np.column_stack([np.diag(gain), offset + (gain - 1) / 2])  # it moves pixels' centres, not corners
        image = read_warped(sample.image_path, sample.upright, matrix, config.crop_size, BLANK)
        width, height = np.minimum(np.ceil(scaled), window).astype(int)
        strength = config.colour_jitter
        image[:height, :width] = jitter_colours(image[:height, :width], rng, strength, strength, strength, 0)

        # A box may leave the image, but it ends where the crop cuts the image.
        limits = np.where(corner > 0, 0, -np.inf), np.where(scaled > window, window, np.inf)
        persons, ignored = _cut(_moved(sample.persons, gain, offset), _moved(sample.ignored, gain, offset), *limits)
        ground_truth, kinds = np.zeros((self.room, 4), np.float32), np.zeros(self.room, np.float32)
        ground_truth[: len(persons) + len(ignored)] = np.vstack([persons, ignored])
        kinds[: len(persons) + len(ignored)] = [1] * len(persons) + [-1] * len(ignored)

        candidates = config.proposals + self.room
        draws = ((rng.permutation(candidates) + 1) / (candidates + 1)).astype(np.float32)
        anchors = sample_anchors(anchor_levels(*config.crop_size, config.anchor_size), persons, (height, width), rng)
        return image.transpose(2, 0, 1), np.array([scale], np.float32), ground_truth, kinds, draws, *anchors

    def files(self) -> list[Path]:
        return [sample.image_path for sample in self.samples]

    def draw(self, sample: Sample) -> np.ndarray:
        image, _, ground_truth, kinds, *_ = sample
        boxes = ground_truth - _TO_LAST_PIXEL
        return draw_truth(image.transpose(1, 2, 0), boxes[kinds > 0], boxes[kinds < 0])


def _moved(boxes: np.ndarray, gain: np.ndarray, offset: np.ndarray) -> np.ndarray:
    return np.sort(boxes.reshape(-1, 2, 2) * gain + offset, axis=1).reshape(-1, 4)


def _cut(persons: np.ndarray, ignored: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the persons and ignore regions that have a pixel between the limits, each up to its last pixel."""
    cut, ignored = (boxes.clip(np.tile(low, 2), np.tile(high, 2)) for boxes in (persons, ignored))
    enough = area(cut) >= _LEAST_LEFT * area(persons)
    persons, ignored = cut[enough] + _TO_LAST_PIXEL, np.vstack([cut[~enough], ignored]) + _TO_LAST_PIXEL
    persons, ignored = (boxes[(boxes[:, 2:] >= boxes[:, :2]).all(axis=1)] for boxes in (persons, ignored))
    return persons, ignored
