"""Scoring a network on a set of annotations, from their own boxes or from a detector's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mszoo.common.distributed import Ranks
from mszoo.common.errors import UserError
from mszoo.common.files import write_json
from mszoo.common.log import log
from mszoo.toolkit.data import Origin, Split, choose_validation, readable
from mszoo.toolkit.images import side_by_side

from .coco import Annotations
from .config import Config, EvalConfig
from .drawing import draw_pose
from .estimate import MIN_CONFIDENCE, Estimator
from .metrics import coco_scores, pck
from .persons import (
    Person,
    detected_persons,
    divide,
    find_annotations,
    labelled_persons,
    read_split,
    training_annotations,
)
from .skeleton import COCO_NAMES, DEFAULT_SIGMA, Skeleton


@dataclass(frozen=True)
class HeldOut:
    truth: Annotations
    persons: Sequence[Person]
    boxes: Path | None  # the detector's file, if the boxes are not the true ones


def find_data(root: Path, config: Config) -> tuple[list[Annotations], HeldOut | None, Origin]:
    """Return the annotations that train.py trains on, what it validates on, and where that comes from."""
    files, eval_dir = training_annotations(root, config.labels), config.eval_data_dir or root

    def divide_file(fraction: float) -> tuple[list[Annotations], Annotations | None]:
        if len(files) > 1:
            raise UserError("--val_fraction divides one training file, and --labels names several")
        training, truth = divide(files[0], fraction, config.split_version)
        return [training], truth

    def find(split: Split) -> Annotations | None:
        if config.eval_data_dir or config.eval_labels:
            return require_truth(eval_dir, config.eval_labels, split)
        return _find_truth(root, None, split)

    training, truth, origin = choose_validation(config, files, divide_file, find)
    if truth is None and config.boxes:
        raise _no_truth(root)
    return training, as_held_out(eval_dir, truth, config.boxes) if truth else None, origin


def scored_truth(root: Path, config: EvalConfig) -> Annotations:
    """Return the ground truth that eval.py scores against."""
    if not config.val_fraction:
        return require_truth(root, config.labels, config.split or "val")
    if config.split == "test" and (test := _find_truth(root, None, "test")):
        return test
    (annotations,) = training_annotations(root, [config.labels] if config.labels else [])
    return divide(annotations, config.val_fraction, config.split_version)[1]


def require_truth(root: Path, annotations: Path | None, split: Split = "val") -> Annotations:
    """Return the ground truth of the val or the test split. They stand in for each other."""
    order: tuple[Split, ...] = (split, "test" if split == "val" else "val")
    for each in order:
        if truth := _find_truth(root, annotations, each, or_rest=True):
            return truth
    raise _no_truth(root)


def _find_truth(root: Path, annotations: Path | None, split: Split, or_rest: bool = False) -> Annotations | None:
    path = find_annotations(root, split, annotations)
    truth = read_split(path, split, or_rest) if path else None
    return truth if truth and truth.images else None


def _no_truth(root: Path) -> UserError:
    return UserError(
        f"{root} has no annotations/person_keypoints_val2017.json, nor other labels of a val or test split; "
        "name the file to score against by --labels (in train.py, --eval_labels)"
    )


def warn_of_sigmas(truth: Annotations) -> Annotations:
    if set(truth.skeleton.sigmas) == {DEFAULT_SIGMA}:
        log.warning("%s gives no `sigmas` for its joints, so AP is scored with %g for each", truth.path, DEFAULT_SIGMA)
    return truth


def as_held_out(root: Path, truth: Annotations, boxes: Path | None) -> HeldOut:
    listed = detected_persons(root, truth, boxes) if boxes else labelled_persons(root, truth)
    persons = readable(listed, Person.read_image)
    # A picture that --skip_bad leaves out must not count as missed.
    wanted = listed if boxes else [each for each in truth.records if each["num_keypoints"] and not each["iscrowd"]]
    left = {each.image_id if isinstance(each, Person) else each["image_id"] for each in wanted}
    left -= {person.image_id for person in persons}
    return HeldOut(warn_of_sigmas(truth.only(truth.images.keys() - left)), persons, boxes)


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
