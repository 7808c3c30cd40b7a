"""Pairs that are made from photographs."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import two_frames, words
from mszoo.common import UserError
from mszoo.raft_gma import train
from mszoo.raft_gma.src.synthetic import SyntheticPairs, _blurred, compose
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images import read_rgb

BACK, FRONT = (cv2.GaussianBlur(photo(name), (0, 0), 2) for name in ("coffee.png", "astronaut.png"))
SIZE = (64, 96)


@given(seed=st.integers(0, 10**6))
def test_the_flow_takes_each_pixel_to_its_colour_in_the_second_frame(seed):
    """Red is the background's and green the objects', so that what a layer hides can be told."""
    rng = np.random.default_rng(seed)
    first, second, flow = compose(BACK * np.uint8([1, 0, 0]), (FRONT | 1) * np.uint8([0, 1, 0]), SIZE, rng)
    targets = np.dstack(np.meshgrid(np.arange(SIZE[1]), np.arange(SIZE[0]))).astype(np.float32) + flow
    warped = cv2.remap(second, targets, None, cv2.INTER_LINEAR).astype(int)
    inside = ((targets >= 0) & (targets <= np.subtract(SIZE[::-1], 1))).all(axis=2)
    background = inside & (first[..., 1] == 0) & (warped[..., 1] == 0)
    errors = np.abs(warped - first).max(axis=2)
    assert flow.dtype == np.float32 and np.percentile(errors[background], 95) <= 2
    assert (errors[inside] <= 2).mean() > 0.4


def test_objects_move_by_themselves_and_motions_are_small_and_large():
    pairs = [compose(BACK * 0, FRONT | 1, SIZE, np.random.default_rng(seed)) for seed in range(100)]
    speeds = [np.linalg.norm(flow, axis=2).mean() for *_, flow in pairs]
    assert min(speeds) < 0.5 and max(speeds) > 12
    pixels = np.dstack(np.meshgrid(np.arange(SIZE[1]), np.arange(SIZE[0]))).astype(np.float32)
    errors = np.concatenate(
        [
            cv2.absdiff(cv2.remap(second, pixels + flow, None, cv2.INTER_LINEAR), first)[first[..., 0] > 0]
            for first, second, flow in pairs
        ]
    )
    assert len(errors) > 100 * 300 and (errors <= 2).mean() > 0.7


def test_a_folder_of_photographs_is_a_training_set(tmp_path):
    options = ["--preset", "cpu", "--from_photos", "--data_dir", two_frames(tmp_path / "in")]
    train.main(words(*options, "--check_data", "--output", tmp_path / "out"))
    assert len(np.unique(read_rgb(tmp_path / "out/check_data.png"))) > 200
    config = train.configure(words(*options))
    one, again, other = (
        SyntheticPairs.of_folder(tmp_path / "in", config).sample(0, np.random.default_rng(n)) for n in (1, 1, 2)
    )
    assert one[2].shape == (2, 128, 160) and (one[2] == again[2]).all() and (one[2] != other[2]).any()
    with pytest.raises(UserError, match="--val_fraction has no effect with --from_photos"):
        train.configure(words(*options, "--val_fraction", 0.2))


@given(seed=st.integers(0, 10**6))
def test_motion_blur_keeps_the_flow_and_does_not_move_the_layers(seed):
    sharp, blurred = (compose(BACK, FRONT, SIZE, np.random.default_rng(seed), exposure) for exposure in (0, 0.4))
    assert np.array_equal(sharp[2], blurred[2])
    streak = np.random.default_rng(seed).uniform(-30, 30, 2)
    dot = np.zeros((65, 65), np.float32)
    dot[32, 32] = 1
    smear, offsets = _blurred(dot, streak), np.indices(dot.shape)[::-1] - 32
    assert smear.sum() == pytest.approx(1) and np.abs((smear * offsets).sum(axis=(1, 2))).max() < 1e-4
    reach = [np.abs(axis[smear > 1e-4]).max() for axis in offsets]
    assert reach == pytest.approx(np.abs(streak) / 2, abs=0.5)
    if np.abs(streak).min() > 4:  # the smear lies along the motion, and not along its mirror image
        assert np.sign((smear * offsets[0] * offsets[1]).sum()) == np.sign(streak.prod())


def test_an_exposure_blurs_fast_motion():
    def detail(exposure):
        frames = [compose(BACK, FRONT, SIZE, np.random.default_rng(seed), exposure)[0] for seed in range(30)]
        return np.abs(np.diff(np.int16(frames), axis=2)).mean()

    assert detail(0.4) < 0.95 * detail(0)
