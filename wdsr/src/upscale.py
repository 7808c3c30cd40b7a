"""Running the network on images of any size, in bounded memory."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from mszoo.common.errors import Diverged
from mszoo.common.progress import with_progress
from mszoo.toolkit.images import ImageLike, as_pil_image
from mszoo.toolkit.predict import Exported, fixed_size, infer

from .architecture import Architecture
from .bicubic import to_uint8
from .config import DEFAULT_TILE

if TYPE_CHECKING:
    from .network import WDSR

SHARP_QUALITY = 93  # from this JPEG quality up, the shipped weights for clean images score higher
_MEAN_STEP_AT_50 = 57.625  # of libjpeg's quantization table for luminance


def jpeg_quality(image: Image.Image) -> int:
    """Estimate a JPEG's quality on libjpeg's scale. Below 50 the estimate is too low. Other images get 100."""
    if not (tables := getattr(image, "quantization", None)):
        return 100
    return round(100 - 50 * np.mean(tables[min(tables)]) / _MEAN_STEP_AT_50)


class _Span(NamedTuple):
    """A tile's range along one axis, inside a window that also covers its receptive field."""

    window_start: int
    start: int
    end: int
    window_end: int


class Upscaler:
    """A function that upscales tile by tile. Tiles overlap by the receptive field, so the result has no seams.

    JPEGs with a quality below `SHARP_QUALITY` are passed to `for_jpeg`, if that is given.
    """

    def __init__(
        self, network: "WDSR | Exported[Architecture]", tile: int = DEFAULT_TILE, for_jpeg: "Upscaler | None" = None
    ) -> None:
        self.network, self.tile, self.for_jpeg = network, tile, for_jpeg

    def __call__(self, low: ImageLike) -> np.ndarray:
        """Upscale a uint8 RGB array, a Pillow image or a file. The result is uint8, and keeps any alpha."""
        return np.array(self.upscale_image(as_pil_image(low)))

    def takes_jpeg_weights(self, image: Image.Image) -> bool:
        return self.for_jpeg is not None and jpeg_quality(image) < SHARP_QUALITY

    def upscale_image(self, image: Image.Image) -> Image.Image:
        """Upscale an RGB or RGBA image. The network processes only RGB, so alpha is interpolated."""
        if self.for_jpeg and self.takes_jpeg_weights(image):
            return self.for_jpeg.upscale_image(image)
        scale = self.network.architecture.scale
        result = Image.new(image.mode, (image.width * scale, image.height * scale))  # an array is copied to be saved
        tiles = list(itertools.product(self._spans(image.height, axis=0), self._spans(image.width, axis=1)))
        for y, x in with_progress(tiles, "upscaling", "tile"):
            window = image.crop((x.window_start, y.window_start, x.window_end, y.window_end))
            high = Image.fromarray(self._forward(np.asarray(window)[..., :3]))
            if image.mode == "RGBA":
                high.putalpha(window.getchannel("A").resize(high.size, Image.Resampling.BICUBIC))
            left, right = ((edge - x.window_start) * scale for edge in (x.start, x.end))
            top, bottom = ((edge - y.window_start) * scale for edge in (y.start, y.end))
            result.paste(high.crop((left, top, right, bottom)), (x.start * scale, y.start * scale))
        if profile := image.info.get("icc_profile"):
            result.info["icc_profile"] = profile
        return result

    def _spans(self, length: int, axis: int) -> Iterator[_Span]:
        reach = self.network.architecture.reach
        fixed = (fixed_size(self.network) or (None, None))[axis]
        tile = fixed - 2 * reach if fixed else self.tile
        for start in range(0, length, tile):
            end, first = min(start + tile, length), max(start - reach, 0)
            if fixed:  # the window moves inward at the border, since padding there would change the result
                first = max(min(first, length - fixed), 0)
            yield _Span(first, start, end, min(first + fixed if fixed else end + reach, length))

    def _forward(self, window: np.ndarray) -> np.ndarray:
        height, width = (side * self.network.architecture.scale for side in window.shape[:2])
        if isinstance(self.network, Exported):
            window = self.network.fit(window)[0]
        output = infer(self.network, window.transpose(2, 0, 1)[None].astype(np.float32))[0, :, :height, :width]
        if not np.isfinite(output).all():
            raise Diverged(
                "the network's output is not finite, so its training has diverged; use an earlier checkpoint, or "
                "train with a lower --lr"
            )
        return to_uint8(output).transpose(1, 2, 0)
