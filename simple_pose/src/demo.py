"""Demo data: articulated figures drawn onto photographs, laid out and labelled as COCO is."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mszoo.common.files import write_json
from mszoo.toolkit.demo import HELD_OUT_PHOTOS, TRAINING_PHOTOS, background, photo

from .skeleton import COCO_NAMES, Skeleton

SIDE = 160
_SPLITS = (("train2017", TRAINING_PHOTOS, 1000), ("val2017", HELD_OUT_PHOTOS, 64))
# In lengths of the trunk, from between the hips. The figure faces us, so its left is to the right.
_HEAD = {0: (0, -1.3), 1: (0.1, -1.42), 3: (0.24, -1.36)}
_LIMBS = ((5, (0.33, -1), 0.55, 120), (11, (0.2, 0), 0.65, 45))  # first joint, its place, bones' length, reach


def write_demo_data(folder: Path) -> None:
    links = (np.array(Skeleton.guess(len(COCO_NAMES)).links) + 1).tolist()
    category = {"id": 1, "name": "person", "keypoints": COCO_NAMES, "skeleton": links}
    for seed, (split, names, count) in enumerate(_SPLITS):
        (folder / split).mkdir()
        photos, images, annotations = [photo(name) for name in names], [], []
        for number in range(1, count + 1):
            image, record = draw_figure(photos, np.random.default_rng([seed, number]))
            Image.fromarray(image).save(folder / split / f"{number:012d}.jpg", quality=90)
            images.append({"id": number, "file_name": f"{number:012d}.jpg", "width": SIDE, "height": SIDE})
            annotations.append({"id": number, "image_id": number, "category_id": 1, "iscrowd": 0, **record})
        content = {"images": images, "annotations": annotations, "categories": [category]}
        write_json(folder / f"annotations/person_keypoints_{split}.json", content)


def draw_figure(photos: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, dict[str, object]]:
    """Return an image, and its figure's `keypoints`, `bbox` and `area`."""
    trunk, lean = rng.uniform(26, 38), rng.uniform(-0.3, 0.3)
    turn = np.array([[np.cos(lean), np.sin(lean)], [-np.sin(lean), np.cos(lean)]])
    joints = np.rint(_pose(rng) @ turn * trunk + SIDE / 2 + rng.uniform(-8, 8, 2)).astype(np.int32)
    shirt, trousers, skin = rng.integers(0, 256, (3, 3)).tolist()
    layer, thick = np.zeros((SIDE, SIDE, 4), np.uint8), round(trunk / 4)
    cv2.fillPoly(layer, [joints[[5, 6, 12, 11]]], (*shirt, 255))
    for joint, colour in (
        (11, trousers),
        (12, trousers),
        (13, trousers),
        (14, trousers),
        (5, shirt),
        (6, shirt),
        (7, skin),
        (8, skin),
    ):
        cv2.line(layer, joints[joint], joints[joint + 2], (*colour, 255), thick)
    cv2.circle(layer, (joints[3] + joints[4]) // 2, round(trunk * 0.27), (*skin, 255), cv2.FILLED)
    for joint, colour in ((0, [220, 40, 40]), (1, [0, 0, 0]), (2, [0, 0, 0])):
        cv2.circle(layer, joints[joint], 2, (*colour, 255), cv2.FILLED)

    image = np.where(layer[..., 3:], layer[..., :3], background(photos, (SIDE, SIDE), rng))
    keypoints = np.column_stack([joints, np.full(len(joints), 2)]).ravel().tolist()
    return image, {
        "keypoints": keypoints,
        "bbox": cv2.boundingRect(layer[..., 3]),
        "area": int(layer[..., 3].sum() / 255),
    }


def _pose(rng: np.random.Generator) -> np.ndarray:
    joints = np.zeros((len(COCO_NAMES), 2))
    for right, outward in enumerate((np.array([1, 1]), np.array([-1, 1]))):
        for joint, place in _HEAD.items():
            joints[joint + right * (joint > 0)] = place * outward
        for first, place, length, reach in _LIMBS:
            joints[first + right], angle = place * outward, 0.0
            for joint, (least, most) in ((first + right, (5, reach)), (first + right + 2, (-reach / 2, reach / 2))):
                angle += np.radians(rng.uniform(least, most))
                joints[joint + 2] = joints[joint] + length * outward * (np.sin(angle), np.cos(angle))
    return joints
