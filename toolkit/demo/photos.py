"""What models make their demo data from, and where they keep it."""

import inspect
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import skimage

from mszoo.common.files import cache_folder, make_once
from mszoo.common.log import log
from mszoo.common.progress import status_line

from ..images.files import read_rgb

# Photographs that are inside scikit-image's wheel; its others are downloaded on first use.
TRAINING_PHOTOS = (
    *("astronaut.png", "motorcycle_left.png", "ihc.png", "rocket.jpg", "camera.png"),
    *("brick.png", "grass.png", "gravel.png", "coins.png", "page.png"),
)
"""The photographs from which demo training data is made."""
HELD_OUT_PHOTOS = ("chelsea.png", "coffee.png")
"""The photographs from which demo validation data is made."""


def photo(name: str) -> np.ndarray:
    """Read one of the photographs in scikit-image's wheel, as RGB."""
    # skimage.data_dir is an empty cache folder wherever pooch happens to be installed.
    return read_rgb(Path(skimage.__file__).parent / "data" / name)


def background(photos: Sequence[np.ndarray], size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return a random part of one of `photos`, resized to `size` (height, width), with its channels shuffled."""
    image = photos[rng.integers(len(photos))]
    zoom = rng.uniform(0.4, 1) * min(np.divide(image.shape[:2], size))
    height, width = (int(side * zoom) for side in size)
    top, left = rng.integers(0, np.subtract(image.shape[:2], (height, width)) + 1)
    part = image[top : top + height, left : left + width, rng.permutation(3)]
    return cv2.resize(part, size[::-1], interpolation=cv2.INTER_AREA)


def demo_folder(write: Callable[[Path], None]) -> Path:
    """Return the folder of a model's demo data. On first use, call `write` from the model's src/demo.py to fill it.

    The folder's name contains the model's name and a checksum of demo.py, so a copied or edited model gets new data.
    """
    source = Path(inspect.getfile(write)).resolve()
    folder = cache_folder() / "demo" / f"{source.parents[1].name}-{zlib.crc32(source.read_bytes()):08x}"
    log.info("no --data_dir, so the demo data is used, from %s", folder)

    def fill(draft: Path) -> None:
        draft.mkdir()
        with status_line("writing the demo data"):
            write(draft)

    try:
        make_once(folder, fill)
    except OSError:
        if not folder.exists():  # without locks, another rank may have been faster
            raise
    return folder
