"""Scoring a detector on labelled pictures, and showing what it finds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mszoo.common.distributed import Ranks
from mszoo.toolkit.images import side_by_side

from .architecture import SHOWN_SCORE
from .detect import SCORE_FLOOR, Detector
from .drawing import draw_boxes, draw_truth
from .metrics import result_of, score
from .samples import BoxSample


def evaluate(detector: Detector, scenes: Sequence[BoxSample], ranks: Ranks | None = None) -> dict[str, object]:
    def find(scene: BoxSample) -> tuple[np.ndarray, tuple[int, ...]]:
        image = scene.read_image()
        return detector(image), image.shape[:2]

    found = (ranks or Ranks()).map(find, scenes, "detecting")
    return score([result_of(scene, *each) for scene, each in zip(scenes, found, strict=True)])


def best_threshold(scores: Mapping[str, Any]) -> dict[str, float]:
    """Return the lowest score of a box under which the boxes agreed best with the truth, if they agreed at all."""
    return {"min_score": max(scores["ji_threshold"], SCORE_FLOOR)} if scores["ji"] else {}


def sample_pictures(detector: Detector, scenes: Sequence[BoxSample]) -> dict[str, np.ndarray]:
    """Draw detections beside the truth."""
    pictures = {}
    for scene in scenes[:4]:
        image = scene.read_image()
        found = draw_boxes(image, detector(image, SHOWN_SCORE)[:, :4])
        pictures[scene.image_path.stem] = side_by_side([found, draw_truth(image, scene.persons, scene.ignored)])
    return pictures
