"""Read the text in images and PDF files, and print it line by line."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mszoo import crnn, psenet
from mszoo.common.log import log, printable
from mszoo.common.progress import print_line
from mszoo.toolkit.images import ImageLike, as_rgb
from mszoo.toolkit.options import Argv, DeviceOptions, entry_point, from_keywords, parse, part_of
from mszoo.toolkit.predict import Annotated, MediaOptions, Source, annotate
from mszoo.toolkit.text import cut_crop, draw_polygons, find_tilt, level_boxes

from ._regions import find_regions, thickness

# These miss few words. A false detection does little harm, since its reading gets a low score.
_DETECTION = {"threshold": 0, "min_area": 50, "min_score": 0.7}
# The detector's polygons are taller than print, whose letters are larger in a tighter crop. On signs they fit closely.
_LOOSE, _TIGHT = (0.1, 0.0), (0.1, -0.07)  # margins
_TRIAL_WORDS = 12  # the longest ones show which way is up
_CLEAR_GAIN = 0.03  # in score, for which a page is rotated
_STEEP_ASPECT = 2  # a region this much taller than wide may run up or down the page
_RULE_ASPECT = 200  # so long a word is the rule of a table


@dataclass(frozen=True, kw_only=True)
class LoadOptions(DeviceOptions):
    detector_ckpt_path: Path | None = None
    """PSENet's weights or ONNX file. Default: the shipped weights."""
    recognizer_ckpt_path: Path | None = None
    """CRNN's weights or ONNX file. Default: the shipped weights, which read Latin script."""
    min_score: float = 0.75
    """The recognition score threshold. Text with a lower score is left out, because it is probably a false
    detection."""

    def __post_init__(self) -> None:
        self.require_between(0, 1, "min_score")


@dataclass(frozen=True, kw_only=True)
class Config(MediaOptions, LoadOptions):
    """Print the text of images and PDF files, line by line. Also write an annotated image and JSON for each page."""


@dataclass(frozen=True)
class Region:
    """Neighbouring words of one line, such as a sentence or the cell of a table."""

    points: np.ndarray  # integer (4, 2), in the image's own pixels
    text: str
    score: float


@dataclass(frozen=True)
class Page:
    lines: list[list[Region]]  # in reading order
    rotation: int  # the degrees anticlockwise by which the image was rotated to stand upright
    doubtful: list[Region]  # left out of the lines for their low scores

    @property
    def text(self) -> str:
        return "\n".join(" ".join(region.text for region in line) for line in self.lines)


