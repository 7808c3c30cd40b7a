"""Videos through predict.py and `mszoo people`. OpenCV, with its own FFmpeg, reads what the zoo writes."""

import importlib
import json
import tracemalloc
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from helpers import words
from mszoo import crowd_det, simple_pose, wdsr
from mszoo.common import UserError
from mszoo.pipelines import people
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images.files import write_png
from mszoo.toolkit.images.video import read_video
from mszoo.toolkit.predict import MediaOptions, Result, Source, annotate, predict_files
from videos import play, record, write_avi


def convert(source, target, frames=None):
    predict_files({Source(source): target}, lambda _, image: Result(image), frames)


def record_colour(path, yuv, size, **tags):
    """Write one frame of a single 10-bit YUV colour, without loss."""
    with av.open(str(path), "w") as video:
        stream = video.add_stream("ffv1", 25, height=size[0], width=size[1], pix_fmt="yuv444p10le")
        frame = av.VideoFrame(size[1], size[0], "yuv444p10le")
        for plane, level in zip(frame.planes, yuv, strict=True):
            plane.update(np.full(plane.buffer_size // 2, round(level), "<u2"))
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        video.mux([*stream.encode(frame), *stream.encode()])
    return path


def to_yuv(rgb, red, blue):
    """Encode RGB in 0..1 as limited-range 10-bit YUV, by a standard's weights of red and blue."""
    luma = np.dot(rgb, (red, 1 - red - blue, blue))
    return 64 + 876 * luma, 512 + 448 * (rgb[2] - luma) / (1 - blue), 512 + 448 * (rgb[0] - luma) / (1 - red)


def test_wdsr_upscales_the_chosen_frames(tmp_path):
    source = write_avi(tmp_path / "短 片.avi", 6)
    for _ in range(2):  # it may replace its own result
        importlib.import_module("mszoo.wdsr.predict").main(words("--frames", 2, 5, source, "--output", tmp_path))
    frames, seconds = play(tmp_path / "短 片.mp4")
    assert seconds == pytest.approx([0, 1 / 12, 2 / 12], abs=1e-3)
    upscale = wdsr.load("shipped:photo_x2")
    errors = [np.abs(frames[0] - upscale(each.astype(np.uint8))).mean() for each in play(source)[0]]
    assert np.argmin(errors) == 2 and errors[2] < 5


@pytest.mark.parametrize(
    ("model", "things", "name"),
    [("crowd_det", "boxes", "astronaut"), ("psenet", "outlines", "page"), ("simple_pose", "poses", "astronaut")],
)
def test_a_detector_writes_a_video_and_a_line_for_each_frame(model, things, name, tmp_path):
    (tmp_path / "in").mkdir()
    write_avi(tmp_path / "in/a.avi", 4, (256, 192), name)
    options = [tmp_path / "in", "--frames", 1, 3, "--output", tmp_path / "out"]
    importlib.import_module(f"mszoo.{model}.predict").main(words(*options))
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.jsonl", "a.mp4"]
    assert [frame.shape for frame in play(tmp_path / "out/a.mp4")[0]] == [(192, 256, 3)] * 2
    lines = list(map(json.loads, (tmp_path / "out/a.jsonl").read_text().splitlines()))
    assert [(line["frame"], line["seconds"]) for line in lines] == [(1, 0.083), (2, 0.167)]
    assert all(line[things] for line in lines)


def test_people_gives_what_the_two_models_do(tmp_path):
    write_png(image := tmp_path / "a.png", photo("astronaut.png")[::2, ::2])
    options = ["--output", tmp_path / "o"]
    people.main(words(image, write_avi(tmp_path / "b.avi", 2), *options))
    first = json.loads((tmp_path / "o/a.json").read_text())[0]
    boxes = [person.box for person in crowd_det.load()(image)]
    assert first["file"] == str(image) and first["box"] == pytest.approx(boxes[0], abs=0.051)
    assert first["joints"]["left_eye"] == pytest.approx(simple_pose.load()(image, boxes)[0].joints[1], abs=1e-3)
    assert len(play(tmp_path / "o/b.mp4")[0]) == 2


def test_a_phones_video_comes_out_as_a_player_shows_it(shared, tmp_path):
    source = shared / "cases/phone-video-rotation/portrait.mp4"
    convert(source, tmp_path / "a.mp4")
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
    convert(tmp_path / "a.mov", tmp_path / "b.mp4")
    frames, seconds = play(tmp_path / "b.mp4")
    assert seconds == pytest.approx(np.divide((0, 1, 5, 6), 30), abs=1e-3)
    np.testing.assert_allclose(frames[0], np.full((18, 34, 3), (200, 30, 90)), atol=3)
    with av.open(str(tmp_path / "b.mp4")) as video:
        (stream,) = video.streams.video
        assert stream.sample_aspect_ratio == Fraction(4, 3)
        assert float(stream.duration * stream.time_base) == pytest.approx(7 / 30, abs=2e-3)


@pytest.mark.parametrize(
    ("name", "codec", "sound", "frames"),
    [
        ("a.mp4", "libx264", "aac", None),
        ("a.mp4", "libx264", "aac", (15, 40)),
        ("a.mkv", "libx264", "flac", (15, 40)),
        ("a.avi", "libx264", "pcm_s16le", None),
        ("a.mpg", "mpeg2video", "mp2", None),
    ],
)
def test_the_sound_is_kept_and_stays_in_step(name, codec, sound, frames, tmp_path):
    convert(record(tmp_path / name, codec, sound), tmp_path / "out.mp4", frames)
    with av.open(str(tmp_path / "out.mp4")) as video:
        pieces = list(video.decode(audio=0))
    times = np.concatenate([piece.time + np.arange(piece.samples) / piece.sample_rate for piece in pieces])
    samples = np.concatenate([piece.to_ndarray()[0] for piece in pieces])
    start, stop = np.divide(frames or (0, 50), 25)
    assert times[np.argmax(samples > 0.25)] == pytest.approx(1 - start, abs=0.02)  # half a frame
    assert stop - start - 0.02 < times[-1] < stop - start + 0.15  # it ends with a whole packet
    assert np.abs(np.fft.rfft(samples, pieces[0].sample_rate * 4)).argmax() / 4 == pytest.approx(440, abs=1)


@pytest.mark.parametrize(
    ("size", "tags", "weights"),
    [
        ((720, 1280), {}, (0.2126, 0.0722)),
        ((576, 720), {}, (0.299, 0.114)),
        ((720, 1280), {"colorspace": 6}, (0.299, 0.114)),
        ((16, 16), {"colorspace": 1}, (0.2126, 0.0722)),
    ],
)
def test_colours_follow_the_tag_or_else_the_size(size, tags, weights, tmp_path):
    colour = np.array([30, 200, 90])
    convert(record_colour(tmp_path / "a.mkv", to_yuv(colour / 255, *weights), size, **tags), tmp_path / "b.mp4")
    np.testing.assert_allclose(next(read_video(tmp_path / "a.mkv")).image[8, 8], colour, atol=2)
    with av.open(str(tmp_path / "b.mp4")) as video:
        np.testing.assert_allclose(next(video.decode()).to_ndarray(format="rgb24")[8, 8], colour, atol=4)


@pytest.mark.parametrize(("transfer", "grey", "white", "highlight"), [(16, 0.38, 0.58, 0.65), (18, 0.38, 0.75, 0.87)])
def test_hdr_keeps_its_mid_tones_and_its_highlights(transfer, grey, white, highlight, tmp_path):
    def shown(*signal):
        tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
        path = record_colour(tmp_path / "a.mkv", to_yuv(np.broadcast_to(signal, 3), 0.2627, 0.0593), (8, 8), **tags)
        return next(read_video(path)).image[4, 4].astype(int)

    # By BT.2408, these signals are a grey card of 26 cd/m² and a white of 203 cd/m².
    np.testing.assert_allclose(shown(grey), 255 * (26 / 203) ** (1 / 2.4), atol=2)
    assert (shown(white) > 220).all() and (shown(white) + 5 < shown(highlight)).all() and shown(highlight).max() < 250
    assert shown(0).max() == 0
    assert shown(white, 0.2, 0.2)[1] == 0  # such a red is purer than BT.709 can show


def test_an_avi_with_b_frames_has_rising_times(shared):
    seconds = [frame.seconds for frame in read_video(shared / "cases/video/bframes_h264.avi")]
    assert seconds == pytest.approx(np.arange(12) / 25)


@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("a.mp4", "libx264", None),
        ("a.mkv", "libx264", "aac"),
        ("a.webm", "libvpx", None),
        ("a.mpg", "mpeg2video", "mp2"),
        ("a.avi", "mpeg4", None),
    ],
)
def test_half_a_file_is_an_error_that_keeps_its_frames(name, codec, sound, tmp_path):
    source = record(tmp_path / name, codec, sound, options={"movflags": "faststart"} if name == "a.mp4" else None)
    whole = [frame.image for frame in read_video(source)]
    with av.open(str(source)) as video:
        middle = next(packet.pos for packet in list(video.demux(video=0))[20:] if packet.pos)
    source.write_bytes(source.read_bytes()[: middle + 50])
    with pytest.raises(UserError, match="truncated"):
        annotate(
            {Source(source): tmp_path / "out/a.mp4"}, lambda _, image: (image, [{"sum": int(image.sum())}]), "sums"
        )
    lines = list(map(json.loads, (tmp_path / "out/a.jsonl").read_text().splitlines()))
    assert len(whole) == 50 and 12 < len(lines) == len(play(tmp_path / "out/a.mp4")[0]) < 35
    assert [line["sums"][0]["sum"] for line in lines[:12]] == [image.sum() for image in whole[:12]]


