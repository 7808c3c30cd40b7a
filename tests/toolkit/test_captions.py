"""Names that are not ASCII, on images and in the confusion matrix."""

from pathlib import Path

import matplotlib
import numpy as np
import pytest

from mszoo.common.log import warn_once
from mszoo.toolkit.classification import ConfusionMatrix
from mszoo.toolkit.images import captions, with_caption

BLANK = np.zeros((64, 64, 3), np.uint8)
pytestmark = pytest.mark.filterwarnings("error:Glyph")  # matplotlib's warning that it drew an empty box


@pytest.fixture(autouse=True)
def one_font(monkeypatch):
    """The only installed font has the letters ᶁ and ᶍ, and no Chinese. The default fonts have none of these."""
    font = Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf")
    monkeypatch.setattr(captions, "_SYSTEM_FONTS", ("no such font.ttf", str(font)))
    captions.font_file.cache_clear(), warn_once.cache_clear()
    yield
    captions.font_file.cache_clear()


def matrix_of(name):
    return ConfusionMatrix(("a", name), np.eye(2, dtype=int)).draw()


def test_a_name_is_drawn_with_a_font_that_has_its_letters(messages):
    assert (with_caption(BLANK, "ᶁ") != with_caption(BLANK, "ᶍ")).any()
    assert (matrix_of("ᶁ") != matrix_of("ᶍ")).any() and messages.text == ""


def test_without_such_a_font_the_fallback_is_drawn_and_a_warning_names_a_font(messages):
    np.testing.assert_array_equal(with_caption(BLANK, "猫", fallback="#1"), with_caption(BLANK, "#1"))
    np.testing.assert_array_equal(matrix_of("猫"), matrix_of("狗"))
    assert "install Noto Sans CJK" in messages.text
