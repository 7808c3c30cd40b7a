"""Crops of rendered text: lines of made-up words on paper and on photographs, which a set of street scenes lacks."""

import functools
import string
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mszoo.toolkit.demo import TRAINING_PHOTOS, background, photos_without_text
from mszoo.toolkit.text import Word

_FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSerif", "DejaVuSerif-Bold"),
    *("STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic", "cmr10", "cmss10", "cmtt10"),
)
_LETTERS = list(string.ascii_lowercase + "eeeeetttaaaoooiinnssrrhld")  # about as common as in English
_BODY_SIZES, _SIGN_SIZES = (13, 40), (20, 130)  # of the font, in pixels
_MARGIN = 0.12  # around a word's ink, in font sizes: ICDAR 2015's polygons are about as loose
PAPER_FRACTION = 0.6
MAX_ANGLE = 12  # degrees


def render_crop(side: int, rng: np.random.Generator) -> tuple[np.ndarray, list[Word]]:
    """Return an RGB crop of `side` pixels a side, and its words. Those at its edge reach beyond it."""
    on_paper, sheet = rng.random() < PAPER_FRACTION, round(1.5 * side)
    ink, words = _typeset(sheet, on_paper, rng)
    matrix = cv2.getRotationMatrix2D((sheet / 2, sheet / 2), rng.uniform(-1, 1) ** 3 * MAX_ANGLE, 1)
    matrix[:, 2] -= (sheet - side) / 2
    alpha = cv2.warpAffine(ink, matrix, (side, side))[..., None] / np.float32(255)

    surface = _paper(side, rng) if on_paper else background(_photos(), (side, side), rng)
    colour = rng.uniform(0, 70, 3) + rng.uniform(0, 25) + (165 if surface.mean() < 120 else 0)
    crop = cv2.GaussianBlur((surface * (1 - alpha) + colour * alpha).astype(np.float32), (0, 0), rng.uniform(0.2, 1))
    crop += rng.normal(0, rng.uniform(0, 6), (side, side, 1))
    placed = [Word(word.points @ matrix[:, :2].T + matrix[:, 2], word.text) for word in words]
    return crop.clip(0, 255).astype(np.uint8), placed


def _typeset(side: int, dense: bool, rng: np.random.Generator) -> tuple[np.ndarray, list[Word]]:
    """Set a paragraph if `dense`, or else a sign's few words. Returns the ink's uint8 mask, and the words."""
    size = round(np.exp(rng.uniform(*np.log(_BODY_SIZES if dense and rng.random() < 0.8 else _SIGN_SIZES))))
    font, sheet, words = _font(_FONTS[rng.integers(len(_FONTS))], size), Image.new("L", (side, side)), []
    pen, pitch, capitals = ImageDraw.Draw(sheet), size * rng.uniform(1.2, 1.9), rng.random() < (0.15 if dense else 0.5)
    space = max(font.getlength(" "), size / 3) * rng.uniform(1, 1.6)
    for y in np.arange(-rng.uniform(0, pitch), side, pitch).round():
        x, is_blank = round(rng.uniform(-3 * size, 0)), rng.random() < (0.15 if dense else 0.5)
        if dense and rng.random() < 0.05:  # a table's rule is no text
            pen.line((0, y, side, y), fill=255, width=int(rng.integers(1, 3)))
        while x < side and not is_blank:
            text = _word(rng).upper() if capitals else _word(rng)
            if rng.random() < (0.9 if dense else 0.6):
                pen.text((x, y), text, fill=255, font=font)
                box = np.add(font.getbbox(text), (x, y, x, y)) + _MARGIN * size * np.array([-0.5, -1, 0.5, 1])
                words.append(Word(box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2), text))
            x += round(font.getlength(text) + space)
    return np.asarray(sheet), words


def _word(rng: np.random.Generator) -> str:
    kind, length = rng.random(), 1 + rng.binomial(12, 0.3)
    if kind < 0.1:
        return "".join(rng.choice(list(string.digits), length))
    letters = "".join(rng.choice(_LETTERS, length))
    return letters.capitalize() if kind < 0.3 else letters + rng.choice(list(".,:")) if kind < 0.4 else letters


def _paper(side: int, rng: np.random.Generator) -> np.ndarray:
    """Return a tinted sheet in uneven light. One in six is dark, as a screen or a board is."""
    shade = rng.uniform(15, 80) if rng.random() < 1 / 6 else rng.uniform(170, 255)
    light = cv2.resize(rng.uniform(1 - rng.uniform(0, 0.25), 1, (3, 3)), (side, side))
    return light[..., None] * (shade - rng.uniform(0, 15, 3))


@functools.cache
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


@functools.cache
def _photos() -> list[np.ndarray]:
    return photos_without_text(TRAINING_PHOTOS)
