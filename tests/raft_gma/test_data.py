"""Flow files, layouts, the pool and augmentation."""

import collections
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from mszoo.common.errors import UserError
from mszoo.raft_gma.src.augment import Augmentation, resize
from mszoo.raft_gma.src.colours import draw_flow
from mszoo.raft_gma.src.config import Config
from mszoo.raft_gma.src.data import find_data
from mszoo.raft_gma.src.dataset import Pool, training_sources
from mszoo.raft_gma.src.demo import draw_pair
from mszoo.raft_gma.src.flow_files import read_flow, write_flow
from mszoo.raft_gma.src.layouts import find_sets, list_pairs
from mszoo.raft_gma.src.metrics import summarise, tally
from mszoo.toolkit.data.loader import Batches
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images import augment
from mszoo.toolkit.images.files import write_png

FORMATS = [".flo", ".pfm", ".png"]
FLOW = np.float32([[[1, -2], [3.5, 4], [0, 0.25]], [[-5, 6], [7, -8], [9, 10]]])


@given(st.sampled_from(FORMATS), st.integers(1, 9), st.integers(1, 9), st.integers(0, 1000))
def test_flow_survives_each_format(tmp_path_factory, suffix, height, width, seed):
    rng = np.random.default_rng(seed)
    flow = rng.uniform(-511, 511, (height, width, 2)).astype(np.float32)
    flow[rng.random((height, width)) < 0.3] = np.nan
    path = tmp_path_factory.mktemp("flow") / f"流 a.b{suffix}"
    write_flow(path, flow)
    np.testing.assert_allclose(read_flow(path), flow, atol=1.01 / 128 if suffix == ".png" else 0, rtol=0)


def test_the_formats_are_those_that_opencv_reads_and_writes(tmp_path):
    cv2.writeOpticalFlow(str(tmp_path / "a.flo"), FLOW)
    cv2.imwrite(str(tmp_path / "a.pfm"), np.dstack([np.zeros((2, 3), np.float32), FLOW[..., ::-1]]))
    (tmp_path / "big_endian.pfm").write_bytes(
        b"PF\r\n3 2\r\n1.0\r\n" + np.dstack([FLOW, FLOW])[::-1, :, :3].astype(">f4").tobytes()
    )
    for name in ("a.flo", "a.pfm", "big_endian.pfm"):
        np.testing.assert_array_equal(read_flow(tmp_path / name), FLOW)
    write_flow(tmp_path / "b.png", np.float32([[[1.5, -600]]]))
    assert cv2.imread(str(tmp_path / "b.png"), cv2.IMREAD_UNCHANGED).tolist() == [[[1, 0, 32768 + 96]]]  # clamped


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_file_cut_anywhere_is_an_error(tmp_path, suffix):
    path = tmp_path / f"cut{suffix}"
    write_flow(path, FLOW)
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(UserError, match=f"cut{suffix}"):
            read_flow(path)


def test_what_is_not_flow_is_refused_and_what_is_unknown_is_masked(tmp_path):
    (tmp_path / "huge.flo").write_bytes(b"PIEH" + struct.pack("<ii", 10**6, 10**6))
    write_png(tmp_path / "image.png", np.zeros((2, 2, 3), np.uint8))
    for name, message in (("huge.flo", "the limit is"), ("image.png", "three channels of 16 bits")):
        with pytest.raises(UserError, match=message):
            read_flow(tmp_path / name)
    cv2.writeOpticalFlow(str(tmp_path / "a.flo"), np.float32([[[1.6e9, 0], [1, np.inf], [np.nan, 1], [1, 2]]]))
    assert np.isnan(read_flow(tmp_path / "a.flo")).tolist() == [[[True] * 2] * 3 + [[False] * 2]]


def make(root, *names):
    for name in names:
        if "flow" in name.lower():
            flow = np.ones((20, 30, 2), np.float32)
            flow[:5] = np.nan
            write_flow(root / name, flow)
        else:
            write_png(root / name, np.zeros((20, 30), np.uint8))


