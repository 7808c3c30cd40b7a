"""Scoring a network on a set of annotations, from their own boxes or from a detector's."""

from pathlib import Path

import numpy as np

from mszoo.common.distributed import Ranks
from mszoo.common.files import write_json
from mszoo.toolkit.images import side_by_side

from .data import HeldOut
from .drawing import draw_pose
from .estimate import Estimator
from .metrics import coco_scores, pck


def evaluate(
    estimator: Estimator, held_out: HeldOut, ranks: Ranks | None = None, results_file: Path | None = None
) -> dict[str, object]:
    poses = estimator(held_out.persons, ranks)
    results = [pose.result() for pose in estimator.without_repeats(poses)]
    if results_file:
        write_json(results_file, results)
    # A detector's box belongs to no labelled person, so it has no pck.
    source = {"boxes": f"detected, {held_out.boxes.name}"} if held_out.boxes else {"pck": pck(poses), "boxes": "true"}
    return {
        **coco_scores(held_out.ground_truth, results),
        **source,
        "persons": len(poses),
        "flip_test": estimator.mirrors,
    }


def draw_predictions(estimator: Estimator, held_out: HeldOut) -> dict[str, np.ndarray]:
    """Draw a few estimates beside the ground truth, or alone if the boxes are a detector's."""
    images = {}
    for number, pose in enumerate(estimator(held_out.persons[:: len(held_out.persons) // 4 + 1])):
        image, ground_truth = pose.person.read_image(), pose.person.joints
        drawn = [estimator.draw(image, pose)]
        if ground_truth is not None:
            drawn.append(draw_pose(image, ground_truth[:, :2], ground_truth[:, 2] > 0, estimator.skeleton))
        images[f"person_{number}"] = side_by_side(drawn)
    return images
