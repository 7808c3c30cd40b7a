"""Read the text in images and PDF files, and print it line by line."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mszoo import crnn, psenet
from mszoo.common.log import printable
from mszoo.toolkit.images import ImageLike, as_rgb
from mszoo.toolkit.options import Argv, DeviceOptions, entry_point, from_keywords, parse, part_of
from mszoo.toolkit.predict import Annotated, MediaOptions, Source, annotate
from mszoo.toolkit.text import cut_crop, draw_polygons, find_tilt, level_boxes

from ._pieces import find_pieces

_MARGIN = 0.08  # round a crop, in its heights; the detector's polygons are loose already
_TRIAL_WORDS = 12  # the longest ones show which way is up
_CLEAR_GAIN = 0.03  # in score, for which a page is turned upside down
_STEEP_ASPECT = 3  # a piece this much taller than wide runs up or down the page


@dataclass(frozen=True, kw_only=True)
class LoadOptions(DeviceOptions):
    detector_ckpt_path: Path | None = None
    """PSENet's weights, or their ONNX file. Default: those that come with it."""
    recognizer_ckpt_path: Path | None = None
    """The same for CRNN. Those that come with it read Latin script."""
    min_score: float = 0.6
    """A piece of text with a lower score is left out, as it is likely no text."""

    def __post_init__(self) -> None:
        self.require_between(0, 1, "min_score")


@dataclass(frozen=True, kw_only=True)
class Config(MediaOptions, LoadOptions):
    """Read the text in images and PDF files, and print it line by line. Each also gives a drawing, and JSON."""


@dataclass(frozen=True)
class Piece:
    """Neighbouring words of one line, such as a sentence or the cell of a table."""

    points: np.ndarray  # integer (4, 2), in the image's own pixels
    text: str
    score: float


@dataclass(frozen=True)
class Page:
    lines: list[list[Piece]]  # in reading order
    rotation: int  # the degrees anticlockwise by which the image was rotated to stand upright

    @property
    def text(self) -> str:
        return "\n".join(" ".join(piece.text for piece in line) for line in self.lines)


class Reader:
    def __init__(self, options: LoadOptions) -> None:
        device = dataclasses.asdict(part_of(options, DeviceOptions))
        self.detector = psenet.load(options.detector_ckpt_path, **device)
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
        polygons = find_pieces(words, tilt)
        pieces = iter(self._read(pixels, [points for line in polygons for points in line], tilt))
        lines = []
        for line in polygons:
            read = [next(pieces) for _ in line]
            kept = [piece for piece in read if piece.text and piece.score >= self.min_score]
            lines.append([dataclasses.replace(p, points=_turned_back(p.points, pixels, turns)) for p in kept])
        return Page([line for line in lines if line], 90 * turns)

    def _detect(self, pixels: np.ndarray) -> list[np.ndarray]:
        return [word.points for word in self.detector(pixels)]

    def _count_quarter_turns(self, pixels: np.ndarray, words: Sequence[np.ndarray]) -> int:
        """The words' shapes show whether a page lies on its side. Only reading them shows which end is up."""
        if not words:
            return 0
        tilt = find_tilt(words)
        left, top, right, bottom = level_boxes(words, tilt).T
        longest = np.argsort((bottom - top) / (right - left), kind="stable")[:_TRIAL_WORDS]
        crops = [cut_crop(pixels, words[index], tilt, _MARGIN) for index in longest]
        scores = np.reshape([each.score for each in self.recognizer([*crops, *map(_upside_down, crops)])], (2, -1))
        as_they_are, upside_down = np.average(scores, axis=1, weights=(right - left)[longest])
        return (round(tilt / 90) + 2 * int(upside_down > as_they_are + _CLEAR_GAIN)) % 4

    def _read(self, pixels: np.ndarray, polygons: Sequence[np.ndarray], tilt: float) -> list[Piece]:
        crops = [cut_crop(pixels, points, tilt, _MARGIN) for points in polygons]
        readings = self.recognizer(crops)
        for index, (left, top, right, bottom) in enumerate(level_boxes(polygons, tilt)):
            if bottom - top > _STEEP_ASPECT * (right - left):  # it may run either way, or be a narrow letter such as l
                others = self.recognizer([np.rot90(crops[index], turns) for turns in (1, 2, 3)])
                readings[index] = max([readings[index], *others], key=lambda each: each.score * len(each.text) ** 0.1)
        return [Piece(points, each.text, each.score) for points, each in zip(polygons, readings, strict=True)]


def _upside_down(image: np.ndarray) -> np.ndarray:
    return np.rot90(image, 2)


def _turned_back(points: np.ndarray, upright: np.ndarray, turns: int) -> np.ndarray:
    """Map a rectangle in the upright image to the given one. It starts at the text's top left, and goes clockwise."""
    height, width = upright.shape[:2]
    points = np.roll(points, -points.sum(axis=1).argmin(), axis=0).round().clip(0, (width - 1, height - 1))
    for _ in range(turns):
        points, height, width = np.column_stack([height - 1 - points[:, 1], points[:, 0]]), width, height
    return points.astype(int)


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
                print(printable(line), flush=True)
        records = [
            {"line": number, "text": piece.text, "score": round(piece.score, 3), "points": piece.points.tolist()}
            for number, line in enumerate(page.lines, 1)
            for piece in line
        ]
        return draw_polygons(image, (piece.points for line in page.lines for piece in line)), records

    annotate(outputs, read, "pieces", config.frames)


@entry_point
def main(argv: Argv) -> None:
    read_files(parse(Config, argv))
