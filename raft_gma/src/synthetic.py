"""Synthetic pairs: layers that are cut from photographs and moved, as in AutoFlow (Sun et al., 2021).

Each layer is defined in frame 2. Frame 1 samples it at each pixel plus the flow, so the flow is always exact.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mszoo.common.errors import UserError
from mszoo.toolkit.data import Sample
from mszoo.toolkit.images import find_images, image_size, jitter_colours, read_reduced, resized

from .augment import Triple
from .config import Config
from .dataset import as_sample, draw_sample

MOST_OBJECTS = 6
_SLOWEST, _FASTEST = 0.002, 0.4  # shifts, as fractions of a crop's shorter side
_BLURRED_PAIRS = 0.4  # the fraction of pairs that have motion blur
_LONGEST_EXPOSURE = 0.4  # as a fraction of the time between two frames
_STILL_CAMERAS = 0.15  # the fraction of pairs whose background does not move
_FAINTEST = 0.2  # a layer's contrast, as a fraction of its photograph's; each doubling is as likely
_TEXTURE_SIDE = 512  # a photograph's shorter side is brought down to this
_CORNERS = 24  # of an object's outline


@dataclass(frozen=True)
class SyntheticPairs:
    """A training set that never repeats a pair. Background and objects of a pair come from two photographs."""

    photos: Sequence[Path]
    config: Config

    @classmethod
    def of_folder(cls, folder: Path, config: Config) -> "SyntheticPairs":
        if not (photos := find_images(folder)):
            raise UserError(f"--from_photos needs images, but {folder} has none; check --data_dir")
        return cls(photos, config)

    def __len__(self) -> int:
        return len(self.photos)

    def sample(self, index: int, rng: np.random.Generator) -> Sample:
        back, front = (_texture(self.photos[each]) for each in (index, rng.integers(len(self.photos))))
        exposure = rng.uniform(0, _LONGEST_EXPOSURE) if rng.random() < _BLURRED_PAIRS else 0
        first, second, flow = compose(_faded(back, rng), _faded(front, rng), self.config.image_size, rng, exposure)
        both = jitter_colours(np.concatenate([first, second]), rng, 0.5, 0.4, 0.4, 0.5)
        second = jitter_colours(both[len(first) :], rng, 0.05, 0.05, 0, 0)  # light changes a little between frames
        return as_sample((both[: len(first)], second, flow), self.config, rng)

    def files(self) -> list[Path]:
        return list(self.photos)

    def draw(self, sample: Sample) -> np.ndarray:
        return draw_sample(sample)


@functools.lru_cache(256)  # decoding takes longer than making a small pair
def _texture(path: Path) -> np.ndarray:
    photo = read_reduced(path, min(image_size(path)) / _TEXTURE_SIDE)[0]
    scale = min(_TEXTURE_SIDE / min(photo.shape[:2]), 1)
    return resized(photo, (round(scale * photo.shape[0]), round(scale * photo.shape[1])))


def _faded(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lower the contrast at random, because real scenes also have shadows, fog and plain surfaces."""
    contrast = _FAINTEST ** rng.random()
    return cv2.addWeighted(photo, contrast, photo, 0, (1 - contrast) * rng.uniform(0, 200))


def compose(
    back: np.ndarray, front: np.ndarray, size: tuple[int, int], rng: np.random.Generator, exposure: float = 0
) -> Triple:
    """Return two frames of `size` and their flow: the image `back` moves, and objects from `front` move over it.

    Each layer is blurred along its motion. `exposure` is the length of that blur, as a fraction of the motion.
    """
    pixels = np.dstack(np.meshgrid(np.arange(size[1]), np.arange(size[0]))).astype(np.float32)
    camera = _motion(pixels, np.divide(size[::-1], 2), rng)
    if rng.random() < _STILL_CAMERAS:
        camera = np.zeros_like(camera)
    streak = exposure * camera[size[0] // 2, size[1] // 2]
    frames = [_blurred(view, streak) for view in _views(back, pixels, camera, rng)]
    flow = camera.copy()
    for _ in range(rng.integers(1, MOST_OBJECTS + 1)):
        centre = rng.random(2) * size[::-1]
        motion, silhouette = camera + _motion(pixels, centre, rng), _silhouette(size, centre, rng)
        covered = cv2.remap(silhouette, pixels + motion, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        streak = exposure * motion[int(centre[1]), int(centre[0])]
        for index, (view, mask) in enumerate(
            zip(_views(front, pixels, motion, rng), (covered, silhouette), strict=True)
        ):
            opacity = _blurred(mask.astype(np.float32), streak)
            frames[index] = cv2.blendLinear(_blurred(view, streak), frames[index], opacity, 1 - opacity)
        cv2.copyTo(motion, covered, flow)
    return frames[0], frames[1], flow


def _blurred(image: np.ndarray, streak: np.ndarray) -> np.ndarray:
    """Smear each pixel along the vector `streak`. The smear is centred on the pixel, so the flow stays right."""
    x, y = np.rint(streak / 2).astype(int).tolist()
    if x == y == 0:
        return image
    line = np.zeros((2 * abs(y) + 1, 2 * abs(x) + 1), np.float32)
    cv2.line(line, (abs(x) - x, abs(y) - y), (abs(x) + x, abs(y) + y), (1,))
    line += line[::-1, ::-1].copy()  # a drawn line is not quite symmetric
    return cv2.filter2D(image, -1, line / line.sum())


def _motion(pixels: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random flow: a shift, plus a proportional rotation, zoom, shear and smooth warp about `centre`."""
    height, width = pixels.shape[:2]
    speed = _SLOWEST * (_FASTEST / _SLOWEST) ** np.sqrt(rng.random())  # the root favours fast motion, which is harder
    reach, angle = speed * min(height, width), rng.uniform(0, 2 * np.pi)
    linear, shift = rng.normal(0, speed / 3, (2, 2)), reach * np.array([np.cos(angle), np.sin(angle)])
    bending = rng.normal(0, reach / 8, (4, 4, 2)).astype(np.float32)
    affine = cv2.transform(pixels, np.column_stack([linear, shift - linear @ centre]))
    return affine + cv2.resize(bending, (width, height), interpolation=cv2.INTER_CUBIC)


def _views(photo: np.ndarray, pixels: np.ndarray, flow: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return both frames' views of a random part of a photograph. An enlarged part has little texture, as walls do."""
    placing = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 2 ** rng.uniform(-1.5, 0.5))
    placing[:, 2] = rng.uniform(0.25, 0.75, 2) * photo.shape[1::-1] - placing[:, :2] @ pixels[-1, -1] / 2
    places = (cv2.transform(each, placing) for each in (pixels + flow, pixels))
    return [cv2.remap(photo, place, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) for place in places]


def _silhouette(size: tuple[int, int], centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the uint8 mask of a random object: an irregular blob, which may be very thin."""
    angles = np.linspace(0, 2 * np.pi, _CORNERS, endpoint=False)
    waves = sum(rng.normal(0, 0.3 / n) * np.cos(n * angles + rng.uniform(0, 2 * np.pi)) for n in range(1, 7))
    radii = rng.uniform(0.1, 0.45) * min(size) * np.exp(waves)
    points = np.column_stack([np.cos(angles), np.sin(angles) * rng.uniform(0.15, 1)]) * radii[:, None]
    rotation = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), 1)[:, :2]
    return cv2.fillPoly(np.zeros(size, np.uint8), [np.rint(points @ rotation + centre).astype(np.int32)], (1,))
