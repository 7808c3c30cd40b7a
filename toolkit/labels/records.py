"""The types that every label reader returns: images with their shapes."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data.splits import Split
from .parsing import LabelFile

MAX_COORDINATE = 100_000
ANY_CLASS = "__ignore__"
"""The class name of an ignore region that applies to all classes, as LabelMe writes it."""
Size = tuple[int, int]  # width and height


@dataclass(frozen=True, slots=True)
class Shape:
    """One labelled object."""

    name: str  # the name of its class
    points: np.ndarray  # its polygon, (n, 2); a box has four corners
    text: str | None = None
    ignored: bool = False  # a crowd, or marked as difficult
    keypoints: np.ndarray | None = None  # (joints, 3): x, y, and 0 if unlabelled, 1 if hidden, 2 if visible
    own_box: np.ndarray | None = None  # the box's corners, if the labels give a box in addition to the polygon
    category: Mapping[str, Any] | None = None  # as in COCO's `categories`; its `keypoints` name the joints
    area: float = 0  # the area of its mask, if the labels give one
    number: int = 0  # its position in a file that lists the shapes of all images together
    is_normalized: bool = False  # whether coordinates are fractions of the image, and not yet pixels

    @property
    def corners(self) -> np.ndarray:
        """The left, top, right and bottom of the shape's own box, or else of the bounding box of its polygon."""
        points = self.points if self.own_box is None else self.own_box
        return np.concatenate([points.min(axis=0), points.max(axis=0)])

    @property
    def box(self) -> list[float]:
        """The same box as x, y, width and height."""
        left, top, right, bottom = self.corners.tolist()
        return [left, top, right - left, bottom - top]

    def in_pixels(self, size: Size) -> "Shape":
        """Return the shape in pixel coordinates. Normalized coordinates are multiplied by the image's `size`."""
        if not self.is_normalized:
            return self
        keypoints = None if self.keypoints is None else self.keypoints * (*size, 1)
        return replace(self, points=self.points * size, keypoints=keypoints, is_normalized=False)


@dataclass(frozen=True, slots=True)
class Labelled:
    """One image with its labels.

    A format's reader creates it, and the image's path, size and rotation are set later.
    """

    image_path: Path  # a reader returns the name as it is written in the label file
    shapes: list[Shape]
    file: LabelFile
    size: Size | None = None
    image_id: str | None = None  # the image's id in COCO labels
    upright: bool = True  # whether the labels refer to the image after its EXIF rotation
    size_is_unrotated: bool = False  # whether the tool writes `size` as it is before EXIF rotation
    split: Split | None = None  # the image's split, if the label file declares it

    @property
    def has_objects(self) -> bool:
        """Whether the image has at least one labelled object that is not ignored."""
        return any(not s.ignored and (s.keypoints is None or s.keypoints[:, 2].any()) for s in self.shapes)


def as_points(coordinates: object) -> np.ndarray:
    points = np.array(coordinates, float).reshape(-1, 2)
    if not (len(points) and (np.abs(points) <= MAX_COORDINATE).all()):
        raise ValueError(
            f"a shape needs at least one point, and its coordinates must be within {MAX_COORDINATE} pixels of 0"
        )
    return points


def as_keypoints(values: object) -> np.ndarray:
    rows = np.array(values, float).reshape(-1, 3)
    if not (np.abs(rows) <= MAX_COORDINATE).all():
        raise ValueError(f"keypoints must be numbers within {MAX_COORDINATE} pixels of 0")
    return rows


def as_size(width: str | float | None, height: str | float | None) -> Size | None:
    """Convert a size that a tool wrote as numbers or as text. Return None for 0, which means that it is unknown."""
    size = round(float(width or 0)), round(float(height or 0))
    return size if all(size) else None


def as_name(written: object) -> str:
    """Normalize a class name, so that surrounding spaces and the Unicode form of accents do not matter."""
    return unicodedata.normalize("NFC", str(written)).strip()


def as_path(written: object) -> Path:
    """Convert a path from a label file to a Path. Backslashes, which tools on Windows write, become slashes."""
    return Path(str(written).strip().replace("\\", "/"))


def rectangle(corners: object, degrees: float = 0) -> np.ndarray:
    """Return the four corners of the bounding box of `corners`, rotated clockwise about its centre by `degrees`."""
    points = as_points(corners)
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    return _rotated(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]), degrees)


def ellipse(centre: object, radii: object, degrees: float = 0) -> np.ndarray:
    """Return 16 points on an ellipse, rotated clockwise about its centre."""
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return _rotated(as_points(centre) + as_points(radii) * np.column_stack([np.cos(angles), np.sin(angles)]), degrees)


def _rotated(points: np.ndarray, degrees: float) -> np.ndarray:
    if not degrees % 360:
        return points
    cos, sin = np.cos(np.radians(degrees % 360)), np.sin(np.radians(degrees % 360))
    return as_points((points - points.mean(axis=0)) @ [[cos, sin], [-sin, cos]] + points.mean(axis=0))
