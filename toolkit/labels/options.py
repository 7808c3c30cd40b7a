"""The options that name a dataset's labels, and finding the samples for train.py and eval.py."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mszoo.common.errors import UserError

from ..data.splits import Origin, Split, choose_scored, choose_validation, hold_out, readable
from ..images.files import read_rgb
from ..images.finding import find_images
from ..options.evaluation import EvalOptions
from ..options.fields import Internal
from ..options.training import TrainOptions
from .formats import Format, NoLabels
from .records import Labelled
from .sets import LabelledFolder, read_without_images

Prepare = Callable[[list[Labelled]], list[Labelled]]


@dataclass(frozen=True, kw_only=True)
class LabelledTrainOptions(TrainOptions):
    """The training options of a model that learns from label files."""

    labels: Path | None = None
    """The training labels: a file, a folder or a zip. Default: found in --data_dir."""
    eval_labels: Path | None = None
    """The validation labels: a file, a folder or a zip. Default: found in --eval_data_dir or --data_dir."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.data_dir and (self.labels or (self.eval_labels and not self.eval_data_dir)):
            raise UserError("the labels were given without their images; give --data_dir")
        if self.val_fraction and self.eval_labels:
            raise UserError("give --val_fraction or --eval_labels, not both")


@dataclass(frozen=True, kw_only=True)
class LabelledEvalOptions(EvalOptions):
    """The evaluation options of a model that is scored against label files."""

    labels: Path | None = None
    """The ground truth: a file, a folder or a zip. Default: found in --data_dir."""
    training_labels: Internal[Path | None] = None
    """The --labels of the checkpoint's run. eval.py reads them too, because one file may label several splits."""
    predictions: Path | None = None
    """Score these saved predictions instead of running a network. This needs only the labels, not the images."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ckpt_path and self.predictions:
            raise UserError("give either --ckpt_path or --predictions, not both")
        if self.labels and not self.data_dir and not self.predictions:
            raise UserError("--labels needs its images; give --data_dir")

    def refuse_with_predictions(self, *names: str) -> None:
        """Raise UserError if --predictions is given with one of the options `names`, which apply only to a network."""
        for name in names:
            if self.predictions and getattr(self, name) != getattr(type(self), name):
                raise UserError(f"--{name} has no effect with --predictions")

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        labels = run.get("labels")
        labels = labels[0] if labels and isinstance(labels, list) else labels
        if run.get("val_fraction"):
            return {"labels": labels}
        if run.get("eval_labels") or run.get("eval_data_dir"):
            return {"labels": run.get("eval_labels")}
        return {"training_labels": labels}


def find_training_data(
    data_dir: Path,
    options: LabelledTrainOptions,
    formats: Sequence[Format],
    prepare: Prepare = list,
    by_class: bool = False,
) -> tuple[list[Labelled], Sequence[Labelled], Origin]:
    """Return the training images, the validation images, and the `Origin` of the validation images.

    `prepare` may change the labels of each split after it is read, for example to keep one class. With `by_class=True`,
    the held-out images include every class, if possible. Give `find_scored_data` the same value.
    """
    version = options.split_version
    sources = options.labels if isinstance(options.labels, tuple) else [options.labels]
    folders = [LabelledFolder(data_dir, labels, formats, version) for labels in sources or [None]]
    read = [each for folder in folders for each in _require(folder, "train")]
    samples = prepare(read)
    if not any(each.has_objects for each in samples):
        raise UserError(f"{folders[0].source} has nothing to train on: every label is empty or marked to be ignored")

    def find(split: Split) -> list[Labelled]:
        if options.eval_data_dir or options.eval_labels:
            folder = LabelledFolder(options.eval_data_dir or data_dir, options.eval_labels, formats, version)
            return prepare(_require(folder, split))
        found = _read_beside_training(folders[0], split, options)
        return prepare(found) if found else []

    training, held_out, origin = choose_validation(
        options, samples, lambda part: _divide(samples, part, version, read if by_class else []), find
    )
    return training, readable(held_out, lambda each: read_rgb(each.image_path)), origin


def find_test_images(data_dir: Path, options: LabelledTrainOptions, formats: Sequence[Format]) -> list[Path]:
    """Read the labels of the dataset's test split, and return its images. The list is empty if there is none."""
    sources = options.labels if isinstance(options.labels, tuple) else [options.labels]
    folder = LabelledFolder(data_dir, sources[0] if sources else None, formats, options.split_version)
    return [each.image_path for each in _read_beside_training(folder, "test", options)]


