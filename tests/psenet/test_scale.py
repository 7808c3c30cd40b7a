"""--fit text chooses the scale from the words."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from mszoo import psenet
from mszoo.psenet.src.decode import Decoding, prepare
from mszoo.psenet.src.scale import zoom_to_text


def words(*heights):
    return [np.array([[0, 0], [300, 0], [300, height - 1], [0, height - 1]]) for height in heights]


@pytest.mark.parametrize(
    ("heights", "scale", "expected"),
    [
        ((), 0.5, 0.5),
        ((40, 40, 200), 0.5, 0.5),
        ((42, 42, 42, 200), 0.25, 0.5),  # small print
        ((4, 40, 40, 40, 40), 0.5, 0.5),  # a speck
        ((5, 5), 1, 3),  # no more detail is to be had
        ((300, 300), 1, 0.2),
    ],
)
def test_the_scale_follows_the_words(heights, scale, expected):
    assert zoom_to_text(words(*heights), scale) == pytest.approx(expected)


def test_a_scrolling_screenshot_is_not_shrunk_to_a_thread():
    assert prepare(np.zeros((20_000, 1080, 3), np.uint8), Decoding(fit="text"))[0].shape == (13_632, 736, 3)


def test_small_print_is_found_by_default():
    page = Image.new("RGB", (420, 300), "white")
    for row in range(8):
        ImageDraw.Draw(page).text(
            (20, 20 + 24 * row), "seven small words stand along this line", 0, ImageFont.load_default(16)
        )
    # At this --test_size the words are 9 pixels high, as a page's are at the default one.
    assert 0.9 * 56 <= len(psenet.load(test_size=160)(page)) <= 1.1 * 56
