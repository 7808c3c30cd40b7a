"""Scoring a network on a set of annotations, from their own boxes or from a detector's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mszoo.common.datasets.images import side_by_side
from mszoo.common.datasets.splits import readable
from mszoo.common.distributed.ranks import Ranks
from mszoo.common.errors import UserError
from mszoo.common.files import write_json
from mszoo.common.log import log

from .coco import Annotations
from .drawing import draw_pose
from .estimate import MIN_CONFIDENCE, Estimator
from .layouts import Person, detected_persons, find_annotations, labelled_persons, read_split
from .metrics import coco_scores, pck
from .skeleton import COCO_NAMES, DEFAULT_SIGMA, Skeleton


@dataclass(frozen=True)
class HeldOut:
    truth: Annotations
    persons: Sequence[Person]
    boxes: Path | None  # the detector's file, if the boxes are not the true ones


def read_truth(path: Path) -> Annotations:
    return _warn_of_sigmas(read_split(path, "val"))


def _warn_of_sigmas(truth: Annotations) -> Annotations:
    if set(truth.skeleton.sigmas) == {DEFAULT_SIGMA}:
        log.warning("%s gives no `sigmas` for its joints, so AP is scored with %g for each", truth.path, DEFAULT_SIGMA)
    return truth


def find_held_out(root: Path, annotations: Path | None, boxes: Path | None, required: bool) -> HeldOut | None:
    path = find_annotations(root, "val", annotations)
    truth = read_split(path, "val", or_rest=required) if path else None
    if truth is None or not truth.images:
        if required or boxes:
            raise UserError(
                f"{root} has no annotations/person_keypoints_val2017.json, nor other labels of a val or test split; "
                "name the file to score against by --annotations (in train.py, --val_annotations)"
            )
        return None
    return as_held_out(root, truth, boxes)


def as_held_out(root: Path, truth: Annotations, boxes: Path | None) -> HeldOut:
    listed = detected_persons(root, truth, boxes) if boxes else labelled_persons(root, truth)
    persons = readable(listed, Person.read_image)
    # A picture that --skip_bad leaves out must not count as missed.
    wanted = listed if boxes else [each for each in truth.records if each["num_keypoints"] and not each["iscrowd"]]
    left = {each.image_id if isinstance(each, Person) else each["image_id"] for each in wanted}
    left -= {person.image_id for person in persons}
    return HeldOut(_warn_of_sigmas(truth.only(truth.images.keys() - left)), persons, boxes)


def check_joints(skeleton: Skeleton, held_out: HeldOut, named: bool = True) -> None:
    """Refuse held-out data whose joints are not the network's.

    `named` is false for weights whose joints were only guessed, and then only their number is compared.
    """
    own, theirs = skeleton.names, held_out.truth.skeleton.names
    if len(own) != len(theirs) or (named and own != theirs):
        kinds = ["COCO's" if names == COCO_NAMES else ", ".join(names) for names in (own, theirs)]
        raise UserError(
            f"the network's {len(own)} joints ({kinds[0]}) are not those of {held_out.truth.path} ({kinds[1]})"
        )


def evaluate(
    estimator: Estimator, held_out: HeldOut, ranks: Ranks | None = None, results_file: Path | None = None
) -> dict[str, object]:
    poses = estimator(held_out.persons, ranks)
    results = [pose.result() for pose in estimator.without_repeats(poses)]
    if results_file:
        write_json(results_file, results)
    # A detector's box belongs to no labelled person, so it has no pck.
    source = {"boxes": f"detected, {held_out.boxes.name}"} if held_out.boxes else {"pck": pck(poses), "boxes": "true"}
    return {**coco_scores(held_out.truth, results), **source, "persons": len(poses), "flip_test": estimator.mirrors}


def sample_pictures(estimator: Estimator, held_out: HeldOut) -> dict[str, np.ndarray]:
    """Draw a few estimates beside the truth, or alone if the boxes are a detector's."""
    pictures = {}
    for number, pose in enumerate(estimator(held_out.persons[:: len(held_out.persons) // 4 + 1])):
        image, truth = pose.person.read_image(), pose.person.joints
        drawn = [draw_pose(image, pose.joints[:, :2], pose.joints[:, 2] > MIN_CONFIDENCE, estimator.skeleton)]
        if truth is not None:
            drawn.append(draw_pose(image, truth[:, :2], truth[:, 2] > 0, estimator.skeleton))
        pictures[f"person_{number}"] = side_by_side(drawn)
    return pictures
