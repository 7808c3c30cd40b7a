"""What the predict.py scripts share: their inputs, and the loop over a video's frames."""

import contextlib
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro

from ..datasets.images import write_png
from ..datasets.outputs import plan_outputs
from ..datasets.video import FrameRange, VideoFrame, is_video, read_video, writing_video
from ..errors import UserError
from ..files import result_file, write_json
from ..log import log
from .courier import Courier

__all__ = ["Annotated", "FrameOptions", "MediaOptions", "annotate", "convert_video"]

Records = Sequence[Mapping[str, object]]
Annotated = tuple[np.ndarray, Records]  # a picture with what was found drawn on it, and the same for JSON


@dataclass(frozen=True, kw_only=True)
class FrameOptions:
    """The option that chooses a part of each video."""

    frames: tuple[int, int] | None = None
    """Of a video, take only the frames from the first number up to, but not with, the second. They count from 0."""

    def check_frames(self, inputs: Sequence[Path]) -> None:
        if self.frames and not 0 <= self.frames[0] < self.frames[1]:
            raise UserError(f"--frames is {self.frames}; give a first frame from 0 on, and a later one to stop at")
        if self.frames and not any(map(is_video, inputs)):
            raise UserError("--frames has no effect without a video")


@dataclass(frozen=True, kw_only=True)
class MediaOptions(FrameOptions):
    """The inputs of a script that takes one picture at a time, and the place of its results."""

    inputs: tyro.conf.Positional[tuple[Path, ...]]
    """Pictures, folders of them, and videos."""
    output: Path = Path("predictions")
    """The folder for the results."""

    def plan(self, with_json: bool = True, reads: Sequence[Path | None] = ()) -> dict[Path, Path]:
        """Say where each picture's PNG and each video's MP4 goes. `reads` are the script's other input files."""
        videos = [path for path in self.inputs if is_video(path)]
        others = [path for path in self.inputs if path not in videos]
        planned: dict[Path, Path] = {}
        if others or not videos:
            planned |= plan_outputs(others, self.output, ".png", [".json"] * with_json, [*reads, *videos])
        if videos:
            planned |= plan_outputs(videos, self.output, ".mp4", [".jsonl"] * with_json, [*reads, *planned])
        self.check_frames(videos)
        return planned


def annotate(
    source: Path,
    target: Path,
    look: Callable[[np.ndarray], Annotated],
    things: str,
    frames: FrameRange,
    why_none: Callable[[np.ndarray], str] | None,
    courier: Courier,
) -> Records:
    """Write what `look` finds in a picture or a video, drawn and as JSON. Returns a picture's records.

    `things` names them for the log, and `why_none` explains a picture that has none. A video's records go to a line
    for each frame, and are not kept in memory.
    """

    def write(drawn: np.ndarray, records: Records, reason: str | None) -> None:
        write_png(target, drawn)
        write_json(target.with_suffix(".json"), records)
        log.info("%s -> %s and .json; %s: %d", source, target, things, len(records))
        if reason:
            log.warning("%s has no %s: %s", source, things, reason)

    if not is_video(source):
        drawn, records = look(image := courier.read(source))
        courier.write(write, drawn, records, why_none(image) if why_none and not records else None)
        return records

    def draw(frame: VideoFrame) -> np.ndarray:
        drawn, found = look(frame.image)
        print(json.dumps({"frame": frame.number, "seconds": round(frame.seconds, 3), things: found}), file=lines)
        return drawn

    with result_file(target.with_suffix(".jsonl")) as draft, draft.open("w") as lines:
        convert_video(source, target, draw, frames)
    return []


def convert_video(source: Path, target: Path, convert: Callable[[VideoFrame], np.ndarray], frames: FrameRange) -> None:
    """Write a video of the pictures that `convert` makes from another's frames, at their times."""
    with contextlib.closing(read_video(source, frames)) as clip:
        first = next(clip)
        with writing_video(target, first) as add, Courier() as courier:
            for frame in itertools.chain([first], clip):
                courier.write(add, convert(frame), frame.seconds)
    log.info("%s -> %s, with %d frames", source, target, frame.number - first.number + 1)
