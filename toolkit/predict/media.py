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
from mszoo.common.progress import status_line

from ..images.files import as_rgb, write_png
from ..images.video import FrameRange, VideoFrame, read_video
from .outputs import finish_good_files, name_results, refuse_foreign_files
from .sources import Source, find_inputs, image_reader

Records = Sequence[Mapping[str, object]]
Annotated = tuple[np.ndarray, Records]
"""An image with the predictions drawn on it, and the same predictions as records for JSON."""


@dataclass(frozen=True, kw_only=True)
class FrameOptions:
    """The --frames option, which selects a part of each video."""

    frames: tuple[int, int] | None = None
    """Process only a part of each video. For example, --frames 0 100 processes the frames 0 to 99."""

    def check_frames(self, sources: Iterable[Source]) -> None:
        """Raise UserError if --frames is not a valid range, or if no source is a video."""
        if self.frames and not 0 <= self.frames[0] < self.frames[1]:
            raise UserError(
                f"--frames is {self.frames}; give START STOP with 0 <= START < STOP, such as --frames 0 100"
            )
        if self.frames and not any(source.is_video for source in sources):
            raise UserError("--frames has no effect without a video")


@dataclass(frozen=True, kw_only=True)
class MediaOptions(FrameOptions):
    """The input files and the output folder of a script that processes one image at a time."""

    inputs: tyro.conf.Positional[tuple[Path, ...]]
    """Images, PDF files, videos, and folders of them."""
    output: Path = Path("predictions")
    """The folder for the results."""

    def plan(
        self, with_json: bool = True, reads: Sequence[Path | None] = (), reserved: Collection[str] = ()
    ) -> dict[Source, Path]:
        """Return the output path of each input: a PNG for an image, an MP4 for a video.

        Raises UserError if an output would overwrite one of the user's files. `reads` are the script's other input
        files, and `reserved` are the stems of its other outputs.
        """
        names = find_inputs(self.inputs, self.output)
        self.check_frames(names)
        videos = {source: names.pop(source) for source in list(names) if source.is_video}
        outputs = name_results(names, self.output, ".png", reserved) | name_results(videos, self.output, ".mp4")
        targets = [*outputs.values(), *(map(_json_beside, outputs.values()) if with_json else ())]
        refuse_foreign_files(targets, [*(source.path for source in outputs), *filter(None, reads)])
        return outputs


class Result(NamedTuple):
    """What `predict_files` writes for one image or video frame. An example is `Result(image, [{"age": 31.5}])`."""

    image: np.ndarray | Image.Image
    """The image to save."""
    records: Records | None = None
    """The content of the JSON file: a list with one dictionary for each prediction. With None, no JSON is written."""
    video_key: str = "predictions"
    """Only for videos. Each frame gets one line of JSON, and `records` is stored under this key of the line."""
    noun: str = "prediction"
    """What the log calls one record, such as "word"."""


def predict_files(
    outputs: Mapping[Source, Path], predict: Callable[[Source, Image.Image], Result], frames: FrameRange = None
) -> None:
    """Call `predict` on every image, page and video frame, and write the results.

    While the network processes one image, other threads read the next image and write the previous result.
    """
    read = image_reader()
    with ThreadPoolExecutor(1) as reader, _in_background() as write:
        reads = (reader.submit(read, source) for source in outputs if not source.is_video)
        one_ahead = (image for image, _ in itertools.pairwise(itertools.chain(reads, [Future()])))

        def predict_file(source: Source) -> None:
            if source.is_video:
                clip = read_video(source.path, frames)
                results = ((frame, predict(source, Image.fromarray(frame.image))) for frame in clip)
                write_video(source.path, outputs[source], results, frames)
            else:
                with status_line(f"processing {source}"):
                    result = predict(source, next(one_ahead).result())
                write(_write_image, source, outputs[source], result)

        finish_good_files(predict_file, outputs)


def annotate(
    outputs: Mapping[Source, Path],
    find: Callable[[Source, np.ndarray], Annotated],
    video_key: str,
    frames: FrameRange = None,
    why_none: Callable[[np.ndarray], str] | None = None,
    noun: str = "detection",
) -> None:
    """Call `find` on each image and video frame, and write the annotated image or video with a JSON file beside it.

    `find` receives a uint8 RGB array. `video_key` and `noun` are passed on to `Result`. If an image has no
    predictions, `why_none(image)` returns the reason, which is logged.
    """

    def predict(source: Source, image: Image.Image) -> Result:
        drawn, records = find(source, pixels := as_rgb(image))
        if why_none and not records and not source.is_video:
            log.warning("nothing was detected in %s: %s", source, why_none(pixels))
        return Result(drawn, records, video_key, noun)

    predict_files(outputs, predict, frames)


def write_video(source: Path, target: Path, results: Iterator[tuple[VideoFrame, Result]], frames: FrameRange) -> None:
    """Write the results for the frames of `source` to an MP4 with its audio, and their records to a .jsonl file.

    If `results` raises an exception, such as for a damaged video or Ctrl-C, the finished frames are saved first.
    """
    from ..images.video_writer import writing_video  # imports FFmpeg, which --help and images need not wait for

    first_frame, first = next(results)
    count, failure = 0, None
    with contextlib.ExitStack() as files:
        video = files.enter_context(writing_video(target, source, first_frame, np.asarray(first.image).shape[:2]))
        has_json = first.records is not None
        paths = [target, _json_beside(target)] if has_json else [target]
        lines = files.enter_context(files.enter_context(result_file(paths[1])).open("w")) if has_json else None

        def add(frame: VideoFrame, result: Result) -> None:
            nonlocal count
            video.add(np.asarray(result.image), frame.seconds)
            if lines:
                line = {"frame": frame.number, "seconds": round(frame.seconds, 3), result.video_key: result.records}
                print(json.dumps(line), file=lines)
            count += 1

        with _in_background() as write:  # Ctrl-C does not reach that thread, so no frame is left half written
            try:
                for frame, result in itertools.chain([(first_frame, first)], results):
                    write(add, frame, result)
            except (Exception, KeyboardInterrupt) as error:
                failure = error
        if failure is None and frames is None:
            video.add_sound(math.inf)
        if failure and not isinstance(failure, UserError):  # an earlier run may have got further
            for path in filter(Path.exists, paths):
                keep_aside(path)
    if failure:
        log.warning("%s -> %s, with only the %d frames that were finished", source, target, count)
        raise failure
    log.info("%s -> %s, with %d frames", source, f"{target} and .jsonl" if has_json else target, count)


def _write_image(source: Source, target: Path, result: Result) -> None:
    write_png(target, result.image)
    if result.records is not None:
        write_json(_json_beside(target), result.records)
        count = f"1 {result.noun}" if len(result.records) == 1 else f"{len(result.records)} {result.noun}s"
        log.info("%s -> %s and .json, with %s", source, target, count)
    else:
        log.info("%s -> %s", source, target)


def _json_beside(target: Path) -> Path:
    return target.with_suffix(".jsonl" if target.suffix == ".mp4" else ".json")


@contextlib.contextmanager
def _in_background() -> Iterator[Callable[..., None]]:
    """Yield a function that starts a call in a thread. It first waits for the previous call, and raises its error."""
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
