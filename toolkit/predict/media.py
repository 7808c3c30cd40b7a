"""What the predict.py scripts share: their inputs, and the loops over files and over a video's frames."""

import contextlib
import itertools
import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tyro
from PIL import Image

from mszoo.common.errors import UserError
from mszoo.common.files import keep_aside, result_file, write_json
from mszoo.common.log import log

from ..images.files import as_rgb, read_pil_image, write_png
from ..images.video import FrameRange, VideoFrame, is_video, read_video
from .outputs import finish_good_files, plan_outputs

Records = Sequence[Mapping[str, object]]
Annotated = tuple[np.ndarray, Records]  # an image with what was found drawn on it, and the same for JSON


@dataclass(frozen=True, kw_only=True)
class FrameOptions:
    """The option that chooses a part of each video."""

    frames: tuple[int, int] | None = None
    """START STOP. Process only the frames START to STOP - 1 of each video. The first frame is 0."""

    def check_frames(self, sources: Iterable[Path]) -> None:
        if self.frames and not 0 <= self.frames[0] < self.frames[1]:
            raise UserError(f"--frames is {self.frames}; give a first frame from 0 on, and a later one to stop at")
        if self.frames and not any(map(is_video, sources)):
            raise UserError("--frames has no effect without a video")


@dataclass(frozen=True, kw_only=True)
class MediaOptions(FrameOptions):
    """The inputs of a script that takes one image at a time, and the place of its results."""

    inputs: tyro.conf.Positional[tuple[Path, ...]]
    """Images, videos, and folders of them."""
    output: Path = Path("predictions")
    """The folder for the results."""

    def plan(
        self, with_json: bool = True, reads: Sequence[Path | None] = (), reserved: Collection[str] = ()
    ) -> dict[Path, Path]:
        """Say where each image's PNG and each video's MP4 goes, as `plan_outputs` does."""
        outputs = plan_outputs(self.inputs, self.output, ".png", [".json"] if with_json else [], reads, reserved)
        self.check_frames(outputs)
        return outputs


class FrameResult(NamedTuple):
    frame: VideoFrame
    image: np.ndarray  # what the result shows in its place
    fields: Mapping[str, object] | None = None  # for the frame's line in a .jsonl file


def process_files(
    sources: Collection[Path],
    on_image: Callable[[Path, Image.Image], Callable[[], object]],
    on_video: Callable[[Path], object],
) -> None:
    """Process each image and video. `on_image` returns a function that writes its result.

    While the network works on one image, threads read the next image and write the last result.
    """
    videos = set(filter(is_video, sources))
    with ThreadPoolExecutor(1) as reader, _in_background() as write:
        reads = (reader.submit(read_pil_image, source) for source in sources if source not in videos)
        one_ahead = itertools.pairwise(itertools.chain(reads, [None]))

        def process(source: Path) -> None:
            if source in videos:
                on_video(source)
            else:
                read, _ = next(one_ahead)
                assert read is not None
                write(on_image(source, read.result()))

        finish_good_files(process, sources)


def annotate(
    outputs: Mapping[Path, Path],
    find: Callable[[Path, np.ndarray], Annotated],
    things: str,
    frames: FrameRange = None,
    why_none: Callable[[np.ndarray], str] | None = None,
) -> None:
    """Write what `find` finds in each image and video, drawn and as JSON. It is given the file and an RGB array.

    `things` names the findings, such as "boxes", and `why_none` explains an image that has none.
    """

    def on_image(source: Path, decoded: Image.Image) -> Callable[[], None]:
        image, target = as_rgb(decoded), outputs[source]
        drawn, records = find(source, image)
        reason = why_none(image) if why_none and not records else None

        def write() -> None:
            write_png(target, drawn)
            write_json(target.with_suffix(".json"), records)
            log.info("%s -> %s and .json; %s: %d", source, target, things, len(records))
            if reason:
                log.warning("%s has no %s: %s", source, things, reason)

        return write

    def results_of(video: Path) -> Iterator[FrameResult]:
        for frame in read_video(video, frames):
            drawn, records = find(video, frame.image)
            yield FrameResult(frame, drawn, {things: records})

    process_files(outputs, on_image, lambda video: write_video(video, outputs[video], results_of(video), frames))


def write_video(source: Path, target: Path, results: Iterator[FrameResult], frames: FrameRange = None) -> None:
    """Write the `results` of the frames of `source` to an MP4 with its sound, and their fields to a .jsonl file.

    If `results` raises, as it does on damage and on Ctrl-C, the finished frames are written before that is raised here.
    """
    from ..images.video_writer import writing_video  # imports FFmpeg, which --help and images need not wait for

    first, lines_file = next(results), target.with_suffix(".jsonl")
    count, failure = 0, None
    with contextlib.ExitStack() as files:
        video = files.enter_context(writing_video(target, source, first.frame, first.image.shape[:2]))
        lines = files.enter_context(files.enter_context(result_file(lines_file)).open("w")) if first.fields else None

        def add(frame: VideoFrame, image: np.ndarray, fields: Mapping[str, object] | None) -> None:
            nonlocal count
            video.add(image, frame.seconds)
            if fields:
                print(json.dumps({"frame": frame.number, "seconds": round(frame.seconds, 3), **fields}), file=lines)
            count += 1

        with _in_background() as write:  # Ctrl-C does not reach that thread, so no frame is left half written
            try:
                for result in itertools.chain([first], results):
                    write(add, *result)
            except (Exception, KeyboardInterrupt) as error:
                failure = error
        if failure is None and frames is None:
            video.add_sound(math.inf)
        if failure and not isinstance(failure, UserError):  # an earlier run may have got further
            for path in filter(Path.exists, [target, lines_file] if lines else [target]):
                keep_aside(path)
    if failure:
        log.warning("%s -> %s, with only the %d frames that were finished", source, target, count)
        raise failure
    log.info("%s -> %s, with %d frames", source, target, count)


@contextlib.contextmanager
def _in_background() -> Iterator[Callable[..., None]]:
    """Yield a function that starts a call in a thread. It first waits for the last call, and raises its error."""
    with ThreadPoolExecutor(1) as thread:
        last: Future[object] = thread.submit(lambda: None)

        def start(function: Callable[..., object], *arguments: object) -> None:
            nonlocal last
            last.result()
            last = thread.submit(function, *arguments)

        try:
            yield start
        finally:
            last.result()
