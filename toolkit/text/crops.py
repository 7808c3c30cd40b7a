"""Text cut out as upright crops, which is what an OCR engine reads."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mszoo.common.files import is_own_result, remove_result

from ..images.augment import warp
from ..images.files import write_png

_STEEP_ASPECT = 3  # a polygon this much taller than wide is a steep word, and not a narrow letter


def cut_crop(
    image: np.ndarray, points: np.ndarray, direction: float | None = None, margins: tuple[float, float] = (0.15, 0.15)
) -> np.ndarray:
    """Crop the minimum-area rectangle of a polygon from `image`, rotated so that its text is horizontal.

    The text runs along the side that is closest to `direction`, in degrees clockwise. By default this is the side
    closest to horizontal, unless the polygon is much taller than wide. `margins` are the horizontal and vertical
    margins, as fractions of the text's height.
    """
    centre, (length, height), degrees = cv2.minAreaRect(points.astype(np.float32))
    quarter_turns = round((degrees - (direction or 0)) / 90)
    degrees -= 90 * quarter_turns
    length, height = (height, length) if quarter_turns % 2 else (length, height)
    if direction is None and height > _STEEP_ASPECT * (length + 1):
        length, height, degrees = height, length, degrees - 90 if degrees >= 0 else degrees + 90
    size = np.rint(np.add((length, height), 1 + 2 * height * np.array(margins))).astype(int)
    matrix = cv2.getRotationMatrix2D(centre, degrees, 1)
    matrix[:, 2] += (size - 1) / 2 - centre
    return warp(image, matrix, size[::-1].tolist(), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def crop_folder(result: Path) -> Path:
    return result.with_name(f"{result.stem}_crops")


def write_crops(image: np.ndarray, polygons: Sequence[np.ndarray], folder: Path) -> list[str]:
    """Write the crops into `folder`, and return their paths relative to its parent."""
    paths = [folder / f"{number:04d}.png" for number in range(1, len(polygons) + 1)]
    for path in filter(is_own_result, list(folder.glob("*.png"))):  # an OCR engine must not meet an older run's words
        remove_result(path)
    for path, points in zip(paths, polygons, strict=True):
        write_png(path, cut_crop(image, points))
    return [f"{folder.name}/{path.name}" for path in paths]
