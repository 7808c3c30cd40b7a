"""The options of the four scripts. Each field is a flag, and the docstring under it is its help."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from mszoo.common.errors import UserError
from mszoo.toolkit.labels import LabelledEvalOptions, LabelledTrainOptions
from mszoo.toolkit.options import (
    DeviceOptions,
    ExportOptions,
    Internal,
    OptimizerName,
    Rare,
    TuningOptions,
    part_of,
)
from mszoo.toolkit.predict import MediaOptions

from .anchors import STRIDES
from .architecture import BoxKind, CategoryId, DetectorOptions, Settings
from .detect import MAX_INPUT_SIDE


@dataclass(frozen=True, kw_only=True)
class Config(TuningOptions, DetectorOptions, LabelledTrainOptions):
    """Train CrowdDet to detect the objects of every class in the labels, including objects that occlude each other."""

    ALIASES: ClassVar = {**DetectorOptions.ALIASES, "annotations": "labels", "eval_annotations": "eval_labels"}
    SPELLINGS: ClassVar = {"lr_schedule": {"steps": "step"}}

    epochs: int | None = 30
    batch_size: int | None = 2
    lr: float = 0.0025
    """The peak learning rate. It is never scaled by the number of ranks. The authors use 0.00125 x the global batch
    size."""
    optimizer: OptimizerName = "sgd"
    weight_decay: float = 1e-4
    pre_trained: str | None = "timm/resnet50.a1_in1k"
    val_freq: int = 5000

    lr_schedule: Literal["step", "cosine"] = "step"
    """The learning-rate schedule. 'step' divides the learning rate by 10 after 23/30 and after 26/30 of the run."""
    max_warmup_steps: int = 800
    warmup_ratio: Rare[float] = 0.33
    """The initial learning rate of the warm-up, as a fraction of --lr."""
    crop_size: tuple[int, int] | None = None
    """The height and width of a training sample, in multiples of 64. A scaled image is padded or randomly cropped to
    this size. Default: a size that holds whole images."""
    fit_portraits: Internal[bool] = True
    """Downscale a portrait image instead of cropping it, if it would fit --crop_size when rotated. Off in older
    runs."""
    all_classes: Internal[bool] = True
    """Without --category, train on every class. If off, as in older runs, train on the only class, or else on
    person."""
    scale_jitter: Rare[float] = 0.0
    """Randomly enlarge or shrink each training image, by a factor of up to 1 + this value."""
    colour_jitter: Rare[float] = 0.0
    """Randomly change brightness, contrast and saturation by up to this fraction."""
    proposals: Rare[int] = 2000
    """Proposals for each image in training. NMS chooses them from six times as many."""
    rois: Rare[int] = 512
    """The number of RoIs per image that the head trains on. They are sampled from the proposals and ground-truth
    boxes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(0, "bn_epsilon", "scale_jitter")
        self.require_at_least(1, "width", "neck_width", "head_width", "proposals", "test_proposals")
        self.require_between(0, 1, "warmup_ratio", "colour_jitter", "min_score")
        self.require_at_least(2, "rois", "anchor_size")
        _check_test_size(self.test_size)
        if not all(0 < side <= MAX_INPUT_SIDE and side % STRIDES[0] == 0 for side in self.crop_size or ()):
            raise UserError(f"--crop_size is {self.crop_size}; both must be multiples of 64, up to {MAX_INPUT_SIDE}")
        if not self.pre_trained and (self.freeze_stages or self.freeze_bn):
            raise UserError(
                "without --pre_trained, random weights would be frozen; give --freeze_stages 0 --freeze_bn false"
            )

    def settings(self, classes: Sequence[str] = (), category_ids: Sequence[CategoryId] = ()) -> Settings:
        return part_of(self, Settings, classes=tuple(classes), category_ids=tuple(category_ids))


def _check_test_size(size: int | None) -> None:
    if size and not 32 <= size <= MAX_INPUT_SIDE // 2:
        raise UserError(f"--test_size is {size}; it must be 0, or lie between 32 and {MAX_INPUT_SIDE // 2}")


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(DeviceOptions):
    test_size: int | None = None
    """Scale images to this short side. 0 does not scale. Default: the checkpoint's."""

    def __post_init__(self) -> None:
        _check_test_size(self.test_size)


@dataclass(frozen=True, kw_only=True)
class EvalConfig(LabelledEvalOptions, InferenceOptions):
    """Score a checkpoint, or the saved predictions of any detector."""

    ALIASES: ClassVar = {"annotations": "labels"}

    box: BoxKind | None = None
    """Which of a person's three boxes to read from an .odgt file. Default: the checkpoint's, or else 'full'."""
    category: str | None = None
    """Score only this class of the labels. Default: the checkpoint's classes, or with --predictions all."""
    results: Path | None = None
    """Also write the detections to this file, as COCO results with the ids of the labels."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_with_predictions("test_size", "results")
        _check_test_size(self.test_size)


@dataclass(frozen=True, kw_only=True)
class LoadOptions(InferenceOptions):
    """The options that `load` takes."""

    ckpt_path: Path | None = None
    """The weights to use, or an ONNX file from export.py. Default: the model's shipped weights."""
    min_score: float | None = None
    """The score threshold: only boxes with a higher score are kept. Default: the checkpoint's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(0, 1, "min_score")


@dataclass(frozen=True, kw_only=True)
class PredictConfig(MediaOptions, LoadOptions):
    """Detect objects in images or videos. Write an annotated copy and JSON for each, and all boxes to boxes.json."""


@dataclass(frozen=True, kw_only=True)
class ExportConfig(ExportOptions):
    """Export the network. It takes float32 RGB images in 0..255, and gives the boxes before Set NMS."""

    test_proposals: int | None = None
    """The number of region proposals for each image. Default: the checkpoint's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(1, "test_proposals")
        self.require_between(32, MAX_INPUT_SIDE, "image_size")
