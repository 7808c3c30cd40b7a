"""From a dataset's folder to the images and words that a text detector trains and is scored on."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from mszoo.common.errors import UserError
from mszoo.common.log import log

from ..data.run_data import RunData
from ..data.splits import choose_split, splits_of
from ..images.files import read_rgb
from ..images.finding import find_images
from ..labels.formats import NoLabels
from ..labels.options import find_scored_data, find_test_images, find_training_data
from ..labels.records import Labelled
from ..labels.sets import LabelledFolder
from .labels import Word
from .options import TextEvalOptions, TextTrainOptions


@dataclass(frozen=True)
class TextSample:
    """An image with its words."""

    image_path: Path
    words: list[Word]
    upright: bool = False  # whether the words refer to the image after its EXIF rotation

    def read_image(self) -> np.ndarray:
        """Read the image as uint8 RGB, in the orientation that its labels refer to."""
        return read_rgb(self.image_path, self.upright)


def find_text_data(data_dir: Path, config: TextTrainOptions) -> RunData[list[TextSample], list[TextSample]]:
    """Return the training samples and the validation samples."""
    training, held_out, origin = find_training_data(data_dir, config, config.formats(), mark_dont_care)
    return RunData(
        _samples(training, "training"),
        _for_scoring(held_out, "testing" if origin.is_test else "validation"),
        origin,
        [each.image_path for each in held_out],
        lambda: find_test_images(data_dir, config, config.formats()),
    )


def find_scored_samples(data_dir: Path | None, config: TextEvalOptions) -> list[TextSample]:
    """Return the samples that eval.py scores. With --submission, the test images may have no labels."""
    if (
        data_dir
        and config.submission
        and not config.val_fraction
        and config.split != "val"
        and (images := _unlabelled_test_images(data_dir, config))
    ):
        return [TextSample(image, [], config.labels_upright) for image in images]
    labelled = find_scored_data(data_dir, config, config.formats(), "test", mark_dont_care)
    if not any(each.has_objects for each in labelled):
        raise UserError(f"{config.labels or data_dir} has no word to score: all are marked as don't care (###)")
    return _for_scoring(labelled, "evaluation")


def find_tuning_samples(data_dir: Path, config: TextEvalOptions, scored: Sequence[TextSample]) -> list[TextSample]:
    """Return the samples of the training split that are not among the `scored` ones."""
    labels, taken = config.labels if config.val_fraction else None, {each.image_path for each in scored}
    training = LabelledFolder(data_dir, labels, config.formats(), config.split_version).read("train")
    candidates = _samples(mark_dont_care(training), "tuning")
    if not (samples := [each for each in candidates if each.image_path not in taken]):
        raise UserError(f"--tune_on needs a training split, but {data_dir} has only the images to be scored")
    return samples


def _unlabelled_test_images(root: Path, config: TextEvalOptions) -> list[Path]:
    images, has_labels = find_images(root), False
    with contextlib.suppress(NoLabels):
        if config.labels or LabelledFolder(root, None, config.formats()).read("test"):
            return []
        has_labels = True
    folders = choose_split(splits_of({image.parent for image in images}, root), "test", or_rest=not has_labels)
    return [image for image in images if image.parent in folders]


def mark_dont_care(labelled: list[Labelled]) -> list[Labelled]:
    """Mark as ignored each word whose class or text is ###, as ICDAR does for unreadable text."""
    return [
        replace(each, shapes=[replace(s, ignored=s.ignored or "###" in (s.name, s.text)) for s in each.shapes])
        for each in labelled
    ]


def _samples(labelled: Sequence[Labelled], purpose: str) -> list[TextSample]:
    shapes = [shape for each in labelled for shape in each.shapes]
    if labelled:
        ignored = sum(shape.ignored for shape in shapes)
        note = f", plus {ignored} ignored" if ignored else ""
        log.info("words for %s: %d%s", purpose, len(shapes) - ignored, note)
    words = ([Word(_untwisted(s.points), s.text or s.name, s.ignored) for s in each.shapes] for each in labelled)
    return [TextSample(each.image_path, own, each.upright) for each, own in zip(labelled, words, strict=True)]


def _for_scoring(labelled: Sequence[Labelled], purpose: str) -> list[TextSample]:
    """Return the samples without duplicate words, because one detection can match only one of them."""
    return [
        replace(each, words=list({(w.points.tobytes(), w.text, w.ignored): w for w in each.words}.values()))
        for each in _samples(labelled, purpose)
    ]


def _untwisted(points: np.ndarray) -> np.ndarray:
    """Reorder the corners of a self-intersecting quad, so that they go around it."""
    if len(points) != 4 or shapely.LinearRing(points).is_simple:
        return points
    x, y = (points - points.mean(axis=0)).T
    return points[np.argsort(np.arctan2(y, x))]
