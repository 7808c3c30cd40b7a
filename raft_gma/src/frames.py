"""predict.py's inputs as pairs of frames, and the names of their results."""

import contextlib
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from mszoo.common.errors import UserError
from mszoo.common.files import is_own_result
from mszoo.toolkit.images import FrameRange, is_video, read_rgb, read_video
from mszoo.toolkit.predict import find_inputs, name_results, refuse_foreign_files

Pair = tuple[np.ndarray, np.ndarray]
_VIDEO_ENDING = "_flow.mp4"
_MAX_SAMPLES = 8


def plan_flows(inputs: Sequence[Path], output: Path, save_flow: bool) -> tuple[dict[Path, Path], dict[Path, Path]]:
    """Return the result of each video and of each pair's first frame, and the frame that follows each first frame.

    Images that are named one by one form a clip in that order. A folder's images are ordered by their numbers.
    """
    if not inputs:
        raise UserError("name two frames, a folder of frames or a video")
    names = find_inputs(inputs, output)
    videos = {source: name for source, name in names.items() if is_video(source)}
    if len(inputs) > 1:  # folders of frames mostly use the same names, so each gets a folder of results
        for folder in filter(Path.is_dir, inputs):
            found = find_inputs([folder], output).items()
            names |= {frame: folder.resolve().name / name for frame, name in found if frame in names}
    loose = [source for source in inputs if not source.is_dir() and not is_video(source)]
    folders = defaultdict(list)
    for frame in sorted(names.keys() - videos.keys() - set(loose)):
        folders[frame.parent].append(frame)
    clips = [clip for clip in (loose, *(sorted(frames, key=_by_number) for frames in folders.values())) if clip]

    next_frames: dict[Path, Path] = {}
    for first, second in (pair for clip in clips for pair in itertools.pairwise(clip)):
        if next_frames.setdefault(first, second) != second:
            raise UserError(f"{first} begins two pairs, whose results would have the same name; run them apart")
    # A frame that stands alone is planned too, so that it is reported in its turn and stops nothing else.
    firsts = [frame for clip in clips for frame in clip[:-1] or clip]
    images = name_results({frame: names.get(frame, Path(frame.name)) for frame in firsts}, output, ".png")
    films = name_results(videos, output, _VIDEO_ENDING)

    flows = [image.with_suffix(".flo") for image in images.values()]
    flows += _earlier_flow_files(list(films.values())) if save_flow else []
    refuse_foreign_files([*images.values(), *films.values(), *flows], names)
    for flow in flows:
        if flow.exists() and not flow.with_suffix(".png").exists() and not is_own_result(flow):  # ground truth, perhaps
            raise UserError(f"the result would overwrite {flow}; choose another --output")
    return images | films, next_frames


def flow_file(film: Path, number: int) -> Path:
    """Return the .flo file of a video's frame, such as clip_000012.flo beside clip_flow.mp4."""
    return film.with_name(f"{film.name.removesuffix(_VIDEO_ENDING)}_{number:06d}.flo")


def reading_pairs(next_frames: Mapping[Path, Path]) -> Callable[[Path], Pair]:
    """Return a function from a pair's first file to its two frames. Along a clip, it decodes each frame once."""
    read = functools.lru_cache(maxsize=1)(read_rgb)

    def read_pair(first: Path) -> Pair:
        if first not in next_frames:
            raise UserError(f"flow needs two frames, and {first} stands alone")
        return read(first), read(next_frames[first])

    return read_pair


def sample_pairs(video: Path, frames: FrameRange) -> list[Pair]:
    """Return a few pairs of consecutive frames, spread evenly over a video whose length is not known beforehand."""
    pairs, step = [], 1
    with contextlib.suppress(UserError):  # damage is reported after the frames before it have their results
        for index, (first, second) in enumerate(itertools.pairwise(read_video(video, frames))):
            if index % step == 0:
                pairs.append((first.image, second.image))
            if len(pairs) > _MAX_SAMPLES:
                pairs, step = pairs[::2], 2 * step
    return pairs


def _by_number(path: Path) -> list[str | int]:
    """Return a sort key that puts frame2 before frame10."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", path.stem.lower()))]


def _earlier_flow_files(films: list[Path]) -> list[Path]:
    """Return the existing files that are named as `flow_file` names those of the films."""
    wanted = set(films)
    files = [file for folder in {film.parent for film in films} for file in folder.glob("*.flo")]
    return [file for file in files if file.with_name(re.sub(r"_\d{6,}\.flo$", _VIDEO_ENDING, file.name)) in wanted]
