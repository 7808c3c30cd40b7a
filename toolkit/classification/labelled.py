"""The training and validation images of a classifier, each with its class index."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mszoo.common.errors import UserError, listing
from mszoo.common.log import log

from ..data.run_data import RunData
from ..data.splits import Split, choose_scored, choose_validation
from ..options.evaluation import EvalOptions
from ..options.training import TrainOptions
from .image_sets import ImageSet, find_split, held_out_images, training_images

_WORDNET_ID = re.compile(r"n\d{8}")  # as ImageNet names its folders


@dataclass(frozen=True, kw_only=True)
class ClassifiedImages(ImageSet):
    """Images whose `labels` are indices into `classes`."""

    labels: np.ndarray
    classes: tuple[str, ...]


def find_classified_data(data_dir: Path, options: TrainOptions) -> RunData[ClassifiedImages, ClassifiedImages | None]:
    """Return train.py's training and validation data. The classes are those of the training split, sorted by name."""
    training = _classified(training_images(data_dir))
    if len(training.classes) < 2:
        raise UserError(f"{training.source} has only the class {training.classes[0]}; a classifier needs two or more")

    def find(split: Split) -> ClassifiedImages | None:
        images = held_out_images(data_dir, options.eval_data_dir, [split])
        if images and images.labels is None and split == "test":  # as in a competition
            log.warning("%s has no class folders, so it is not scored", images.source)
            return None
        return _classified(images, training.classes) if images else None

    def divide(fraction: float) -> tuple[ClassifiedImages, ClassifiedImages | None]:
        return training.divide(fraction, options.split_version)

    def find_test_files() -> list[str]:
        images = held_out_images(data_dir, None, ["test"])
        if images and images.labels is not None:
            _classified(images, training.classes)  # refuses a class that does not train
        return images.files() if images else []

    trained, held_out, origin = choose_validation(options, training, divide, find)
    held_out = held_out.without_bad() if held_out else None
    if held_out and len(missing := np.setdiff1d(trained.labels, held_out.labels)):
        names = listing([training.classes[number] for number in missing])
        log.warning(
            "no validation image has the class %s, so the scores say nothing about it; label more images of that "
            "class, or raise --val_fraction",
            names,
        )
    return RunData(trained, held_out, origin, held_out.files() if held_out else [], find_test_files)


def find_scored_classes(data_dir: Path, options: EvalOptions, classes: Sequence[str]) -> ClassifiedImages:
    """Return the images that eval.py scores. Their labels are indices into the network's `classes`."""

    def find(split: Split) -> ImageSet | None:
        images = find_split(data_dir, [split], or_rest=False)
        return images if images and images.labels is not None else None

    images = choose_scored(
        options,
        find,
        lambda fraction: training_images(data_dir).divide(fraction, options.split_version)[1],
        lambda: find_split(data_dir, ["val", "test"], or_rest=True),
    )
    return _classified(images, classes)


def _classified(images: ImageSet, classes: Sequence[str] = ()) -> ClassifiedImages:
    """Convert the images' labels to indices into `classes`, or by default into their own sorted class names."""
    if images.labels is None:
        loose = [file for file in images.files() if Path(file).parent == images.source]
        raise UserError(f"each image in {images.source} must be in the folder of its class; move {listing(loose, 3)}")
    names = [unicodedata.normalize("NFC", name) for name in images.class_names()]  # macOS decomposes accents
    classes = tuple(classes or sorted(set(names)))
    numbers = {name: number for number, name in enumerate(classes)}
    is_unnamed = classes == tuple(map(str, range(len(classes))))
    is_imagenet = len(names) == 1000 and all(map(_WORDNET_ID.fullmatch, names))
    if (is_unnamed or is_imagenet) and len(names) == len(classes) and numbers.keys().isdisjoint(names):
        log.info(
            "the classes of %s are matched to the network's outputs in sorted order, because their names differ",
            images.source,
        )
        numbers = {name: number for number, name in enumerate(sorted(names))}
    if unknown := [name for name in names if name not in numbers]:
        raise UserError(
            f"{images.source} has classes that the network does not have: {listing(unknown)}. The network's "
            f"classes are {listing(list(classes))}; rename or remove the other folders"
        )
    places = np.unique(images.labels.astype(str), return_inverse=True)[1]
    labels = np.array([numbers[name] for name in names], np.int32)[places]
    return ClassifiedImages(images.source, images.items, labels=labels, folders=images.folders, classes=classes)
