"""Reading COCO's three kinds of JSON: annotations, a detector's boxes, and keypoint results."""

import contextlib
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.common.errors import UserError, first_line
from mszoo.common.log import log
from mszoo.toolkit.data import keep_good
from mszoo.toolkit.labels import as_size, check_inside

from .skeleton import Skeleton

Record = dict[str, Any]
MAX_JSON_BYTES = 2 * 2**30
_AREA_OF_BOX = 0.53  # the share of its box that a person's mask covers in COCO, on average


@dataclass(frozen=True)
class Annotations:
    """The content of one annotation file. Crowds and persons without joints are kept, since scoring needs them."""

    path: Path
    skeleton: Skeleton
    category_ids: tuple[int, ...]
    images: dict[Any, Record]  # by id
    records: list[Record]

    def only(self, image_ids: Collection[Any]) -> "Annotations":
        images = {key: image for key, image in self.images.items() if key in image_ids}
        return replace(self, images=images, records=[each for each in self.records if each["image_id"] in images])


def read_annotations(path: Path) -> Annotations:
    return as_annotations(read_json(path), path)


def as_annotations(content: Record, path: Path) -> Annotations:
    with _blame(path, "is not a file of COCO annotations"):
        categories = [category for category in content["categories"] if category.get("keypoints")]
        if not categories:
            raise UserError(
                f"{path} has no category with `keypoints`; name a file such as person_keypoints_val2017.json"
            )
        if any(category["keypoints"] != categories[0]["keypoints"] for category in categories):
            raise UserError(f"{path} has categories with different joints; one network learns one set of joints")
        skeleton, ids = Skeleton.of_category(categories[0], path), tuple(category["id"] for category in categories)
        images = {image["id"]: image for image in content["images"]}
        if len(images) < len(content["images"]):
            raise UserError(f"{path}: two images have the same id")
        by_image: dict[Any, list[Record]] = {}
        for record in content["annotations"]:
            if record["category_id"] in ids:
                by_image.setdefault(record["image_id"], []).append(record)
        order = {id(record): place for place, record in enumerate(content["annotations"])}

    def read_record(record: Record) -> Record:
        with _blame(path, f"has a bad annotation, with id {record.get('id')}"):
            if record["image_id"] not in images:
                raise ValueError(f"no image has the id {record['image_id']!r}")
            # pycocotools never matches an id of 0.
            return _person(record, len(skeleton.names)) | {"id": order[id(record)] + 1}

    def read_image(image_id: Any) -> tuple[Any, list[Record]]:
        own, image = keep_good(read_record, by_image[image_id]), images.get(image_id, {})
        place = f"{path}, {image.get('file_name')}"
        with _blame(path, f"has a bad image, with id {image_id}"):
            size = as_size(image.get("width"), image.get("height"))
        if size:
            joints = [record["keypoints"].reshape(-1, 3) for record in own if record["num_keypoints"]]
            check_inside([each[each[:, 2] > 0, :2] for each in joints], size, place)
        return image_id, own

    good = dict(keep_good(read_image, by_image))
    images = {key: image for key, image in images.items() if key in good or key not in by_image}
    records = sorted((record for own in good.values() for record in own), key=lambda record: record["id"])
    if without_area := [record for record in records if record["area"] <= 0]:
        log.warning("%s: %d annotations have no area; it is estimated from their boxes", path, len(without_area))
        for record in without_area:
            record["area"] = _AREA_OF_BOX * record["bbox"][2] * record["bbox"][3]
    return Annotations(path, skeleton, ids, images, records)


def _person(record: Record, count: int) -> Record:
    joints = _numbers(record.get("keypoints") or [0] * 3 * count, 3 * count, "keypoints")
    box = _numbers(record.get("bbox") or [0] * 4, 4, "bbox").tolist()
    labelled = joints.reshape(-1, 3)[joints[2::3] > 0, :2]
    if min(box[2:]) <= 0 and len(labelled):
        extent = np.ptp(labelled, axis=0)
        extent = np.maximum(extent, max(extent.max() / 4, 1))  # joints on one line still need an area
        box = [*((labelled.min(axis=0) + labelled.max(axis=0) - extent) / 2).tolist(), *extent.tolist()]
    kept = {name: record[name] for name in ("image_id", "category_id")}
    kept |= {"keypoints": joints, "bbox": box, "num_keypoints": len(labelled)}
    return kept | {"iscrowd": int(record.get("iscrowd") or 0), "area": float(record.get("area") or 0)}


def read_boxes(path: Path) -> list[Record]:
    """Read a detector's boxes. Each has a `bbox` (x, y, width, height), and an `image_id` or a `file_name`."""
    if not path.is_file():
        raise UserError(
            f"{path} does not exist. It should be a person detector's results, a JSON list of image_id, bbox and "
            "score, which is not part of COCO's download; leave the option out to do without"
        )
    with _blame(path, "is not a list of a detector's boxes"):
        boxes = [{"score": 1.0, **record} for record in _list(read_json(path))]
        for box in boxes:
            box["bbox"], box["score"] = _numbers(box["bbox"], 4, "bbox").tolist(), float(box["score"])
            if "file_name" not in box and not isinstance(box["image_id"], int | str):
                raise ValueError("an image_id must be a number or text")
        return boxes


def read_results(path: Path, truth: Annotations) -> list[Record]:
    with _blame(path, "is not a list of COCO keypoint results"):
        results = _list(read_json(path))
        for result in results:
            result["keypoints"] = _numbers(result["keypoints"], 3 * len(truth.skeleton.names), "keypoints").tolist()
            result["score"] = _numbers([result["score"]], 1, "score").item()
            for name, known in (("image_id", truth.images), ("category_id", truth.category_ids)):
                if result[name] not in known:
                    raise UserError(f"{path} has a result with {name} {result[name]!r}, which {truth.path} lacks")
        return results


def read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_JSON_BYTES // 2**30} GB; split it into several files")
    with _blame(path, "is not valid JSON"):
        return json.loads(path.read_bytes(), object_hook=_simplify)


def _simplify(record: Record) -> Record:
    """Drop a record's mask, which nothing here reads, and turn an id such as "7" into the number."""
    record.pop("segmentation", None)
    for name in ("id", "image_id", "category_id"):
        if isinstance(value := record.get(name), str) and value.isdecimal() and value == str(int(value)):
            record[name] = int(value)
    return record


def _list(content: Any) -> list[Record]:
    if not isinstance(content, list):
        raise TypeError("it does not start with [")
    return content


def _numbers(values: Any, count: int, name: str) -> np.ndarray:
    array = np.array(values, float).ravel()
    if len(array) != count or not np.isfinite(array).all():
        raise ValueError(f"`{name}` must hold {count} finite numbers, and is {str(values)[:80]}")
    return array


@contextlib.contextmanager
def _blame(path: Path, fault: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(f"{path} {fault}: {error} is missing") from None
    except (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise UserError(f"{path} {fault}: {first_line(error)}") from None
