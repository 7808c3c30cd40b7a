"""Showing a crop with its text."""

import numpy as np

from mszoo.toolkit.images import with_caption

_STRIP_HEIGHT, _NARROWEST = 28, 512  # of the strip that holds the text


def with_text(crop: np.ndarray, text: str) -> np.ndarray:
    """Return an RGB image of a grey or RGB crop, with `text` under it."""
    rgb = crop if crop.ndim == 3 else np.dstack([crop] * 3)
    width = max(rgb.shape[1], _NARROWEST)
    strip = with_caption(np.full((max(_STRIP_HEIGHT, width // 20), width, 3), 255, np.uint8), text)
    return np.concatenate([np.pad(rgb, ((0, 0), (0, width - rgb.shape[1]), (0, 0))), strip])