def test_the_frames_after_damage_are_read_too(tmp_path):
    source = record(tmp_path / "a.mp4", "libx264")
    with av.open(str(source)) as video, source.open("r+b") as file:
        file.seek(list(video.demux())[15].pos)
        file.write(b"\xff" * 8)
    with pytest.raises(UserError, match="damaged"):
        convert(source, tmp_path / "b.mp4")
    assert play(tmp_path / "b.mp4")[1][-1] == pytest.approx(49 / 25)


def test_a_trimmed_mp4_is_whole(tmp_path, caplog):
    """A cut without encoding keeps the packets back to a key frame, and an edit list hides their frames."""
    with av.open(str(record(tmp_path / "a.mp4", "libx264"))) as whole, av.open(str(tmp_path / "b.mp4"), "w") as trimmed:
        stream = trimmed.add_stream_from_template(whole.streams.video[0])
        for packet in (packet for packet in whole.demux() if packet.size):
            shift = 17 * packet.duration
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            trimmed.mux(packet)
    assert len(list(read_video(tmp_path / "b.mp4"))) == 33 and not caplog.records


def test_a_result_too_wide_for_h264_costs_only_itself(tmp_path):
    wide, small = (record_colour(tmp_path / f"{width}.mkv", (64, 512, 512), (2, width)) for width in (16_386, 16_384))
    with pytest.raises(UserError, match=r"1 of 2 .*16386\.mkv"):
        annotate(
            {Source(path): path.with_suffix(".mp4") for path in (wide, small)}, lambda _, image: (image, []), "things"
        )
    assert [path.name for path in tmp_path.glob("*.mp4")] == ["16384.mp4"]


