"""Boxes on images, with a colour and a caption for each class."""

import colorsys
import contextlib
import functools
from collections.abc import Mapping

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mszoo.common.log import warn_once

from .architecture import PERSON

Colour = tuple[int, ...]
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
_GREY = (160, 160, 160)
_HUE_STEP = 0.382  # the golden angle, which keeps any number of hues apart
# Pillow's own font has only Latin letters. It looks for these in the system's font folders.
_SYSTEM_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc", "Arial Unicode.ttf")


def draw_boxes(image: np.ndarray, boxes: Mapping[str, np.ndarray]) -> np.ndarray:
    """Draw the boxes of each class. Give all classes, since a class's place decides its colour."""
    drawn = image.copy()
    for number, own in enumerate(boxes.values()):
        _draw_rectangles(drawn, own, _colour(number))
    if list(boxes) == [PERSON]:  # the same caption on everyone would only hide a crowd
        return drawn

    pen = ImageDraw.Draw(captioned := Image.fromarray(drawn))
    size = max(max(image.shape) // 50, 10)
    for number, (name, own) in enumerate(boxes.items()):
        for left, top in own[:, :2].clip(0).tolist():
            text, font = _caption(name, number, size)
            pen.rectangle(pen.textbbox((left, top), text, font), _colour(number))
            pen.text((left, top), text, "black", font)
    return np.array(captioned)


def draw_ground_truth(image: np.ndarray, objects: Mapping[str, np.ndarray], ignored: np.ndarray) -> np.ndarray:
    """Draw objects as `draw_boxes` does, and ignore regions in grey."""
    _draw_rectangles(drawn := image.copy(), ignored, _GREY)
    return draw_boxes(drawn, objects)


def _draw_rectangles(image: np.ndarray, boxes: np.ndarray, colour: Colour) -> None:
    thickness = max(round(max(image.shape) / 640), 1)
    for left, top, right, bottom in np.rint(boxes[:, :4]).astype(int).tolist():
        cv2.rectangle(image, (left, top), (right - 1, bottom - 1), colour, thickness)


def _colour(number: int) -> Colour:
    """The first class is green. The others are paler, so that a black caption can be read on blue."""
    if number == 0:
        return (0, 220, 0)
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((1 / 3 + number * _HUE_STEP) % 1, 0.6, 1))


@functools.lru_cache(maxsize=1024)
def _caption(name: str, number: int, size: int) -> tuple[str, Font]:
    """Return the name with a font that has its letters, or else the class's number."""
    if name.isascii():
        return name, ImageFont.load_default(size)
    for file in _SYSTEM_FONTS:
        with contextlib.suppress(OSError):  # it is not installed
            font = ImageFont.truetype(file, size)
            placeholder = bytes(font.getmask("\U0010ffff"))
            if all(bytes(font.getmask(letter)) != placeholder for letter in name):
                return name, font
    warn_once(f"no font was found for {name}, so it is drawn as #{number + 1}; for Chinese, install Noto Sans CJK")
    return f"#{number + 1}", ImageFont.load_default(size)
