"""Crops of rendered words."""

from unittest import mock

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mszoo.psenet.src import rendered
from mszoo.psenet.src.config import Config
from mszoo.psenet.src.dataset import Crops


def only_words():
    """Leave out the rules and the icons, which are ink and no text."""
    return mock.patch.multiple(rendered, _draw_rule=mock.DEFAULT, _draw_ornament=mock.DEFAULT)


@given(seed=st.integers(0, 10**6))
def test_the_polygons_hold_all_the_ink_of_a_sign_and_each_holds_some(seed):
    with only_words():
        ink, words = rendered._typeset(200, False, np.random.default_rng(seed))
    for word in words:
        (left, top), (right, bottom) = word.points[[0, 2]]
        if min(left, top) >= 0 and max(right, bottom) < 200:
            assert ink[int(top) : int(bottom), int(left) : int(right)].any()
    covered = np.zeros_like(ink)
    for word in words:
        cv2.fillPoly(covered, [np.rint(word.points).astype(np.int32)], 1)
    assert not ink[covered == 0].any()


def test_the_text_map_lies_on_the_ink_after_turning(monkeypatch):
    monkeypatch.setattr(rendered, "PAPER_FRACTION", 1)
    monkeypatch.setattr(rendered, "_paper", lambda side, rng: np.full((side, side, 3), 255.0))
    monkeypatch.setattr(rendered, "_photograph", lambda scene, rng: scene.astype(np.uint8))  # it casts shadows
    crops = Crops([], Config(rendered=1, crop_size=96))
    with only_words():
        samples = [crops.sample(0, np.random.default_rng(seed)) for seed in range(30)]
    ink = np.array([crop.max(axis=0) < 130 for crop, _, _ in samples])
    text = np.array([maps[0] > 0 for _, maps, _ in samples])
    assert text[ink].mean() > 0.98 and 0.15 < text.mean() < 0.6
    assert all(mask.all() for *_, mask in samples)