def _read_beside_training(folder: LabelledFolder, split: Split, options: LabelledTrainOptions) -> list[Labelled]:
    """Read a split other than the training split. If --labels does not have it, look in the dataset's own labels."""
    found = folder.read(split)
    if options.labels and not found:
        with contextlib.suppress(NoLabels):
            found = LabelledFolder(folder.root, None, [folder.format], options.split_version).read(split)
    return found


def find_scored_data(
    data_dir: Path | None,
    options: LabelledEvalOptions,
    formats: Sequence[Format],
    default_split: Split,
    prepare: Prepare = list,
    by_class: bool = False,
) -> list[Labelled]:
    """Return the images that eval.py scores. With --predictions, `data_dir` may be None or hold only labels."""
    version, preferred = options.split_version, options.preferred_split or default_split

    def held_out(read: list[Labelled], fraction: float) -> list[Labelled]:
        return _divide(prepare(read), fraction, version, read if by_class else [])[1]

    if options.predictions and not (data_dir and data_dir.is_dir() and find_images(data_dir)):
        source = _source_of_labels(data_dir, options.labels)
        return choose_scored(
            options,
            lambda split: prepare(read_without_images(source, formats, split, or_rest=False)),
            lambda fraction: held_out(read_without_images(source, formats, "train"), fraction),
            lambda: prepare(read_without_images(source, formats, preferred)),
        )
    assert data_dir
    if options.training_labels and not options.labels:
        of_run = LabelledFolder(data_dir, options.training_labels, formats, version)
        for split in (options.split,) if options.split else (preferred, "test"):
            if found := of_run.read(split):
                return prepare(found)
    folder = LabelledFolder(data_dir, options.labels, formats, version)

    def find(split: Split) -> list[Labelled]:
        found = []
        if options.split:
            found = folder.read(split, or_rest=folder.source_split == split)
        else:  # --labels is the run's training labels, so the test labels are the dataset's own
            with contextlib.suppress(NoLabels):
                found = LabelledFolder(data_dir, None, [folder.format], version).read(split)
        return prepare(found) if found else []

    return choose_scored(
        options,
        find,
        lambda fraction: held_out(_require(folder, "train"), fraction),
        lambda: prepare(_require(folder, preferred)),
    )


def _source_of_labels(data_dir: Path | None, labels: Path | None) -> Path:
    if data_dir and labels and not labels.exists():
        return data_dir / "annotations" / labels
    if not (source := labels or data_dir):
        raise UserError("--predictions needs the ground truth to score against; give --labels")
    return source


def _require(folder: LabelledFolder, split: Split) -> list[Labelled]:
    if not (samples := folder.read(split, or_rest=True)):
        raise NoLabels(
            f"{folder.source} has no labelled {split} images; check the folder, or give the labels with --labels"
        )
    return samples


def _divide(
    samples: list[Labelled], fraction: float, version: int, unfiltered: Sequence[Labelled]
) -> tuple[list[Labelled], list[Labelled]]:
    """Each side gets every class of the `unfiltered` labels, so the hold-out is the same with any choice of classes."""
    shapes = {each.image_path: each.shapes for each in unfiltered}

    def classes_of(each: Labelled) -> list[str]:
        return [shape.name.casefold() for shape in shapes.get(each.image_path, ()) if not shape.ignored]

    return hold_out(samples, lambda each: each.image_path, fraction, version, lambda each: each.has_objects, classes_of)
