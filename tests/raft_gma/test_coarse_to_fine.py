"""The image pyramid and variational refinement, on frames whose motion is known."""

import cv2
import numpy as np
import pytest
import skimage.data

from mszoo import raft_gma
from mszoo.raft_gma.src.coarse_to_fine import pyramid_flow, refine_flow


def moved(shift):
    """Shift a photograph at four times the size, so that a quarter of a pixel needs no interpolation."""
    large = np.roll(skimage.data.astronaut(), np.multiply(shift, 4).astype(int), axis=(1, 0))
    return cv2.resize(large, (128, 128), interpolation=cv2.INTER_AREA)


PHOTO = moved((0, 0))


def error(flow, shift):
    return np.linalg.norm(flow - shift, axis=2)[16:-16, 16:-16].mean()


@pytest.mark.parametrize("shift", [(0, 0), (0.5, -0.25), (-7, 3)])
def test_a_flow_that_is_a_pixel_wrong_becomes_right(shift):
    start = np.full((*PHOTO.shape[:2], 2), np.add(shift, (0.8, -0.6)), np.float32)
    assert error(refine_flow(PHOTO, moved(shift), start), shift) < 0.1


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (7, 1), (5, 300)])
def test_a_tiny_frame_keeps_its_size(size):
    frame = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    np.testing.assert_allclose(refine_flow(frame, frame, np.zeros((*size, 2), np.float32)), np.zeros((*size, 2)))


def test_the_shipped_weights_see_no_motion_in_a_still_scene():
    refined, network_alone = (error(raft_gma.load(coarse_to_fine=on)(PHOTO, PHOTO), 0) for on in (None, False))
    assert refined < 0.05 and refined < network_alone / 2


def test_the_pyramid_finds_a_motion_beyond_the_reach_of_its_network():
    def shift_within_reach(first, second):
        greys = [frame.mean(axis=2) for frame in (first, second)]
        shift = np.clip(cv2.phaseCorrelate(*greys)[0], -20, 20)
        return np.full((*first.shape[:2], 2), shift, np.float32)

    photo = cv2.resize(skimage.data.astronaut(), (900, 900))
    first, second = photo[100:750, 100:761], photo[124:774, 36:697]
    assert error(shift_within_reach(first, second), (64, -24)) > 40
    assert error(pyramid_flow(shift_within_reach, first, second), (64, -24)) < 1
    stale = np.zeros((82, 83, 2), np.float32)  # a warm start from a still scene, before a cut
    assert error(pyramid_flow(shift_within_reach, first, second, stale), (64, -24)) < 1
