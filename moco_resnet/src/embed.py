"""From pictures to vectors, with the encoder in inference mode."""

from collections.abc import Sequence

import numpy as np
from mindspore import Tensor
from tqdm import tqdm

from mszoo.common.distributed.ranks import Ranks

from .augment import plain_view
from .layouts import Pictures
from .network import Encoder, Layer

_PIXELS_PER_BATCH = 128 * 32 * 32


def encode(encoder: Encoder, views: Sequence[np.ndarray], layer: Layer) -> np.ndarray:
    batch = Tensor(np.ascontiguousarray(np.stack(views).transpose(0, 3, 1, 2)))
    return (encoder.features if layer == "backbone" else encoder)(batch).asnumpy().astype(np.float32)


def embed(encoder: Encoder, pictures: Pictures, layer: Layer, ranks: Ranks | None = None) -> np.ndarray:
    """One row for each picture, in their order."""
    ranks, side = ranks or Ranks(), encoder.architecture.side
    size = max(_PIXELS_PER_BATCH // side**2, 16)
    batches = [range(start, min(start + size, len(pictures))) for start in range(0, len(pictures), size)]
    own = batches[len(batches) * ranks.rank // ranks.size : len(batches) * (ranks.rank + 1) // ranks.size]
    rows = [
        np.zeros(
            (0, encoder.backbone.channels[-1] if layer == "backbone" else encoder.architecture.low_dims), np.float32
        )
    ]
    for batch in tqdm(own, desc="embedding", leave=False, disable=bool(ranks.rank) or None):
        rows.append(encode(encoder, [plain_view(pictures[index], side) for index in batch], layer))
    return ranks.concatenate(np.concatenate(rows))
