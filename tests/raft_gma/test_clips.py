import av
import numpy as np
import pytest
from PIL import Image

from helpers import words
from mszoo.common.errors import UserError
from mszoo.raft_gma import predict
from mszoo.raft_gma.src.flow_files import read_flow
from mszoo.toolkit.images.files import write_png
from mszoo.toolkit.images.video import read_video


@pytest.mark.parametrize(
    ("case", "shape", "motion"),
    [("phone-video-rotation/portrait.mp4", (96, 64, 2), (0, 2.8)), ("av1-video/clip.mp4", (64, 96, 2), (3, 0))],
)
def test_a_video_is_read_as_a_player_shows_it(shared, released_small, tmp_path, case, shape, motion):
    predict.main(words("--ckpt_path", released_small, shared / "cases" / case, "--save_flow", "--output", tmp_path))
    flow = read_flow(min(tmp_path.glob("*.flo")))
    assert flow.shape == shape
    np.testing.assert_allclose(np.median(flow, axis=(0, 1)), motion, atol=0.3)


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Predict with a stub, by which everything moves right by a tenth of the first frame's brightness."""
    monkeypatch.setattr(predict, "load_with", lambda *_, **__: lambda first, *_: first[..., :2] * (0.1, 0))
    return lambda *inputs, **options: predict.predict(predict.PredictConfig(inputs=inputs, **options))


def record(path, levels):
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as video:
        stream = video.add_stream("png", 25, width=16, height=16, pix_fmt="rgb24")
        for level in levels:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((16, 16, 3), level, np.uint8), format="rgb24")))
        video.mux(stream.encode())
    return path


def test_a_video_gives_one_video_in_one_colour_scale(run, tmp_path):
    run(record(tmp_path / "in/a.mov", [50] * 20 + [200] * 21).parent, output=tmp_path / "out")
    (video,) = (tmp_path / "out").iterdir()
    colours = [frame.image[8, 8] for frame in read_video(video)]
    assert video.name == "a_flow.mp4"
    np.testing.assert_allclose(colours, [(255, 191, 191)] * 20 + [(255, 0, 0)] * 20, atol=4)


def test_the_pages_of_a_tiff_are_a_clip(run, tmp_path):
    first, *others = (Image.new("L", (8, 8), level) for level in (10, 20, 30))
    first.save(tmp_path / "cells.tif", save_all=True, append_images=others)
    run(tmp_path / "cells.tif", output=tmp_path / "out")
    flows = {path.name: read_flow(path)[0, 0, 0] for path in tmp_path.rglob("*.flo")}
    assert flows == {"cells_page001.flo": 1, "cells_page002.flo": 2}


def test_a_lone_image_or_a_shared_stem_costs_no_other_result(run, tmp_path):
    for name in ("a/0.png", "a/0.bmp", "a/1.png", "b/0.png", "b/1.png", "c/cover.png"):
        write_png(tmp_path / name, np.zeros((8, 8, 3), np.uint8))
    record(tmp_path / "c/clip.mov", [0, 0])
    with pytest.raises(UserError, match=r"1 of 5 .*cover\.png"):
        run(*(tmp_path / name for name in "abc"), output=tmp_path / "out", save_flow=True)
    flows = sorted(str(path.relative_to(tmp_path / "out")) for path in tmp_path.rglob("*.flo"))
    assert flows == ["a/0.bmp.flo", "a/0.png.flo", "b/0.flo", "clip_000000.flo"]


def test_good_frames_are_finished_and_bad_ones_named(run, tmp_path):
    for number in range(5):
        write_png(tmp_path / f"in/{number}.png", np.zeros((8, 8, 3), np.uint8))
    for name in ("in/2.png", "bad.mp4"):
        (tmp_path / name).write_text("damaged")
    with pytest.raises(UserError, match=r"2\.png.*bad\.mp4"):
        run(tmp_path / "in", tmp_path / "bad.mp4", output=tmp_path / "out")
    assert sorted(path.name for path in tmp_path.rglob("*.flo")) == ["0.flo", "3.flo"]


def test_a_videos_flow_files_replace_only_their_own_kind(run, tmp_path):
    video = record(tmp_path / "clip.mov", [0, 0, 0])
    for _ in range(2):
        run(video, output=tmp_path, save_flow=True)
    (mine := tmp_path / "clip_000001.flo").write_text("mine")
    with pytest.raises(UserError, match="would overwrite"):
        run(video, output=tmp_path, save_flow=True)
    assert mine.read_text() == "mine"
