"""From images to vectors, with the encoder in inference mode."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mszoo.common.distributed import Ranks
from mszoo.toolkit.classification import ImageSet
from mszoo.toolkit.predict import Exported, infer

from .architecture import Layer
from .augment import plain_view

if TYPE_CHECKING:
    from .network import Encoder

_PIXELS_PER_BATCH = 128 * 32 * 32


def encode(encoder: "Encoder | Exported", views: Sequence[np.ndarray], layer: Layer) -> np.ndarray:
    """Return one row for each view. An exported encoder is the backbone alone."""
    run = encoder if layer == "head" or isinstance(encoder, Exported) else encoder.features
    return infer(run, np.stack(views).transpose(0, 3, 1, 2))


def embed(encoder: "Encoder | Exported", images: ImageSet, layer: Layer, ranks: Ranks | None = None) -> np.ndarray:
    """Return one row for each image, in their order."""
    side = encoder.architecture.side
    size = max(_PIXELS_PER_BATCH // side**2, 16)

    def encode_batch(start: int) -> np.ndarray:
        indices = range(start, min(start + size, len(images)))
        return encode(encoder, [plain_view(images[index], side) for index in indices], layer)

    return np.concatenate((ranks or Ranks()).map(encode_batch, range(0, len(images), size), "embedding"))
