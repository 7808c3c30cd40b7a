"""Training samples. The toolkit finds the images, in class folders or in CIFAR's files."""

import numpy as np

from mszoo.toolkit.classification import (
    ClassifiedImages,
    find_classified_data,
    find_scored_classes,
    random_crop,
    random_shift,
)
from mszoo.toolkit.images import resized, with_caption

from .config import Config

find_data = find_classified_data  # for train.py
find_scored_data = find_scored_classes  # for eval.py


class Dataset:
    def __init__(self, images: ClassifiedImages, config: Config) -> None:
        self.images, self.classes, self.config = images, images.classes, config

    def __len__(self) -> int:
        return len(self.images)

    def sample(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """Return a uint8 crop (3, side, side) and its label. All randomness comes from `rng`, so resuming is exact."""
        side, min_area = self.config.image_size, self.config.min_area
        if min_area is None:
            crop = random_shift(self.images[index], side, rng)
        else:
            image = self.images.reduced(index, area=2 * side**2 / min_area)  # a large JPEG decodes faster this way
            crop = random_crop(image, side, min_area, rng)
        if self.config.flip and rng.random() < 0.5:
            crop = crop[:, ::-1]
        return crop.transpose(2, 0, 1), int(self.images.labels[index])

    def files(self) -> list[str]:
        """List the images, so that eval.py can warn if it scores any of them."""
        return self.images.files()

    def draw(self, sample: tuple[np.ndarray, int]) -> np.ndarray:
        """Show a sample for --check_data."""
        crop, label = sample
        return with_caption(resized(crop.transpose(1, 2, 0), (256, 256)), self.classes[label], fallback=f"#{label}")
