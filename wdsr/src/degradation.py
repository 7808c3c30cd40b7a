"""Blur, noise and JPEG, which make a clean low-resolution image look like a photograph."""

import io
import math
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from mszoo.common.errors import UserError
from mszoo.toolkit.options import Rare

from .bicubic import to_uint8

JPEG_BLOCK = 16  # pixels on a side, where colour has half the resolution


@dataclass(frozen=True, kw_only=True)
class Degradation:
    blur: Rare[float] = 0.0
    """Apply Gaussian blur to half of the inputs. The value is the largest sigma, in low-resolution pixels."""
    noise: Rare[float] = 0.0
    """Add Gaussian noise to half of the inputs. The value is the largest sigma, for pixel values in 0..255."""
    jpeg_quality: tuple[int, int] | None = None
    """Compress each input as a JPEG, with a random quality between these two numbers."""

    def check_degradation(self) -> None:
        for name, limit in (("blur", 10), ("noise", 255)):
            if not 0 <= (value := getattr(self, name)) <= limit:
                raise UserError(f"--{name} is {value}; it must lie between 0 and {limit}")
        if self.jpeg_quality and not 1 <= self.jpeg_quality[0] <= self.jpeg_quality[1] <= 100:
            raise UserError(f"--jpeg_quality is {self.jpeg_quality}; give the lowest and the highest, from 1 to 100")

    def degrade(self, low: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Apply blur, noise and JPEG to a uint8 RGB image, in that order. If all are off, `rng` is not used."""
        if self.blur and rng.integers(2):
            low = to_uint8(cv2.GaussianBlur(low.astype(np.float32), (0, 0), self.blur * (1 - rng.random())))
        if self.noise and rng.integers(2):
            channels = rng.choice((1, 3))  # grain is grey in some photographs, and coloured in others
            low = to_uint8(low + rng.normal(0, rng.uniform(0, self.noise), (*low.shape[:2], channels)))
        if self.jpeg_quality:
            quality = int(rng.integers(*self.jpeg_quality, endpoint=True))
            Image.fromarray(low).save(file := io.BytesIO(), "JPEG", quality=quality)
            low = np.asarray(Image.open(file))
        return low

    def degraded_patch(self, low: np.ndarray, top: int, left: int, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return a degraded patch, as if it were cropped from the degraded image. The JPEG grid has a random offset."""
        if not (self.blur or self.noise or self.jpeg_quality):
            return low[top : top + size, left : left + size]
        margin = math.ceil(4 * self.blur)
        above, before = np.minimum((top, left), margin + rng.integers(JPEG_BLOCK, size=2))
        beyond = size + margin + JPEG_BLOCK
        window = np.ascontiguousarray(low[top - above : top + beyond, left - before : left + beyond])
        return self.degrade(window, rng)[above : above + size, before : before + size]


CLEAN = Degradation()
