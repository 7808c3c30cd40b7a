"""Writing the name of a class on an image."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mszoo.common.log import printable


def with_caption(image: np.ndarray, text: str) -> np.ndarray:
    """Return a uint8 RGB image with `text` in its top left corner."""
    canvas = Image.fromarray(image)
    font, pen, text = ImageFont.load_default(max(canvas.width // 30, 12)), ImageDraw.Draw(canvas), printable(text)
    _, _, right, bottom = pen.textbbox((3, 1), text, font)
    pen.rectangle((0, 0, right + 3, bottom + 3), fill="black")
    pen.text((3, 1), text, "white", font)
    return np.asarray(canvas)