def test_memory_does_not_grow_with_the_length(tmp_path):
    source = write_avi(tmp_path / "a.avi", 60, (320, 240))
    tracemalloc.start()
    convert(source, tmp_path / "b.mp4")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 320 * 240 * 3 and len(play(tmp_path / "b.mp4")[0]) == 60


@pytest.mark.parametrize(
    ("name", "frames", "output", "message"),
    [
        ("a.avi", (5, 9), "out", "has only 3 frames, so there is no frame 5"),
        ("a.avi", (2, 2), "out", "0 <= START < STOP"),
        ("a.png", (0, 2), "out", "no effect without a video"),
        ("a.mp4", None, "out", "cannot be read as a video"),
        ("a.mp4", None, ".", r"would overwrite .*a\.mp4"),
        ("a.avi", None, ".", r"would overwrite .*a\.mp4"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(name, frames, output, message, tmp_path):
    write_avi(tmp_path / "a.avi", 3)
    for other in ("a.mp4", "a.png"):
        (tmp_path / other).write_text("mine")
    with pytest.raises(UserError, match=message):
        for source, target in (
            MediaOptions(inputs=(tmp_path / name,), output=tmp_path / output, frames=frames).plan().items()
        ):
            convert(source.path, target, frames)
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["a.avi", "a.mp4", "a.png"]
