"""Scoring a detector on labelled images, and showing what it finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mszoo.common.distributed import Ranks
from mszoo.toolkit.images import side_by_side

from .architecture import SHOWN_SCORE
from .detect import SCORE_FLOOR, Detector, Found
from .drawing import draw_boxes, draw_ground_truth
from .metrics import ImageResults, best_threshold, results_of, score
from .samples import BoxSample


def detect_all(detector: Detector, samples: Sequence[BoxSample], ranks: Ranks | None = None) -> list[ImageResults]:
    def find(sample: BoxSample) -> tuple[Found, tuple[int, ...]]:
        image = sample.read_image()
        return detector(image), image.shape[:2]

    found = (ranks or Ranks()).map(find, samples, "detecting")
    return [results_of(sample, *each) for sample, each in zip(samples, found, strict=True)]


@dataclass
class BoxValidation:
    """Scores a detector during training, and chooses its score threshold from the same detections."""

    detector: Detector
    samples: Sequence[BoxSample]
    ranks: Ranks
    results: Sequence[ImageResults] = ()

    def score(self) -> dict[str, object]:
        self.results = detect_all(self.detector, self.samples, self.ranks)
        return score(self.results, list(self.detector.classes))

    def thresholds(self, scores: Mapping[str, Any]) -> dict[str, float]:
        """Return the best threshold for the last call of `score`."""
        best = best_threshold(self.results)
        return {} if best is None else {"min_score": max(best, SCORE_FLOOR)}


def draw_predictions(detector: Detector, samples: Sequence[BoxSample]) -> dict[str, np.ndarray]:
    """Draw detections beside the ground truth."""
    images = {}
    for sample in samples[:4]:
        image = sample.read_image()
        found = draw_boxes(image, detector(image, SHOWN_SCORE))
        objects = {name: sample.objects_of(name) for name in detector.classes}
        images[sample.image_path.stem] = side_by_side([found, draw_ground_truth(image, objects, sample.ignored)])
    return images
