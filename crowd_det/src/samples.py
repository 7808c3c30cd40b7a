"""A labelled image, and the size at which the network sees it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mszoo.toolkit.images import read_rgb
from mszoo.toolkit.options import IMAGENET_MEAN

LONG_OVER_SHORT = 1400 / 800
BLANK = tuple(255 * mean for mean in IMAGENET_MEAN)  # the colour that the network normalises to 0


@dataclass(frozen=True)
class BoxSample:
    """Boxes are (n, 4): left, top, right and bottom, in pixels. They may reach beyond the image."""

    image_path: Path  # only its name, where labels are read without their images
    persons: np.ndarray
    ignored: np.ndarray
    upright: bool = False  # whether the labels follow the image's EXIF rotation
    size: tuple[int, int] | None = None  # height and width, if the labels give them
    image_id: str | None = None  # in COCO's labels

    def read_image(self) -> np.ndarray:
        return read_rgb(self.image_path, self.upright)


def scale_for(size: tuple[int, ...], test_size: int) -> float:
    """Return the factor that brings an image of this height and width to --test_size."""
    return min(test_size / min(size), LONG_OVER_SHORT * test_size / max(size)) if test_size else 1.0
