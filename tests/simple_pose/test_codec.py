"""Boxes, crops, heatmaps and suppression."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import assert_within, reference_case
from mszoo.simple_pose.src.config import Config
from mszoo.simple_pose.src.conventions import CONVENTIONS
from mszoo.simple_pose.src.crops import Window, clip_box, mirror
from mszoo.simple_pose.src.dataset import Crops, half_body_box
from mszoo.simple_pose.src.estimate import Pose, rescore, suppress
from mszoo.simple_pose.src.heatmaps import decode, encode, unmirror
from mszoo.simple_pose.src.persons import Person
from mszoo.simple_pose.src.presets import PRESETS
from mszoo.simple_pose.src.skeleton import Skeleton
from mszoo.toolkit.images.files import write_png

SIZE, COCO, MICROSOFT = (256, 192), Skeleton.guess(17), CONVENTIONS["microsoft"]


@pytest.fixture(scope="module")
def authors(shared):
    case, _, arrays = reference_case("simple_pose_codec")

    def check(name, actual, row=...):
        tolerance = case["tolerance"][name]
        assert_within(actual, arrays[name][row], {"rtol": 0, "atol": 0} if tolerance == "exact" else tolerance)

    return case, arrays, check


def test_crops_and_targets_match_the_authors(authors):
    _, arrays, check = authors
    for row, (width, height) in enumerate(arrays["image_size"]):
        box, joints = clip_box(arrays["bbox"][row].astype(float), (height, width)), arrays["keypoints"][row]
        check("box_center", Window.around(box, SIZE, 1.25).centre, row)
        check("box_scale", Window.around(box, SIZE, 1.25).extent / 200, row)
        if arrays["flip"][row]:
            box, joints = mirror(box, joints, width, COCO.mirror)
        window = Window.around(box, SIZE, 1.25 * float(arrays["scale_factor"][row]))
        window = dataclasses.replace(window, angle=float(arrays["rotation"][row]))
        check("center", window.centre, row)
        check("scale", window.extent / 200, row)
        check("affine", window.matrix(SIZE), row)
        placed, labelled = window.to_crop(joints[:, :2], SIZE), joints[:, 2] > 0
        check("joints_visible", labelled, row)
        check("joints", placed[labelled], (row, labelled))
        maps, visibility = encode(np.column_stack([placed, joints[:, 2]]), SIZE, 2, MICROSOFT)
        check("target", maps, row)
        check("target_weight", visibility[:, None] > 0, row)
    maps, visibility = encode(np.column_stack([arrays["edge_joints"], np.ones(17)]), SIZE, 2, MICROSOFT)
    check("edge_target", maps)
    check("edge_target_weight", visibility[:, None])


def test_decoding_matches_the_authors(authors):
    _, arrays, check = authors
    both = (arrays["heatmaps"] + unmirror(arrays["heatmaps_flipped"], COCO.mirror, MICROSOFT)) / 2
    for name, batch in (("decoded_no_flip", arrays["heatmaps"]), ("decoded", both)):
        for row, maps in enumerate(batch):
            joints, window = decode(maps, MICROSOFT), Window(arrays["center"][row], 200 * arrays["scale"][row])
            check(name, np.column_stack([window.to_image(joints[:, :2], SIZE), joints[:, 2]]), row)


def test_rescoring_and_suppression_match_the_authors(authors):
    case, arrays, check = authors
    scores = arrays["nms_box_score"] * [rescore(joints[:, 2], MICROSOFT) for joints in arrays["nms_keypoints"]]
    check("nms_score", scores)
    poses = np.array(
        [Pose(None, *each) for each in zip(arrays["nms_keypoints"], scores, arrays["nms_area"], strict=True)]
    )
    for threshold, kept in case["nms_keep"].items():
        assert [suppress(poses[arrays["nms_image"] == n], COCO.sigmas, float(threshold)) for n in range(3)] == kept


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("name", CONVENTIONS)
@given(seed=st.integers(0, 10**6))
def test_encoding_then_decoding_returns_the_joints(name, flipped, seed):
    convention, rng = CONVENTIONS[name], np.random.default_rng(seed)
    window = Window(rng.uniform(0, 600, 2), rng.uniform(0.3, 3) * np.array([192, 256]), rng.uniform(-80, 80))
    points = window.to_image(rng.uniform(36, (156, 220), (17, 2)), SIZE)
    joints = np.column_stack([window.to_crop(points, SIZE), np.full(17, 2)])
    if flipped:
        maps = encode(mirror((0, 0, 0, 0), joints, SIZE[1], COCO.mirror)[1], SIZE, 2, convention)[0]
        maps = unmirror(maps, COCO.mirror, convention)
    else:
        maps = encode(joints, SIZE, 2, convention)[0]
    errors = window.to_crop(window.to_image(decode(maps, convention)[:, :2], SIZE), SIZE) - joints[:, :2]
    # Half a cell. Microsoft's shift of a whole cell, where 3/4 is due, adds a pixel to x.
    bias = (flipped and name == "microsoft", 0)
    assert np.abs(errors - bias).max() <= 2.001


@pytest.mark.parametrize("preset", ["microsoft", "megengine", "mspn"])
def test_heatmaps_stay_on_their_joints_and_sides_swap_in_a_mirror(tmp_path, preset):
    image, joints = np.zeros((300, 400, 3), np.uint8), np.zeros((17, 3))
    joints[[0, 1, 2, 5, 6]] = (200, 120, 2), (210, 110, 2), (190, 110, 2), (230, 160, 1), (170, 160, 2)
    image[157:164, 227:234, 0] = 255  # the left shoulder, which is hidden but labelled
    write_png(tmp_path / "a.png", image)
    config = Config(**PRESETS[preset])
    crops, sides = Crops([Person(tmp_path / "a.png", (150, 80, 100, 140), joints)], COCO, config), set()
    for seed in range(30):
        crop, maps, visibility = crops.sample(0, np.random.default_rng(seed))
        assert not maps[:, 7:].any() and not visibility[7:].any()
        spot = np.argwhere(crop[0] > 200)[:, ::-1]
        for joint in np.flatnonzero(visibility == 1):
            if len(spot) and spot.min() > 20 and (spot < (170, 235)).all():
                found = decode(maps[-1], CONVENTIONS[config.convention])[joint, :2]
                np.testing.assert_allclose(found, spot.mean(axis=0), atol=3)
                sides.add(joint)
    assert sides == {5, 6}


def test_a_half_body_box_is_never_empty():
    joints, rng = np.tile([50.0, 60.0, 2.0], (17, 1)), np.random.default_rng(0)
    assert half_body_box(joints, COCO.lower_body(), rng) is None
    joints[:, 1] = np.arange(17) * 10
    boxes = {tuple(half_body_box(joints, COCO.lower_body(), rng)) for _ in range(20)}
    assert boxes == {(50, 0, 0, 120), (50, 130, 0, 30)}
    assert Window.around((50, 0, 0, 120), SIZE, 1).extent.tolist() == [90, 120]
