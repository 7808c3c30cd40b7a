"""Reading and writing videos, one frame at a time."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..errors import UserError, first_line
from ..files import result_file
from ..log import log

__all__ = ["VIDEO_SUFFIXES", "FrameRange", "VideoFrame", "is_video", "read_video", "writing_video"]

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg"})
FrameRange = tuple[int, int] | None  # the first frame's number, and the number at which to stop
_TICK = Fraction(1, 90_000)  # MPEG's unit of time, in seconds
_BT601 = 6  # FFmpeg's number for the matrix by which it turns RGB into YUV


@dataclass(frozen=True)
class VideoFrame:
    image: np.ndarray  # uint8 RGB, upright
    number: int  # from 0
    seconds: float  # when it is shown; a phone's frames are not evenly spaced
    rate: Fraction  # the video's usual frames in a second
    pixel_aspect: Fraction  # a pixel's width over its height


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def read_video(path: Path, frames: FrameRange = None) -> Generator[VideoFrame, None, None]:
    """Yield the frames as a player shows them, with a progress bar. Raises UserError where the file is damaged."""
    import av  # here, so that --help and pictures do not wait for FFmpeg

    (first, stop), count, matrix = frames or (0, None), 0, np.eye(2, dtype=np.int32)
    try:
        with av.open(str(path.absolute()), metadata_errors="ignore") as video:
            stream = video.streams.video[0]
            promised, rate = min(stream.frames, stop or stream.frames), stream.guessed_rate or Fraction(25)
            aspect = stream.sample_aspect_ratio or Fraction(1)
            decoded = itertools.islice(video.decode(stream), stop)
            for frame in tqdm(decoded, path.name, promised or None, leave=False, unit="frame", disable=None):
                if not count and "DISPLAYMATRIX" in frame.side_data:
                    matrix = np.frombuffer(bytes(frame.side_data["DISPLAYMATRIX"]), np.int32).reshape(3, 3)[:2, :2]
                    aspect = 1 / aspect if _swaps_sides(matrix) else aspect
                if count >= first:
                    seconds = float(count / rate) if frame.pts is None else frame.time
                    yield VideoFrame(_upright(frame.to_ndarray(format="rgb24"), matrix), count, seconds, rate, aspect)
                count += 1
    except (av.FFmpegError, IndexError) as error:  # the latter: it holds only sound
        advice = f"; --frames {first} {count} takes the part before" if count > first else ""
        raise UserError(
            f"{path} cannot be read as a video from frame {count} on ({first_line(error)}){advice}"
        ) from None
    if count <= first:
        raise UserError(f"{path} has {count} frames, and so no frame {first}")
    if count < promised:  # not an error: some containers only estimate the number
        log.warning("%s ended after %d of its %d frames; it may be cut short", path, count, promised)


@contextlib.contextmanager
def writing_video(path: Path, first: VideoFrame) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yield a function that adds an RGB picture, at a time in seconds, to an H.264 file that begins at `first`."""
    import av

    last_tick = -1

    def add(image: np.ndarray, seconds: float) -> None:
        nonlocal last_tick
        # Players want colour at half the resolution, which needs even sides.
        image = np.pad(image, ((0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)), "edge")
        if last_tick < 0:
            stream.height, stream.width = image.shape[:2]
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        last_tick = max(round((seconds - first.seconds) / _TICK), last_tick + 1)
        frame.pts, frame.time_base = last_tick, _TICK
        video.mux(stream.encode(frame))

    with result_file(path) as draft, av.open(str(draft.absolute()), "w", "mp4") as video:
        stream = video.add_stream("libx264", first.rate, options={"crf": "18", "preset": "veryfast"})
        codec = stream.codec_context
        codec.pix_fmt, codec.colorspace, codec.time_base = "yuv420p", _BT601, _TICK
        codec.sample_aspect_ratio = first.pixel_aspect
        yield add
        video.mux(stream.encode())


def _swaps_sides(matrix: np.ndarray) -> bool:
    return abs(matrix[0, 1]) > abs(matrix[0, 0])


def _upright(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Turn and mirror a frame as a player does. The matrix takes a row (x, y) to where that pixel is shown."""
    if _swaps_sides(matrix):
        image, matrix = image.swapaxes(0, 1), matrix[::-1]
    across, down = np.where(matrix.diagonal() < 0, -1, 1)
    return np.ascontiguousarray(image[::down, ::across])