@pytest.fixture
def sets(tmp_path):
    scene = "TRAIN/A/0000"
    make(
        tmp_path / "Things", *(f"frames_{p}pass/{scene}/left/000{n}.png" for p in ("clean", "final") for n in (6, 7, 8))
    )
    for way in ("Future", "Past"):
        place = f"optical_flow/{scene}/into_{way.lower()}/left"
        make(tmp_path / "Things", *(f"{place}/OpticalFlowInto{way}_000{n}_L.pfm" for n in (6, 7, 8)))
    make(
        tmp_path / "S/MPI-Sintel/training",
        *(f"{p}/cave/frame_000{n}.png" for p in ("clean", "final") for n in (1, 2, 3)),
    )
    make(
        tmp_path / "S/MPI-Sintel/training",
        "flow/cave/frame_0001.flo",
        "flow/cave/frame_0002.flo",
        "clean/cave/._frame_0009.png",
    )
    make(tmp_path / "K/training", "image_2/000007_10.png", "image_2/000007_11.PNG", "flow_occ/000007_10.png")
    for folder in ("hd1k_input/image_2", "hd1k_flow_gt/flow_occ"):
        make(tmp_path / "H", *(f"{folder}/00000{s}_000{n}.png" for s in (0, 2) for n in (0, 1)))
    make(
        tmp_path / "M", "other-data/Venus/frame10.png", "other-data/Venus/frame11.png", "other-gt-flow/Venus/flow10.flo"
    )
    return tmp_path


def stems(sets, name):
    return [(p.first.stem, p.second.stem, p.flow.stem) for p in list_pairs(name, find_sets(sets)[name], "train")]


def test_each_layout_is_recognised_and_paired_by_name(sets, chairs):
    assert stems(sets, "things") == 2 * [
        *(("0006", "0007", "OpticalFlowIntoFuture_0006_L"), ("0007", "0008", "OpticalFlowIntoFuture_0007_L")),
        *(("0007", "0006", "OpticalFlowIntoPast_0007_L"), ("0008", "0007", "OpticalFlowIntoPast_0008_L")),
    ]
    assert stems(sets, "sintel") == 2 * [(f"frame_000{n}", f"frame_000{n + 1}", f"frame_000{n}") for n in (1, 2)]
    assert stems(sets / "K/training", "kitti") == [("000007_10", "000007_11", "000007_10")]
    assert stems(sets, "hd1k") == [(f"00000{s}_0000", f"00000{s}_0001", f"00000{s}_0000") for s in (0, 2)]
    assert stems(sets, "middlebury") == [("frame10", "frame11", "flow10")]
    assert [pair[2] for pair in stems(chairs, "chairs")] == [f"0000{n}_flow" for n in range(1, 6)]
    assert len(list_pairs("chairs", chairs / "data", "validation")) == 3


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("things", "**/frames_finalpass/**/0007.png"),
        ("things", "**/frames_finalpass/**/0008.png"),
        ("things", "**/*Past_0008_L.pfm"),
        ("sintel", "**/frame_0001.flo"),
        ("sintel", "**/final/cave/frame_0003.png"),
        ("kitti", "**/image_2/000007_10.png"),
        ("hd1k", "**/flow_occ/000002_0000.png"),
        ("hd1k", "**/image_2/000002_0001.png"),
    ],
)
def test_a_missing_file_is_named_and_shifts_nothing(sets, name, pattern):
    (path,) = sets.glob(pattern)
    path.unlink()
    with pytest.raises(UserError, match=f"(?i){path.parent.name} has no file named {path.stem}"):
        stems(sets, name)


