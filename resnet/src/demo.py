"""Demo data in class folders: patches of scikit-image's photographs, named after the photograph."""

from pathlib import Path

import numpy as np

from mszoo.toolkit.classification import random_crop
from mszoo.toolkit.demo import photo
from mszoo.toolkit.images import write_png

PHOTOS = ("astronaut.png", "brick.png", "coins.png", "grass.png", "gravel.png", "ihc.png", "page.png", "rocket.jpg")
_SPLITS = (("train", 0, 800), ("val", 1, 200))  # its name, the half of each photograph that it shows, and its size


def write_demo_data(folder: Path) -> None:
    rng, photos = np.random.default_rng(0), [photo(name) for name in PHOTOS]
    for split, half, count in _SPLITS:
        for number in range(count):
            label = number % len(PHOTOS)
            image = np.array_split(photos[label], 2, axis=1)[half]
            top, left = rng.integers(np.subtract(image.shape[:2], 96))
            patch = random_crop(image[top : top + 96, left : left + 96], side=48, min_area=0.5, rng=rng)
            write_png(folder / split / Path(PHOTOS[label]).stem / f"{split}_{number}.png", patch)
