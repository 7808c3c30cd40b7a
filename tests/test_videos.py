"""Videos through predict.py and `mszoo people`. OpenCV, with its own FFmpeg, reads what the zoo writes."""

import importlib
import json
import tracemalloc
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from helpers import run_script, words
from mszoo import crowd_det, simple_pose, wdsr
from mszoo.common import UserError
from mszoo.common.datasets.demo import photo
from mszoo.common.datasets.images import write_png
from mszoo.common.inference.media import MediaOptions, convert_video
from mszoo.pipelines import people


def film(path, count, size=(96, 64)):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 12, size)
    picture = cv2.resize(photo("coffee.png"), size, interpolation=cv2.INTER_AREA)[..., ::-1]
    for number in range(count):
        writer.write(np.roll(picture, 5 * number, axis=1))
    writer.release()
    return path


def play(path):
    """Return the RGB frames, and the second at which each is shown."""
    capture, frames, seconds = cv2.VideoCapture(str(path)), [], []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame[..., ::-1].astype(float))
        seconds.append(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
    return frames, seconds


def unchanged(frame):
    return frame.image


def test_wdsr_upscales_the_chosen_frames(tmp_path):
    source = film(tmp_path / "短 片.avi", 6)
    for _ in range(2):  # it may replace its own result
        importlib.import_module("mszoo.wdsr.predict").main(words("--frames", 2, 5, source, "--output", tmp_path))
    frames, seconds = play(tmp_path / "短 片.mp4")
    assert seconds == pytest.approx([0, 1 / 12, 2 / 12], abs=1e-3)
    upscale = wdsr.load("shipped:photo_x2")
    errors = [np.abs(frames[0] - upscale(each.astype(np.uint8))).mean() for each in play(source)[0]]
    assert np.argmin(errors) == 2 and errors[2] < 5


@pytest.mark.parametrize(
    ("model", "things"),
    [("crowd_det", "boxes"), ("ctpn", "outlines"), ("psenet", "outlines"), ("simple_pose", "poses")],
)
def test_a_detector_writes_a_video_and_a_line_for_each_frame(model, things, demo_run, tmp_path):
    options = ["--ckpt_path", demo_run(model) / "last.ckpt", "--frames", 1, 3, "--output", tmp_path / "out"]
    importlib.import_module(f"mszoo.{model}.predict").main(words(film(tmp_path / "a.avi", 4), *options))
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.jsonl", "a.mp4"]
    assert [frame.shape for frame in play(tmp_path / "out/a.mp4")[0]] == [(64, 96, 3)] * 2
    lines = list(map(json.loads, (tmp_path / "out/a.jsonl").read_text().splitlines()))
    assert [(line["frame"], line["seconds"], type(line[things])) for line in lines] == [
        (1, 0.083, list),
        (2, 0.167, list),
    ]


def test_raft_writes_a_video_of_its_flow(demo_run, tmp_path):
    options = ["--ckpt_path", demo_run("raft_gma") / "last.ckpt", "--frames", 1, 4, "--output", tmp_path]
    importlib.import_module("mszoo.raft_gma.predict").main(words(film(tmp_path / "a.avi", 6), *options))
    assert sorted(path.name for path in tmp_path.glob("*.flo")) == ["a_000001.flo", "a_000002.flo"]
    frames = play(tmp_path / "a_flow.mp4")[0]
    assert len(frames) == 2 and np.abs(frames[1] - cv2.imread(str(tmp_path / "a_000002.png"))[..., ::-1]).mean() < 8


def test_people_gives_what_the_two_models_do(demo_run, tmp_path):
    detector, pose = (demo_run(model) / "last.ckpt" for model in ("crowd_det", "simple_pose"))
    write_png(picture := tmp_path / "a.png", photo("astronaut.png")[::8, ::8])
    options = ["--detector_ckpt_path", detector, "--pose_ckpt_path", pose, "--min_score", 0, "--output", tmp_path / "o"]
    people.main(words(picture, film(tmp_path / "b.avi", 2), *options))
    first = json.loads((tmp_path / "o/a.json").read_text())[0]
    boxes = [person.box for person in crowd_det.load(detector, min_score=0)(picture)]
    assert first["file"] == str(picture) and first["box"] == pytest.approx(boxes[0], abs=0.051)
    assert first["joints"]["left_eye"] == pytest.approx(simple_pose.load(pose)(picture, boxes)[0].joints[1], abs=1e-3)
    assert len(play(tmp_path / "o/b.mp4")[0]) == 2
    command = ["-c", "from mszoo.common.scripts.cli import main; main()", "people", "--help"]
    assert "--pose_ckpt_path" in run_script(*command).stdout


def test_a_phones_video_comes_out_as_a_player_shows_it(shared, tmp_path):
    source = shared / "cases/phone-video-rotation/portrait.mp4"
    convert_video(source, tmp_path / "a.mp4", unchanged, None)
    capture = cv2.VideoCapture(str(source))
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    shown, written = capture.read()[1][..., ::-1], play(tmp_path / "a.mp4")[0][0]
    assert written.shape == (96, 64, 3) and np.abs(written - shown).mean() < 6


def test_uneven_times_odd_sides_wide_pixels_and_colours_are_kept(tmp_path):
    with av.open(str(tmp_path / "a.mov"), "w") as video:
        stream = video.add_stream("png", 30, width=33, height=17, pix_fmt="rgb24", time_base=Fraction(1, 30))
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        for tick in (0, 1, 5, 6):
            frame = av.VideoFrame.from_ndarray(np.full((17, 33, 3), (200, 30, 90), np.uint8), format="rgb24")
            frame.pts = tick
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    convert_video(tmp_path / "a.mov", tmp_path / "b.mp4", unchanged, None)
    frames, seconds = play(tmp_path / "b.mp4")
    assert seconds == pytest.approx(np.divide((0, 1, 5, 6), 30), abs=1e-3)
    np.testing.assert_allclose(frames[0], np.full((18, 34, 3), (200, 30, 90)), atol=3)
    with av.open(str(tmp_path / "b.mp4")) as video:
        assert video.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


def test_memory_does_not_grow_with_the_length(tmp_path):
    source = film(tmp_path / "a.avi", 200, (320, 240))
    tracemalloc.start()
    convert_video(source, tmp_path / "b.mp4", unchanged, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 320 * 240 * 3 and len(play(tmp_path / "b.mp4")[0]) == 200


@pytest.mark.parametrize(
    ("name", "frames", "output", "message"),
    [
        ("a.avi", (5, 9), "out", "has 3 frames, and so no frame 5"),
        ("a.avi", (2, 2), "out", "a later one to stop at"),
        ("a.png", (0, 2), "out", "no effect without a video"),
        ("a.mp4", None, "out", "cannot be read as a video"),
        ("a.mp4", None, ".", r"would overwrite .*a\.mp4"),
        ("a.avi", None, ".", r"would overwrite .*a\.mp4"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(name, frames, output, message, tmp_path):
    film(tmp_path / "a.avi", 3)
    for other in ("a.mp4", "a.png"):
        (tmp_path / other).write_text("mine")
    with pytest.raises(UserError, match=message):
        for source, target in (
            MediaOptions(inputs=(tmp_path / name,), output=tmp_path / output, frames=frames).plan().items()
        ):
            convert_video(source, target, unchanged, frames)
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["a.avi", "a.mp4", "a.png"]
