"""A person in an image, which is the sample that the network trains and predicts on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.toolkit.images import read_rgb


@dataclass(frozen=True, slots=True)
class Person:
    """A box in an image, with the joints if they are labelled."""

    image_path: Path
    box: Sequence[float]  # x, y, width, height
    joints: np.ndarray | None = None  # (joints, 3): x, y, and 0 if unlabelled, 1 if hidden, 2 if visible
    score: float = 1.0
    image_id: Any = None
    category_id: int = 1
    upright: bool = True  # whether the box refers to the image after its EXIF rotation

    def read_image(self) -> np.ndarray:
        return read_rgb(self.image_path, self.upright)