class Reader:
    def __init__(self, options: LoadOptions) -> None:
        device = dataclasses.asdict(part_of(options, DeviceOptions))
        self.detector = psenet.load(options.detector_ckpt_path, **_DETECTION, **device)
        self.recognizer = crnn.load(options.recognizer_ckpt_path, **device)
        self.min_score = options.min_score

    def __call__(self, image: ImageLike) -> Page:
        """Read a uint8 RGB array, a Pillow image or a file."""
        pixels = as_rgb(image)
        words = self._detect(pixels)
        if turns := self._count_quarter_turns(pixels, words):
            pixels = np.ascontiguousarray(np.rot90(pixels, turns))
            words = self._detect(pixels)

        tilt = (find_tilt(words) + 45) % 90 - 45
        polygons = find_regions(words, tilt)
        regions = iter(self._read(pixels, [points for line in polygons for points in line], tilt))
        lines = [[_rotated_back(next(regions), pixels, turns) for _ in line] for line in polygons]
        kept = [[region for region in line if region.text and region.score >= self.min_score] for line in lines]
        doubtful = [region for line in lines for region in line if region.text and region.score < self.min_score]
        return Page([line for line in kept if line], 90 * turns, doubtful)

    def _detect(self, pixels: np.ndarray) -> list[np.ndarray]:
        polygons = [word.points for word in self.detector(pixels)]
        return [points for points in polygons if np.ptp(points, axis=0).max() < _RULE_ASPECT * thickness([points])]

    def _count_quarter_turns(self, pixels: np.ndarray, words: Sequence[np.ndarray]) -> int:
        """Return the quarter turns that make the page upright.

        Word shapes give the axis, and recognition the direction.
        """
        if not words:
            return 0
        along = find_tilt(words)
        left, top, right, bottom = level_boxes(words, along).T
        longest = np.argsort((bottom - top) / (right - left), kind="stable")[:_TRIAL_WORDS]
        tilt = (along + 45) % 90 - 45

        def score(turns: int) -> float:
            readings = self.recognizer([cut_crop(pixels, words[n], tilt + 90 * turns, _LOOSE) for n in longest])
            mean = np.average([each.score for each in readings], weights=(right - left)[longest])
            return mean - _CLEAR_GAIN if turns else mean

        return max((0, 2) if abs(along) < 45 else (0, 1, 3), key=score)

    def _read(self, pixels: np.ndarray, polygons: Sequence[np.ndarray], tilt: float) -> list[Region]:
        """Read each region from two crops, and keep the better result. A tall region is also tried as vertical text."""
        tries = [
            (index, tilt + 90 * turns, margins)
            for index, (left, top, right, bottom) in enumerate(level_boxes(polygons, tilt))
            for turns in ((0, 1, 3) if bottom - top > _STEEP_ASPECT * (right - left) else (0,))
            for margins in (_LOOSE, _TIGHT)
        ]
        readings = self.recognizer(
            [cut_crop(pixels, polygons[n], direction, margins) for n, direction, margins in tries]
        )
        choices: list[list[Region]] = [[] for _ in polygons]
        for (index, direction, _), reading in zip(tries, readings, strict=True):
            choices[index].append(Region(_from_top_left(polygons[index], direction), reading.text, reading.score))
        # A word that is read across its line shrinks to one character, which may have a high score by chance.
        return [max(own, key=lambda region: region.score + _CLEAR_GAIN * min(len(region.text), 3)) for own in choices]


def _from_top_left(corners: np.ndarray, direction: float) -> np.ndarray:
    left, top, _, _ = level_boxes(list(corners[:, None]), direction).T
    return np.roll(corners, -(left + top).argmin(), axis=0)


def _rotated_back(region: Region, upright: np.ndarray, turns: int) -> Region:
    """Map a region from the upright image back to the input image."""
    height, width = upright.shape[:2]
    points = region.points.round().clip(0, (width - 1, height - 1))
    for _ in range(turns):
        points, height, width = np.column_stack([height - 1 - points[:, 1], points[:, 0]]), width, height
    return dataclasses.replace(region, points=points.astype(int))


def load(**options: object) -> Reader:
    """Return a function from an image to its page, with `text` and `lines`. The options are those of `mszoo read`."""
    return Reader(from_keywords(LoadOptions, options))


def read_files(config: Config) -> None:
    outputs, reader = config.plan(), Reader(config)

    def read(source: Source, image: np.ndarray) -> Annotated:
        page = reader(image)
        if not source.is_video:
            heading = [f"==> {source} <=="] if len(outputs) > 1 else []
            for line in heading + page.text.splitlines():
                print_line(printable(line))
            if page.doubtful:
                regions = "1 text region" if len(page.doubtful) == 1 else f"{len(page.doubtful)} text regions"
                log.info("%s: dropped %s with a score below --min_score %g", source, regions, config.min_score)
        records = [
            {"line": number, "text": region.text, "score": round(region.score, 3), "points": region.points.tolist()}
            for number, line in enumerate(page.lines, 1)
            for region in line
        ]
        return draw_polygons(image, (region.points for line in page.lines for region in line)), records

    annotate(outputs, read, "text_regions", config.frames, noun="text region")


@entry_point
def main(argv: Argv) -> None:
    read_files(parse(Config, argv))
