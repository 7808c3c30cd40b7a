"""Detect people in images or videos, and estimate the pose of each."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mszoo import crowd_det, simple_pose
from mszoo.toolkit.options import Argv, DeviceOptions, entry_point, parse, part_of
from mszoo.toolkit.predict import Annotated, MediaOptions, Source, annotate


@dataclass(frozen=True, kw_only=True)
class Config(MediaOptions, DeviceOptions):
    """Detect people and estimate their poses. For each input, write a copy with the skeletons drawn, and JSON."""

    detector_ckpt_path: Path | None = None
    """CrowdDet's weights or ONNX file. If the detector has several classes, only the class 'person' is used. Default:
    the shipped weights."""
    pose_ckpt_path: Path | None = None
    """SimplePose's weights or ONNX file. Default: the shipped weights."""
    min_score: float | None = None
    """The score threshold: only people with a higher score are kept. Default: the value in the detector's weights."""
    flip_test: bool = True
    """Flip test: average each person's heatmaps with those of the mirror image. This is more accurate, and takes twice
    as long."""


def find_people(config: Config) -> None:
    outputs, device = config.plan(), dataclasses.asdict(part_of(config, DeviceOptions))
    find_boxes = crowd_det.load(config.detector_ckpt_path, min_score=config.min_score, **device)
    if len(find_boxes.classes) > 1:
        find_boxes = find_boxes.only("person")
    find_poses = simple_pose.load(config.pose_ckpt_path, flip_test=config.flip_test, **device)

    def find(source: Source, image: np.ndarray) -> Annotated:
        people = find_boxes(image)
        poses = find_poses(image, [person.box for person in people])
        records = [
            {
                "file": str(source),
                "box": np.round(person.box, 1).tolist(),
                "score": round(person.score, 3),
                "joints": dict(zip(find_poses.skeleton.names, pose.joints.round(3).tolist(), strict=True)),
            }
            for person, pose in zip(people, poses, strict=True)
        ]
        return find_poses.draw(image, poses), records

    annotate(outputs, find, "people", config.frames, find_boxes.why_none, noun="person")


@entry_point
def main(argv: Argv) -> None:
    find_people(parse(Config, argv))
