"""Datasets with the real ones' layouts, counts and image sizes. Their files are hard links to a few."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from mszoo.raft_gma.src.flow_files import write_flow
from mszoo.toolkit.demo.photos import photo

_MOST_LINKS = 30_000  # to one file


def fill(folder: Path, names: Iterable[str], height: int, width: int, is_flow: bool = False) -> None:
    folders = set()
    for index, name in enumerate(names):
        path = f"{folder}/{name}"
        if (parent := path.rpartition("/")[0]) not in folders:
            Path(parent).mkdir(parents=True, exist_ok=True)
            folders.add(parent)
        if index % _MOST_LINKS == 0:
            original = path
            if is_flow:
                write_flow(Path(path), np.ones((height, width, 2), np.float32))
            else:
                cv2.imwrite(path, cv2.resize(photo("coffee.png"), (width, height), interpolation=cv2.INTER_CUBIC))
        else:
            os.link(original, path)


def div2k(folder: Path, scale: float) -> None:
    numbers = range(1, 1 + round(800 * scale))
    fill(folder, (f"HR/{n:04d}.png" for n in numbers), 1356, 2040)
    fill(folder, (f"LR_bicubic/X2/{n:04d}x2.png" for n in numbers), 678, 1020)


def imagenet(folder: Path, scale: float) -> None:
    for split, count in (("train", 1300), ("val", 50)):
        names = (f"{split}/n{c:08d}/n{c:08d}_{n}.JPEG" for c in range(1000) for n in range(round(count * scale)))
        fill(folder, names, 375, 500)


def coco(folder: Path, scale: float) -> None:
    images, persons = round(118_000 * scale), round(150_000 * scale)
    fill(folder, (f"train2017/{n:012d}.jpg" for n in range(images)), 480, 640)
    joints = ["nose", *(f"{side}_{n}" for n in range(8) for side in ("left", "right"))]
    person = {"category_id": 1, "bbox": [100, 50, 200, 380], "area": 4e4, "segmentation": [[123.45, 234.56] * 25]}
    person["keypoints"] = [value for n in range(17) for value in (110 + 10 * n, 60 + 20 * n, 2)]
    content = {
        "categories": [{"id": 1, "name": "person", "keypoints": joints}],
        "images": [{"id": n, "file_name": f"{n:012d}.jpg", "width": 640, "height": 480} for n in range(images)],
        "annotations": [person | {"id": n, "image_id": n % images} for n in range(persons)],
    }
    (folder / "annotations").mkdir()
    (folder / "annotations/person_keypoints_train2017.json").write_text(json.dumps(content))


def sintel_pool(folder: Path, scale: float) -> None:
    frames = [f"scene{s}/frame_{n:04d}" for s in range(round(23 * scale)) for n in range(1, 47)]
    fill(folder, (f"Sintel/training/{part}/{f}.png" for part in ("clean", "final") for f in frames), 436, 1024)
    fill(folder, (f"Sintel/training/flow/{f}.flo" for f in frames if not f.endswith("46")), 436, 1024, is_flow=True)

    shots = [(f"TRAIN/A/{s:04d}", f"{n:04d}") for s in range(round(2239 * scale)) for n in range(6, 16)]
    fill(folder, (f"Things/frames_cleanpass/{scene}/left/{n}.png" for scene, n in shots), 540, 960)
    for way in ("Future", "Past"):
        names = (f"{scene}/into_{way.lower()}/left/OpticalFlowInto{way}_{n}_L.pfm" for scene, n in shots)
        fill(folder / "Things/optical_flow", names, 540, 960, is_flow=True)

    drives = range(round(200 * scale))
    fill(folder, (f"KITTI/training/image_2/{n:06d}_{t}.png" for n in drives for t in (10, 11)), 375, 1242)
    fill(folder, (f"KITTI/training/flow_occ/{n:06d}_10.png" for n in drives), 375, 1242, is_flow=True)

    frames = [f"{s:06d}_{n:04d}.png" for s in range(round(36 * scale)) for n in range(30)]
    fill(folder / "HD1K/hd1k_input/image_2", frames, 1080, 2560)
    fill(folder / "HD1K/hd1k_flow_gt/flow_occ", frames, 1080, 2560, is_flow=True)
