"""The options by which a text detector's scripts name their data, and the pages that those lead to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mszoo.common.errors import UserError

from ..data.splits import Origin, Split, choose_validation, hold_out, readable
from ..options.evaluation import EvalOptions
from ..options.training import TrainOptions
from ..predict.media import MediaOptions
from .labels import Word
from .samples import LabelOptions, NoLabels, TextSample, find_held_out, find_pages, find_truth, key_of
from .scoring import Protocol
from .tidying import tidy


@dataclass(frozen=True, kw_only=True)
class TextTrainOptions(LabelOptions, TrainOptions):
    labels: Path | None = None
    """The training labels: a folder, a zip, or a PaddleOCR file. Default: found in --data_dir."""
    eval_labels: Path | None = None
    """The same for validation."""
    protocol: Protocol = "iou"
    """How to score: iou is ICDAR 2015's way; deteval is ICDAR 2013's, which accepts one line for several words."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.data_dir and (self.labels or (self.eval_labels and not self.eval_data_dir)):
            raise UserError("labels need their pictures; give --data_dir")
        if self.val_fraction and self.eval_labels:
            raise UserError("give --val_fraction or --eval_labels, not both")

    def find_pages(self, data_dir: Path) -> tuple[list[TextSample], list[TextSample], Origin]:
        """Return the pages for training, those for validation, and where the latter come from."""
        pages = find_pages(data_dir, "train", self.labels, self)

        def divide(fraction: float) -> tuple[list[TextSample], list[TextSample]]:
            return hold_out(pages, lambda page: page.image_path, fraction, self.split_version, _has_words)

        def find(split: Split) -> list[TextSample]:
            if self.eval_data_dir or self.eval_labels:
                return find_pages(self.eval_data_dir or data_dir, split, self.eval_labels, self)
            return find_held_out(data_dir, self, split)

        training, held_out, origin = choose_validation(self, pages, divide, find)
        return training, _for_scoring(readable(held_out)), origin


@dataclass(frozen=True, kw_only=True)
class TextEvalOptions(LabelOptions, EvalOptions):
    predictions: Path | None = None
    """Instead of weights, a zip or folder of results to score: one file for each picture."""
    data_dir: Path | None = None
    """A dataset, whose test split is used; with --predictions, its labels alone will do. Default: the run's data."""
    labels: Path | None = None
    """The labels: a folder, a zip, or a PaddleOCR file. Default: found in --data_dir."""
    protocol: Protocol = "iou"
    """How to score: iou is ICDAR 2015's way; deteval is ICDAR 2013's, which accepts one line for several words."""
    submission: Path | None = None
    """Also write the detections to this zip, as the --protocol's server wants them."""

    @staticmethod
    def scoring_of(run: Mapping[str, Any]) -> dict[str, Any]:
        return {"protocol": run.get("protocol")}

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        labels = run.get("labels" if run.get("val_fraction") else "eval_labels")
        return {"labels": labels, "label_format": run.get("label_format"), "labels_upright": run.get("labels_upright")}

    def check(self, needs_weights: list[str]) -> None:
        """Refuse options that do not go together. `needs_weights` are those given that only a network could obey."""
        if self.ckpt_path and self.predictions:
            raise UserError("give either --ckpt_path or --predictions")
        if not self.predictions and self.labels and not self.data_dir:
            raise UserError("--labels needs its pictures; give --data_dir")
        if self.predictions and (idle := needs_weights + ["submission"] * bool(self.submission)):
            raise UserError(f"--{idle[0]} has no effect with --predictions")

    def find_truth(self, root: Path) -> dict[str, list[Word]]:
        if self.val_fraction:
            return {key_of(page.image_path): page.words for page in self.find_pages(root)}
        return find_truth(root, self.labels, self, self.split or "test")

    def find_pages(self, data_dir: Path) -> list[TextSample]:
        if self.val_fraction:
            if self.split == "test" and (test := find_held_out(data_dir, self, "test")):
                return _for_scoring(test)
            pages = find_pages(data_dir, "train", self.labels, self)
            return _for_scoring(
                hold_out(pages, lambda page: page.image_path, self.val_fraction, self.split_version, _has_words)[1]
            )
        try:
            return _for_scoring(find_pages(data_dir, self.split or "test", self.labels, self))
        except NoLabels as error:
            if not (self.submission and error.pictures):  # a submission needs no labels: its server has them
                raise
            return [TextSample(picture, [], self.labels_upright) for picture in error.pictures]


@dataclass(frozen=True, kw_only=True)
class TextPredictOptions(MediaOptions):
    crops: bool = False
    """Also write each outline as an upright strip for an OCR engine: STEM_crops/0001.png and on, in reading order."""


def _has_words(page: TextSample) -> bool:
    return any(not word.ignored for word in page.words)


def _for_scoring(pages: Sequence[TextSample]) -> list[TextSample]:
    return [replace(page, words=tidy(page.words)) for page in pages]


def find_data(data_dir: Path, config: TextTrainOptions) -> tuple[list[TextSample], list[TextSample], Origin]:
    """Return the samples that train, those that validate, and where the latter come from."""
    return config.find_pages(data_dir)
