"""Scoring an encoder by how well its features separate classes, although it was trained without labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mszoo.common.distributed import Ranks
from mszoo.common.errors import UserError, listing
from mszoo.common.log import log
from mszoo.toolkit.classification import ImageSet, held_out_images, training_images
from mszoo.toolkit.data import RunData, Split, choose_scored, choose_validation
from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.predict import Exported

from . import probe
from .config import Config, EvalConfig, KnnOptions
from .demo import write_demo_data
from .embed import embed
from .neighbours import SHEET_ROWS, knn_votes, sheet

if TYPE_CHECKING:
    from .network import Encoder

_SHEET_BANK = 500


@dataclass(frozen=True)
class Task:
    """A kNN task: labelled images for the feature bank, and test images to classify."""

    bank: ImageSet
    test: ImageSet

    def __post_init__(self) -> None:
        for images in (self.bank, self.test):
            if images.labels is None:
                raise UserError(
                    f"{images.source} has no labels for scoring; put the images into one folder for each class"
                )
        if unknown := sorted({*map(str, self.test.labels)} - {*map(str, self.bank.labels)}):  # type: ignore[arg-type]
            raise UserError(f"{self.test.source} has classes that {self.bank.source} lacks: {listing(unknown)}")
        if set(self.test.folders) & set(self.bank.folders):
            raise UserError(
                f"the images in {self.test.source} are also training images; move them out of the training data"
            )

    def classes(self, images: ImageSet) -> np.ndarray:
        """Return each image's class index, which is the position of its label among the bank's sorted labels."""
        return np.searchsorted(np.unique(np.array(self.bank.labels, str)), np.array(images.labels, str))


def find_task(images: ImageSet, data_dir: Path, eval_data_dir: Path | None, split: Split) -> Task | None:
    """Return the task of classifying a split, if the data has that split.

    Pre-training needs no labels, so their absence is an error only if validation was asked for.
    """
    test = held_out_images(data_dir, eval_data_dir, [split])
    try:
        return None if test is None else Task(images, test)
    except UserError as error:
        if eval_data_dir:
            raise
        log.warning("the %s split is not scored: %s", split, error)
        return None


def find_data(config: Config) -> RunData[ImageSet, Task | None]:
    """Return what train.py trains on, and what it validates on."""
    data_dir = config.data_dir or demo_folder(write_demo_data)
    images = training_images(data_dir)

    def divide(fraction: float) -> tuple[ImageSet, Task | None]:
        task = Task(*images.divide(fraction, config.split_version))
        return task.bank, task

    def find(split: Split) -> Task | None:
        return find_task(images, data_dir, config.eval_data_dir, split)

    def find_test_files() -> list[str]:
        test = held_out_images(data_dir, None, ["test"])
        return test.files() if test else []

    may_divide = images.labels is not None or config.val_fraction  # where the user asks for it, Task names the fault
    training, task, origin = choose_validation(config, images, divide if may_divide else None, find)
    if task and config.skip_bad:
        task = Task(task.bank.at_most(config.bank_size).without_bad(), task.test.without_bad())
    return RunData(training, task, origin, task.test.files() if task else [], find_test_files)


def scored_task(data_dir: Path, config: EvalConfig) -> Task:
    """Return what eval.py scores."""
    bank = training_images(data_dir)

    def find_default() -> Task | None:
        test = held_out_images(data_dir, config.eval_data_dir)
        return Task(bank, test) if test else None

    return choose_scored(
        config,
        lambda split: find_task(bank, config.eval_data_dir or data_dir, None, split),
        lambda fraction: Task(*bank.divide(fraction, config.split_version)),
        find_default,
    )


def knn_scores(
    encoder: "Encoder | Exported", task: Task, options: KnnOptions, ranks: Ranks | None = None
) -> dict[str, object]:
    bank = task.bank.at_most(options.bank_size)
    rows, queries = (embed(encoder, images, options.features, ranks) for images in (bank, task.test))
    votes = knn_votes(queries, rows, task.classes(bank), options.knn_k, options.knn_t)
    scores = _accuracies("knn", np.where(votes > 0, votes, -np.inf), task.classes(task.test))
    return {**scores, "features": options.features, "bank": len(bank), "images": len(task.test)}


def probe_scores(encoder: "Encoder | Exported", task: Task, config: EvalConfig) -> dict[str, object]:
    # EvalConfig refuses --probe_epochs and --save_probe for an export.
    if config.probe_epochs and not isinstance(encoder, Exported):
        classify = probe.train(encoder, task.bank, task.classes(task.bank), config.probe_epochs, config.probe_lr)
    else:
        bank = task.bank.at_most(config.bank_size)
        classify = probe.solve(embed(encoder, bank, "backbone"), task.classes(bank))
    if config.save_probe and not isinstance(encoder, Exported):
        from .classifier import Probe, save_with_probe  # imports MindSpore, which an ONNX file does not need

        save_with_probe(config.save_probe, encoder, Probe(classify, task.bank.class_names()))
    scores = _accuracies("linear", classify(embed(encoder, task.test, "backbone")), task.classes(task.test))
    return {**scores, "probe": f"SGD, {config.probe_epochs} epochs" if config.probe_epochs else "L-BFGS"}


def draw_predictions(encoder: "Encoder", task: Task, options: KnnOptions) -> dict[str, np.ndarray]:
    queries, bank = task.test.at_most(SHEET_ROWS), task.bank.at_most(_SHEET_BANK)
    query_rows, bank_rows = (embed(encoder, images, options.features) for images in (queries, bank))
    return {"neighbours": sheet(queries, query_rows, bank, bank_rows)}


def _accuracies(name: str, scores: np.ndarray, classes: np.ndarray) -> dict[str, object]:
    """Return the top-1 and top-5 accuracy. A class with a score of minus infinity is never among the best."""
    best = np.argsort(-scores, axis=1, kind="stable")[:, :5]
    hits = (best == classes[:, None]) & (np.take_along_axis(scores, best, 1) > -np.inf)
    return {f"{name}_top1": float(hits[:, 0].mean()), f"{name}_top5": float(hits.any(axis=1).mean())}
