"""Running the network on pictures of any size, in bounded memory."""

import itertools

import numpy as np
from mindspore import Tensor
from PIL import Image

from mszoo.common.errors import Diverged

from .bicubic import to_uint8
from .config import DEFAULT_TILE
from .network import WDSR


class Upscaler:
    """Works tile by tile. Each tile comes with all the pixels that it can see, so there are no seams.

    The network runs uncompiled, so a new size costs nothing.
    """

    def __init__(self, network: WDSR, tile: int = DEFAULT_TILE) -> None:
        self.network, self.tile = network, tile

    def __call__(self, low: np.ndarray) -> np.ndarray:
        """uint8 RGB, (height, width, 3), in and out."""
        return np.asarray(self.picture(Image.fromarray(low)))

    def picture(self, image: Image.Image) -> Image.Image:
        """RGB or RGBA. The network knows only colour, so alpha is interpolated."""
        scale, reach, (width, height) = self.network.scale, self.network.architecture.reach, image.size
        result = Image.new(image.mode, (width * scale, height * scale))  # an array would be copied to be saved
        for top, left in itertools.product(range(0, height, self.tile), range(0, width, self.tile)):
            right, bottom = min(left + self.tile, width), min(top + self.tile, height)
            x, y = max(left - reach, 0), max(top - reach, 0)
            window = image.crop((x, y, min(right + reach, width), min(bottom + reach, height)))
            high = Image.fromarray(self._forward(np.asarray(window)[..., :3]))
            if image.mode == "RGBA":
                high.putalpha(window.getchannel("A").resize(high.size, Image.Resampling.BICUBIC))
            inner = ((left - x) * scale, (top - y) * scale, (right - x) * scale, (bottom - y) * scale)
            result.paste(high.crop(inner), (left * scale, top * scale))
        if profile := image.info.get("icc_profile"):
            result.info["icc_profile"] = profile
        return result

    def _forward(self, window: np.ndarray) -> np.ndarray:
        batch = np.ascontiguousarray(window.transpose(2, 0, 1)[None], np.float32)
        output = self.network(Tensor(batch)).asnumpy()[0]
        if not np.isfinite(output).all():
            raise Diverged("the network's output is not finite; its training has diverged")
        return to_uint8(output).transpose(1, 2, 0)
