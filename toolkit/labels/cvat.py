"""CVAT's XML for images: one file for a dataset."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from mszoo.common.errors import UserError

from ..data.splits import named_split
from .parsing import MAX_FILE_BYTES, LabelFile, read_each, read_xml
from .records import Labelled, Shape, as_keypoints, as_name, as_path, as_points, as_size, ellipse, rectangle


def read_cvat(file: LabelFile) -> list[Labelled]:
    return _read_images(file, ("box", "polygon", "mask", "ellipse"), _shape)


def read_cvat_keypoints(file: LabelFile) -> list[Labelled]:
    return _read_images(file, ("skeleton",), _person)


def _read_images(file: LabelFile, tags: Collection[str], read_shape: Callable[[Any], Shape]) -> list[Labelled]:
    root = read_xml(file, 16 * MAX_FILE_BYTES)
    if root.find("track") is not None:
        raise UserError(f"{file} holds the tracks of a video; export it as CVAT for images")

    def read_image(image: Any) -> Labelled:
        name, size = as_path(image.attrib["name"]), as_size(image.get("width"), image.get("height"))
        shapes = read_each(read_shape, [each for each in image if each.tag in tags], f"{file}, {name}, shape")
        subset = image.get("subset", "")  # which is also the folder of the image
        return Labelled(subset / name, shapes, file, size, split=named_split(subset))

    return read_each(read_image, root.findall("image"), f"{file}, image")


def _shape(element: Any) -> Shape:
    def numbers(*names: str) -> np.ndarray:
        return np.array([element.attrib[name] for name in names], float)

    degrees = float(element.get("rotation", 0))
    if element.tag == "polygon":
        points = as_points([pair.split(",") for pair in element.attrib["points"].split(";")])
    elif element.tag == "box":
        points = rectangle(numbers("xtl", "ytl", "xbr", "ybr"), degrees)
    elif element.tag == "ellipse":
        points = ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
    else:  # a mask, which comes with its box
        points = rectangle([numbers("left", "top"), numbers("left", "top") + numbers("width", "height")])
    more = {each.get("name", "").lower(): each.text or "" for each in element.findall("attribute")}
    ignored = any(more.get(name, "").lower() == "true" for name in ("difficult", "ignore"))
    return Shape(as_name(element.attrib["label"]), points, more.get("text", more.get("transcription")), ignored)


def _person(skeleton: Any) -> Shape:
    joints = {}
    for joint in skeleton.findall("points"):
        visibility = 0 if joint.get("outside") == "1" else 1 if joint.get("occluded") == "1" else 2
        joints[joint.attrib["label"]] = [*joint.attrib["points"].split(","), visibility]
    keypoints = as_keypoints(list(joints.values()))
    return Shape(skeleton.attrib["label"], np.zeros((1, 2)), keypoints=keypoints, category={"keypoints": list(joints)})
