"""Demo data: scikit-image's photographs, laid out as DIV2K is."""

from pathlib import Path

from mszoo.toolkit.demo import HELD_OUT_PHOTOS, TRAINING_PHOTOS, photo
from mszoo.toolkit.images import write_png

from .bicubic import shrink

SCALES = (2, 3, 4)
COMMON_MULTIPLE = 12  # DIV2K's sides are multiples of it too


def write_demo_data(folder: Path) -> None:
    for split, first_number, names in (("train", 1, TRAINING_PHOTOS), ("valid", 801, HELD_OUT_PHOTOS)):
        for number, name in enumerate(names, first_number):
            image = photo(name)
            height, width = (side - side % COMMON_MULTIPLE for side in image.shape[:2])
            image = image[:height, :width]
            write_png(folder / f"DIV2K_{split}_HR/{number:04d}.png", image)
            for scale in SCALES:
                low = folder / f"DIV2K_{split}_LR_bicubic/X{scale}/{number:04d}x{scale}.png"
                write_png(low, shrink(image, scale))
