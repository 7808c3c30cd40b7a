"""Finding a dataset's annotation files and pictures, and listing the persons in them."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.common.errors import UserError, listing
from mszoo.common.log import log, warn_once
from mszoo.toolkit.data import Packed, Split, choose_split, hold_out, keep_good, named_split, splits_of
from mszoo.toolkit.images import image_size, is_hidden, read_rgb
from mszoo.toolkit.labels import as_size, find_settings, format_of, read_yaml

from .coco import Annotations, Record, read_annotations, read_boxes
from .skeleton import Skeleton
from .yolo import read_yolo_pose

# These hold the name of a split by chance.
_ORDINARY_WORDS = re.compile("(arri|carni|festi|inter|survi)val|val(ley|ue|ve)|(con|re)strain")


@dataclass(frozen=True, slots=True)
class Person:
    """A box in a picture, with the joints if they are labelled."""

    image_path: Path
    box: Sequence[float]  # x, y, width, height
    joints: np.ndarray | None = None  # (joints, 3): x, y, and 0 if unlabelled, 1 if hidden, 2 if visible
    score: float = 1.0
    image_id: Any = None
    category_id: int = 1
    size: tuple[int, int] | None = None  # the picture's width and height, as the labels give them

    def orientation(self) -> tuple[bool, tuple[int, int]]:
        """Return whether the labels follow the picture's EXIF rotation, and the height and width that it then has.

        They do, unless their size shows that they were made on the picture as it is stored.
        """
        for upright in (True, False):
            height, width = image_size(self.image_path, upright)
            if self.size in (None, (width, height)):
                return upright, (height, width)
        raise UserError(
            f"{self.image_path} is {(width, height)}, but was labelled at {self.size}; was it scaled since?"
        )

    def read_image(self) -> np.ndarray:
        return read_rgb(self.image_path, self.orientation()[0])


def find_annotations(root: Path, split: Split, given: Path | None = None) -> Path | None:
    """Find the annotation file of `split`. `given` may be a bare name in the annotations folder."""
    if given:
        return next((path for path in (given, root / "annotations" / given, root / given) if path.is_file()), given)
    files = [path for folder in _folders(root) for path in sorted(folder.glob("*.[jJ][sS][oO][nN]"))]
    files = [
        path for path in files if not is_hidden(path.name) and not re.search("detection|image_info", path.name.lower())
    ]
    if "COCO" not in map(format_of, files) and (sets := [f for f in find_settings(root) if read_yaml(f).joints]):
        files = [file for file in sets if len(file.parts) == len(sets[0].parts)]  # CVAT exports each split by itself
        if len(files) == 1 or files[0].stem == "data" != files[1].stem:
            return files[0]
    named = choose_split(_splits(files, root), split)
    for wanted in (f"person_keypoints_{split}2017.json", "keypoint", ""):
        if len(found := [path for path in named if wanted in path.name.lower()]) > 1:
            raise UserError(f"{root} has several {split} files: {listing([path.name for path in found])}; name one")
        if found:
            return found[0]
    return None


def read_split(path: Path, split: Split, or_rest: bool = False) -> Annotations:
    return read_yolo_pose(path, split, or_rest) if _is_yolo(path) else read_annotations(path)


def training_annotations(root: Path, given: Sequence[Path]) -> list[Annotations]:
    paths = [find_annotations(root, "train", name) for name in given] or [find_annotations(root, "train")]
    if None in paths:
        raise UserError(
            f"{root} has no annotations/person_keypoints_train2017.json, nor other labels of a known format "
            "(COCO keypoints, YOLO-pose with its data.yaml); give --labels"
        )
    return [read_split(path, "train") for path in paths if path]


def divide(annotations: Annotations, fraction: float, version: int = 2) -> tuple[Annotations, Annotations]:
    """Return the annotations that train, and those that --val_fraction holds out."""
    names = {key: _written_path(image) for key, image in annotations.images.items()}
    labelled = {each["image_id"] for each in annotations.records if each["num_keypoints"] and not each["iscrowd"]}
    trained, held = hold_out(list(names), names.__getitem__, fraction, version, labelled.__contains__)
    return annotations.only(set(trained)), annotations.only(set(held))


def training_persons(root: Path, given: Sequence[Path]) -> tuple[Sequence[Person], Skeleton]:
    return persons_to_train(root, training_annotations(root, given))


def persons_to_train(root: Path, files: Sequence[Annotations]) -> tuple[Sequence[Person], Skeleton]:
    persons = [person for annotations in files for person in labelled_persons(root, annotations)]
    skeletons = {annotations.path: annotations.skeleton for annotations in files}
    if len({skeleton.names for skeleton in skeletons.values()}) > 1:
        raise UserError(f"{listing([str(path) for path in skeletons])} do not all name the same joints")
    path, skeleton = next(iter(skeletons.items()))
    if not skeleton.mirror:
        key = "`flip_idx`" if _is_yolo(path) else "`flip_pairs`, even [],"
        log.warning("%s shows no left and right joints, so nothing is mirrored; %s allows it", path, key)
    return Packed(persons), skeleton


def labelled_persons(root: Path, annotations: Annotations) -> list[Person]:
    build = _person_builder(root, annotations)
    labelled = [record for record in annotations.records if record["num_keypoints"] and not record["iscrowd"]]
    persons = keep_good(build, labelled)
    if not persons:
        raise UserError(f"{annotations.path} has nobody with a labelled joint")
    log.info("%s: %d persons with %d joints", annotations.path, len(persons), len(annotations.skeleton.names))
    return persons


def detected_persons(root: Path, annotations: Annotations, path: Path) -> list[Person]:
    first = annotations.category_ids[0]
    boxes = [{"category_id": first, **box} for box in read_boxes(path)]
    known = [box for box in boxes if box.get("image_id") in annotations.images]
    known = [box for box in known if box["category_id"] in annotations.category_ids]
    if boxes and not known:
        raise UserError(f"no box in {path} has an image_id and a category_id of {annotations.path}")
    if len(known) < len(boxes):
        log.warning("%d boxes in %s are of other pictures or categories", len(boxes) - len(known), path)
    build = _person_builder(root, annotations)
    return [build({**box, "keypoints": None}) for box in known]


def _is_yolo(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _splits(files: Sequence[Path], root: Path) -> dict[Path, Split | None]:
    """Go by the usual rule. A split that it finds no file for may be named by part of a word, as in myval.json."""
    splits = splits_of(files, root)
    order: tuple[Split, ...] = ("train", "val")
    for split in [each for each in order if each not in splits.values()]:
        for path in [each for each in files if not splits[each]]:
            parts = [part for part in path.relative_to(root).parts if not named_split(part)]
            if split in _ORDINARY_WORDS.sub(" ", " ".join(parts).lower()):
                warn_once(f"{path} is taken as the {split} split, by part of a word in its name")
                splits[path] = split
    return splits


def _written_path(image: Record) -> Path:
    return Path(str(image.get("file_name")).replace("\\", "/"))


def _folders(root: Path) -> list[Path]:
    """List `root` and two levels below it: enough for images/train2017, and for an archive unpacked into a folder."""

    def below(folder: Path) -> list[Path]:
        return sorted(Path(entry) for entry in os.scandir(folder) if entry.is_dir() and not is_hidden(entry.name))

    first = below(root)
    holds_data = [folder for folder in first if not folder.name.lower().startswith(("train", "val", "test"))]
    return [root, *first, *(path for folder in holds_data for path in below(folder))]


def _person_builder(root: Path, annotations: Annotations) -> Callable[[Record], Person]:
    folders = _folders(root)
    # Where train/1.jpg and val/1.jpg both exist, the annotation file's place or name tells which is meant.
    own = [f for f in folders if f == annotations.path.parent or (f != root and f.name in annotations.path.stem)]

    @functools.cache
    def locate(image_id: Any) -> tuple[Path, tuple[int, int] | None]:
        image = annotations.images[image_id]
        written, size = _written_path(image), as_size(image.get("width"), image.get("height"))
        name = written.as_posix()
        if written.is_absolute() and written.is_file():
            return written, size
        found: list[Path] = []
        # A path from another machine is tried without more and more of its leading folders.
        is_absolute = written.is_absolute() or ":/" in name
        for tail in ["/".join(written.parts[n:]) for n in range(1, len(written.parts))] if is_absolute else [name]:
            for places in (own, folders):
                found = [f / tail for f in places if os.path.isfile(f"{f}/{tail}")]  # noqa: PTH113, Path is much slower
                if found and all(path.samefile(found[0]) for path in found[1:]):
                    return found[0], size
        where = f"is in several folders: {listing([str(path) for path in found])}" if found else f"is not in {root}"
        raise UserError(f"{annotations.path} names the picture {name}, which {where}")

    def build(record: Record) -> Person:
        picture, size = locate(record["image_id"])
        joints = None if record["keypoints"] is None else record["keypoints"].reshape(-1, 3)
        ids = record["image_id"], record["category_id"]
        return Person(picture, record["bbox"], joints, record.get("score", 1.0), *ids, size)

    return build
