"""From a dataset's folder to lines of text: the crops of a list, or those that are cut from a detector's dataset."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mszoo.common import UserError
from mszoo.toolkit.data import Packed, RunData, keep_good, leave_out
from mszoo.toolkit.images import read_rgb
from mszoo.toolkit.labels import Labelled, LabelledTrainOptions, Shape, find_scored_data, find_training_data
from mszoo.toolkit.text import cut_crop, mark_dont_care

from .config import Config, EvalConfig
from .crops import HEIGHT, resize, scaled_width, to_grey
from .lists import WHOLE_IMAGE

_STORED_HEIGHT = HEIGHT * 5 // 4  # augmentation zooms in a little


@dataclass(frozen=True)
class Line:
    """A word or a line with its ground truth."""

    text: str
    width: int  # at the network's height
    path: Path
    cut: np.ndarray | None = None  # its pixels, if it is only a part of the image

    def read(self) -> np.ndarray:
        """Return the grey crop, no larger than the network can use."""
        return _reduced(read_rgb(self.path)) if self.cut is None else self.cut


def find_data(data_dir: Path, config: Config) -> RunData[Sequence[Line], Sequence[Line]]:
    """Return the lines that train and those that validate. The lines of one image stay together."""
    training, held_out, origin = find_training_data(data_dir, config, config.formats(), mark_dont_care)
    validation = list(cut_lines(held_out)) if held_out else []
    return RunData(Packed(cut_lines(training)), validation, origin, [each.image_path for each in held_out])


def find_training_lines(data_dir: Path, config: Config) -> Iterator[Line]:
    """Return the whole training split of another dataset than the run's own."""
    options = LabelledTrainOptions(data_dir=data_dir)
    return cut_lines(find_training_data(data_dir, options, config.formats(), mark_dont_care)[0])


def find_scored_lines(data_dir: Path, config: EvalConfig) -> list[Line]:
    return list(cut_lines(find_scored_data(data_dir, config, config.formats(), "test", mark_dont_care)))


def cut_lines(images: Sequence[Labelled]) -> Iterator[Line]:
    shapes = [(image, shape) for image in images for shape in image.shapes if not shape.ignored]
    if len({text_of(shape) for _, shape in shapes}) < min(len(shapes), 2) or not any(text_of(s) for _, s in shapes):
        raise UserError(f"the labels in {images[0].file} and beside it say where the text is, but not what it reads")
    leave_out("labels have no text", (image.image_path for image, shape in shapes if not text_of(shape)))
    for image in tqdm(images, "cutting crops", leave=False, disable=None):
        for lines in keep_good(_lines_of, [image]):
            yield from lines


def text_of(shape: Shape) -> str:
    """A labelling tool may hold the text as the class. Accents and spaces get one spelling."""
    text = shape.text if shape.name == WHOLE_IMAGE else shape.text or shape.name
    return " ".join(unicodedata.normalize("NFC", text or "").split())


def _lines_of(image: Labelled) -> list[Line]:
    shapes = [shape for shape in image.shapes if text_of(shape) and not shape.ignored]
    if not shapes:
        return []
    if shapes[0].name == WHOLE_IMAGE and image.size:
        return [Line(text_of(shapes[0]), scaled_width(*image.size[::-1]), image.image_path)]
    pixels = read_rgb(image.image_path, image.upright)
    crops = [_reduced(cut_crop(pixels, shape.points)) for shape in shapes]
    pairs = zip(shapes, crops, strict=True)
    return [Line(text_of(shape), scaled_width(*crop.shape), image.image_path, crop) for shape, crop in pairs]


def _reduced(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    if height <= _STORED_HEIGHT:
        return to_grey(image)
    return resize(to_grey(image), _STORED_HEIGHT, max(round(width * _STORED_HEIGHT / height), 1))
