"""Demo data: crowds of drawn figures on photographs, laid out and labelled as CrowdHuman is.

Most figures stand in pairs whose boxes overlap by over a half, so that ordinary NMS would remove one of the two.
"""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from mszoo.toolkit.demo import HELD_OUT_PHOTOS, TRAINING_PHOTOS, background, photo

SIDE = 128
_SPLITS = (("train", TRAINING_PHOTOS, 600), ("val", HELD_OUT_PHOTOS, 60))
# Outlines in shares of the figure's box.
_LEGS = ((0.2, 0.55), (0.8, 0.55), (0.88, 1), (0.6, 1), (0.5, 0.7), (0.4, 1), (0.12, 1))
_SHIRT = ((0.2, 0.22), (0.8, 0.22), (1, 0.52), (0.8, 0.52), (0.8, 0.6), (0.2, 0.6), (0.2, 0.52), (0, 0.52))
_HEAD = tuple((0.5 + 0.24 * np.cos(turn), 0.11 + 0.11 * np.sin(turn)) for turn in np.arange(12) * np.pi / 6)


def write_demo_data(folder: Path) -> None:
    (folder / "Images").mkdir()
    for split, (name, photo_names, count) in enumerate(_SPLITS):
        photos, lines = [photo(each) for each in photo_names], []
        for number in range(count):
            image, boxes = draw_crowd(photos, np.random.default_rng([split, number]))
            Image.fromarray(image).save(folder / "Images" / f"{split},{number:04}.jpg", quality=92)
            lines.append(json.dumps({"ID": f"{split},{number:04}", "gtboxes": boxes}) + "\n")
        (folder / f"annotation_{name}.odgt").write_text("".join(lines))


def draw_crowd(photos: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """Return an image, and the `gtboxes` of its line."""
    image, owners = background(photos, (SIDE, SIDE), rng), np.zeros((SIDE, SIDE), np.uint8)
    boxes, heads = _places(rng), []
    for number, box in enumerate(boxes, 1):
        skin = np.array([235, 190, 150]) * rng.uniform(0.5, 1.05)
        for shape, colour in ((_LEGS, rng.uniform(0, 200, 3)), (_SHIRT, rng.uniform(40, 255, 3)), (_HEAD, skin)):
            outline = np.rint(box[:2] + np.multiply(shape, box[2:] - 1)).astype(np.int32)
            cv2.fillPoly(image, [outline], colour.tolist())
            cv2.polylines(image, [outline], True, (20, 20, 20))
            cv2.fillPoly(owners, [outline], number)
        heads.append(cv2.boundingRect(outline))
    visible = [cv2.boundingRect(np.uint8(owners == number)) for number in range(1, len(boxes) + 1)]
    labels = zip(boxes, visible, heads, strict=True)
    return image, [{"tag": "person", "fbox": full.tolist(), "vbox": seen, "hbox": head} for full, seen, head in labels]


def _places(rng: np.random.Generator) -> list[np.ndarray]:
    """Return x, y, width and height of each figure, from the back to the front."""
    boxes = []
    for left in rng.permutation([2, 44, 86])[: rng.integers(2, 4)]:
        height = rng.uniform(48, 76)
        sides = np.array([height * rng.uniform(0.4, 0.46), height])
        corner = np.array([left + rng.uniform(0, 8), rng.uniform(6, SIDE - height - 6)])
        if rng.random() < 0.7:
            step = rng.choice([-1, 1]) * rng.uniform(0.18, 0.3), rng.uniform(-0.08, 0.02)
            boxes.append([*corner + step * sides, *sides])
        boxes.append([*corner, *sides])
    return list(np.rint(boxes).astype(int))
