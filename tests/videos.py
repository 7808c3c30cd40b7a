"""Writing and playing small videos for the tests."""

import av
import cv2
import numpy as np

from mszoo.toolkit.demo.photos import photo


def write_avi(path, count, size=(96, 64), name="coffee"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 12, size)
    image = cv2.resize(photo(f"{name}.png"), size, interpolation=cv2.INTER_AREA)[..., ::-1]
    for number in range(count):
        writer.write(np.roll(image, 5 * number, axis=1))
    writer.release()
    return path


def play(path):
    """Return the RGB frames, and the second at which each is shown."""
    capture, frames, seconds = cv2.VideoCapture(str(path)), [], []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame[..., ::-1].astype(float))
        seconds.append(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
    return frames, seconds


def record(path, codec, sound=None, seconds=2, options=None):
    """Write 25 frames of noise a second. The sound is a tone of 440 Hz that begins after one second."""
    rng = np.random.default_rng(0)
    with av.open(str(path), "w", options=options) as video:
        stream = video.add_stream(codec, 25, {"g": "10"}, width=32, height=32)
        track = sound and video.add_stream(sound, 44_100, layout="mono")
        for number in range(25 * seconds):
            frame = av.VideoFrame.from_ndarray(rng.integers(0, 256, (32, 32, 3), np.uint8), format="rgb24")
            frame.pts = number
            video.mux(stream.encode(frame))
            if track:
                times = (number + np.arange(1764) / 1764) / 25
                tone = np.float32(0.5 * np.sin(2 * np.pi * 440 * times) * (times >= 1))
                piece = av.AudioFrame.from_ndarray(tone[None], "flt", "mono")
                piece.sample_rate, piece.pts = 44_100, 1764 * number
                video.mux(track.encode(piece))
        for each in video.streams:
            video.mux(each.encode())
    return path