@pytest.mark.parametrize(
    ("train_ds", "counts"),
    [("C+T+K+S+H", {"sintel": 400, "things": 4, "kitti": 200, "hd1k": 10}), ("C+T+K/S", {"sintel": 400, "things": 4})],
)
def test_the_sintel_pool_is_weighted_and_mixed(sets, train_ds, counts):
    config = Config(stage="sintel", train_ds=train_ds, image_size=(64, 64), dropout=0.25, add_noise=True)
    pool = Pool(training_sources(sets, config), config)
    located = [pool.locate(index) for index in range(len(pool))]
    assert collections.Counter(ingredient.name for ingredient, _ in located) == counts
    assert all(count == ingredient.repeats for (ingredient, _), count in collections.Counter(located).items())
    first, second, flow, known, keep = Batches(pool, seed=0, batch_size=32)[0]
    assert first.shape == second.shape == (32, 3, 64, 64) and first.any() and first.min() == 0
    assert np.isfinite(flow).all() and 0 < known.mean() < 1 and not (flow * (1 - known)).any()
    assert (known.mean(axis=(1, 2, 3)) < 0.2).any() == ("kitti" in counts)  # sparse samples come from the start
    assert np.mean(keep == 0) == pytest.approx(0.25, abs=0.02) and keep.mean() == pytest.approx(1, abs=0.02)


def test_a_stage_without_its_data_says_what_is_missing(sets):
    with pytest.raises(UserError, match="--stage sintel needs things"):
        training_sources(sets / "S", Config(stage="sintel"))
    with pytest.raises(UserError, match="choose with --stage"):
        training_sources(sets, Config())


@pytest.mark.parametrize(
    ("options", "trained", "scored", "chooses"),
    [
        ({}, 9, 1, True),
        ({"validation": ("chairs",)}, 9, 1, True),
        ({"validation": ("chairs",), "val_fraction": 0.1}, 9, 1, True),  # as the run above resumes
        ({"val_fraction": 0}, 10, 0, False),
        ({"val_fraction": 0, "validation": ("chairs",)}, 10, 10, False),
        ({"split_version": 1}, 10, 0, True),
        ({"split_version": 1, "validation": ("chairs",)}, 10, 10, True),
    ],
)
def test_a_set_without_a_split_file_does_not_train_on_what_it_scores(options, trained, scored, chooses, tmp_path):
    make(tmp_path, *(f"{n:05d}_{name}" for n in range(10) for name in ("img1.png", "img2.png", "flow.flo")))
    data = find_data(Config(data_dir=tmp_path, **options))
    assert (len(data.training), len(data.validation_files), not data.origin.is_test) == (trained, scored, chooses)
    assert len({*data.training.files(), *data.validation_files}) == 10


def test_scores_on_training_pairs_never_choose(sets):
    data = find_data(Config(data_dir=sets, stage="sintel", validation=("sintel", "kitti")))
    assert len(data.training) == 614 and data.origin.is_test
    data = find_data(Config(data_dir=sets, stage="kitti", validation=("kitti", "sintel")))
    assert [each.name for each in data.validation] == ["sintel", "kitti"] and not data.origin.is_test
    with pytest.raises(UserError, match="holds the training pairs"):
        find_data(Config(data_dir=sets / "H", eval_data_dir=sets / "H"))


def warp_error(first, second, flow):
    """The median difference between frame 1 and what its flow points to in frame 2."""
    height, width = flow.shape[:2]
    target = np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + flow
    inside = ((target >= 0) & (target <= (width - 1, height - 1))).all(axis=2)
    warped = cv2.remap(np.float32(second), np.float32(np.nan_to_num(target)), None, cv2.INTER_LINEAR)
    return np.median(np.abs(warped - first)[inside])


@given(st.integers(0, 1000))
def test_the_demo_flow_is_exact(seed):
    smooth = cv2.GaussianBlur(photo("grass.png").astype(np.float32), None, 4)
    first, second, flow = draw_pair(
        [np.uint8(np.clip(5 * (smooth - smooth.mean()) + 128, 0, 255))], np.random.default_rng(seed)
    )
    for nudge in ((0.15, 0), (-0.15, 0), (0, 0.15), (0, -0.15)):  # interpolation leaves some error at the best flow
        assert warp_error(first, second, flow) < warp_error(first, second, flow + nudge)


@given(st.booleans(), st.sampled_from([(40, 56), (64, 96), (64, 64), (120, 72)]), st.integers(0, 1000))
def test_augmented_flow_still_leads_from_frame_1_to_frame_2(sparse, crop, seed):
    """With crops under, equal to and over the frames' size. A frame's values are its own coordinates."""
    first = np.dstack(np.meshgrid(np.arange(96), np.arange(64), [0]))[..., [0, 1, 1]].astype(np.float32)
    flow = np.broadcast_to(np.float32([5, -3]), (64, 96, 2)).copy()
    if sparse:
        flow[np.random.default_rng(seed).random((64, 96)) < 0.7] = np.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mszoo.raft_gma.src.augment.jitter_colours", lambda image, *_: image)
        patch.setattr("mszoo.raft_gma.src.augment.erase", lambda image, _: image)
        sample = (first, first - np.float32([5, -3, -3]), flow)
        result = Augmentation((-0.5, 1.0), sparse)(sample, crop, "full", np.random.default_rng(seed))
    assert [array.shape[:2] for array in result] == [crop] * 3
    assert warp_error(*result) < 0.05


def test_sparse_flow_is_moved_and_never_interpolated():
    flow = np.full((4, 4, 2), np.nan, np.float32)
    flow[1, 2] = (3, 5)
    frame = np.zeros((4, 4, 3), np.uint8)
    moved = resize((frame, frame, flow), np.array([2.0, 2.0]), sparse=True)[2]
    assert np.argwhere(~np.isnan(moved[..., 0])).tolist() == [[2, 4]] and moved[2, 4].tolist() == [6, 10]


@pytest.mark.parametrize("factor", [0.6, 1.4])
def test_colour_changes_are_pillows(factor):
    image = photo("coffee.png")[::8, ::8]
    for ours, theirs in (
        (augment.change_brightness, ImageEnhance.Brightness),
        (augment.change_contrast, ImageEnhance.Contrast),
        (augment.change_saturation, ImageEnhance.Color),
    ):
        np.testing.assert_allclose(
            ours(image, factor).astype(int), theirs(Image.fromarray(image)).enhance(factor), atol=2
        )
    np.testing.assert_allclose(
        augment.rotate_hue(np.uint8([[[255, 0, 0]]]), -1 / 3).astype(int), [[[0, 0, 255]]], atol=8
    )


def test_scores_worked_out_by_hand():
    true_flow = np.float32([[[100, 0], [10, 0], [0, 0], [np.nan, np.nan]]])
    flow = np.float32([[[104, 0], [14, 0], [0, 1], [50, 50]]])  # 4 px is under 5% of 100, but not of 10
    tallies = [tally(flow, true_flow), tally(flow[:, 2:], true_flow[:, 2:]), tally(flow[:, 3:], true_flow[:, 3:])]
    assert summarise(tallies, mean_of_pairs=False) == {
        "epe": 2.5,
        "fl_all": 25,
        "zero_flow_epe": 27.5,
        "px1": 0,
        "px3": 0.5,
        "px5": 1,
    }
    assert summarise(tallies, mean_of_pairs=True)["epe"] == 2


def test_the_colour_wheel():
    flow = np.float32([[[4, 0], [0, 4], [-4, 0], [0, 0], [np.nan, np.nan]]])
    assert draw_flow(flow)[0].tolist() == [[255, 0, 0], [255, 230, 0], [0, 209, 255], [255, 255, 255], [0, 0, 0]]
    assert draw_flow(flow, max_flow=2)[0, 0].tolist() == [191, 0, 0]
    assert draw_flow(np.full((2, 2, 2), 0.03, np.float32)).min() > 240  # as between two equal frames
