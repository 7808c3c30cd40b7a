"""Every option of the four scripts, and the presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mszoo.common.errors import UserError
from mszoo.toolkit.options.export import ExportOptions
from mszoo.toolkit.options.shared import (
    DeviceOptions,
    HeldOutOptions,
    TrainOptions,
    TuningOptions,
    WarmUpOptions,
    check_val_fraction,
    part_of,
)
from mszoo.toolkit.predict.media import MediaOptions

from .anchors import STRIDES
from .architecture import BoxKind, Settings
from .detect import MAX_INPUT_SIDE


@dataclass(frozen=True, kw_only=True)
class Config(WarmUpOptions, TuningOptions, Settings, TrainOptions):
    """Train CrowdDet to find people, or things of any one class, also where they hide each other."""

    epochs: int | None = 30
    """The length of the run in epochs, instead of --num_steps."""
    batch_size: int | None = 2
    """Pictures per device in one forward pass."""
    lr: float = 0.0025
    """The peak learning rate. It is never scaled by the number of ranks; the authors take 0.00125 for each picture."""
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop"] = "sgd"
    """Each computes what its namesake in torch.optim does."""
    weight_decay: float = 1e-4
    """On every parameter: decoupled in adamw, an L2 term in the others."""
    pre_trained: str | None = "timm/resnet50.a1_in1k"
    """Weights of a whole CrowdDet or of a ResNet: a file, or a Hugging Face name."""
    val_freq: int = 5000
    """Steps between validations."""

    annotations: Path | None = None
    """The training labels. Default: found in --data_dir."""
    eval_annotations: Path | None = None
    """The same for validation."""
    lr_schedule: Literal["steps", "cosine"] = "steps"
    """steps divides the rate by 10 after 23 and after 26 thirtieths of the run."""
    max_warmup_steps: int = 800
    """The longest default warm-up."""
    warmup_ratio: float = 0.33
    """The share of --lr that the warm-up starts from."""
    crop_size: tuple[int, int] = (832, 1408)
    """The height and width of a sample, in multiples of 64. A scaled picture is padded to it, or cut at random."""
    scale_jitter: float = 0.0
    """Training pictures are up to 1 + this many times larger or smaller than --test_size."""
    colour_jitter: float = 0.0
    """Brightness, contrast and saturation change by up to this share."""
    proposals: int = 2000
    """Proposals for each picture in training. NMS chooses them from six times as many."""
    rois: int = 512
    """How many of a picture's proposals and true boxes the head trains on."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(
            0, "warmup_steps", "max_warmup_steps", "warmup_ratio", "bn_epsilon", "scale_jitter", "colour_jitter"
        )
        self.require_at_least(1, "width", "neck_width", "head_width", "proposals", "test_proposals")
        self.require_at_least(0, "min_score")
        self.require_at_least(2, "rois", "anchor_size")
        _check_test_size(self.test_size)
        for name in ("warmup_ratio", "colour_jitter", "min_score"):
            if getattr(self, name) > 1:
                raise UserError(f"--{name} is {getattr(self, name)}; it is a share, so 1 at most")
        if not all(0 < side <= MAX_INPUT_SIDE and side % STRIDES[0] == 0 for side in self.crop_size):
            raise UserError(f"--crop_size is {self.crop_size}; both must be multiples of 64, up to {MAX_INPUT_SIDE}")
        if not self.pre_trained and (self.frozen_stages or self.frozen_norms):
            raise UserError(
                "without --pre_trained, random weights would be frozen; give --frozen_stages 0 --frozen_norms false"
            )
        if not self.data_dir and (self.annotations or (self.eval_annotations and not self.eval_data_dir)):
            raise UserError("labels need their pictures; give --data_dir")
        if self.val_fraction and self.eval_annotations:
            raise UserError("give --val_fraction or --eval_annotations, not both")

    def unread(self) -> dict[str, str]:
        return super().unread() | self.unread_warmup()

    def settings(self) -> Settings:
        return part_of(self, Settings)


def _check_test_size(size: int | None) -> None:
    if size and not 32 <= size <= MAX_INPUT_SIDE // 2:
        raise UserError(f"--test_size is {size}; it must be 0, or lie between 32 and {MAX_INPUT_SIDE // 2}")


_SHORT: dict[str, object] = {"backbone": "resnet18", "head": "emd", "frozen_norms": False}
_SHORT |= {"optimizer": "adamw", "lr_schedule": "cosine", "warmup_ratio": 0.02, "print_freq": 50}
_CPU = _SHORT | {"pre_trained": "timm/resnet18.a1_in1k", "neck_width": 64, "head_width": 256, "anchor_size": 20}
_CPU |= {"test_size": 256, "crop_size": (256, 256), "scale_jitter": 0.3, "colour_jitter": 0.2}
_CPU |= {"proposals": 200, "rois": 96, "test_proposals": 200, "global_batch_size": 6}
_CPU |= {"lr": 7e-4, "max_warmup_steps": 50, "num_steps": 1300, "save_freq": 250}
_TRAINING = {name: value for name, value in _CPU.items() if name not in Settings.__dataclass_fields__}
_AUTHORS = {"global_batch_size": 16, "lr": 0.02}
PRESETS: dict[str, dict[str, object]] = {
    "demo": {**_SHORT, "pre_trained": None, "frozen_stages": 0, "width": 12, "neck_width": 16, "head_width": 128}
    | {"test_size": 128, "crop_size": (128, 128), "proposals": 64, "rois": 48, "test_proposals": 50}
    | {"global_batch_size": 4, "lr": 3e-3, "max_warmup_steps": 30, "num_steps": 900, "val_freq": 300, "save_freq": 300},
    "cpu": _CPU,
    "people": _CPU | {"backbone": "resnet16", "global_batch_size": 4, "num_steps": 2000},  # of the shipped weights
    "finetune": {**_TRAINING, "crop_size": (256, 256), "global_batch_size": 4, "lr": 2e-4, "num_steps": 400}
    | {"val_freq": 100, "save_freq": 100},
    # The authors' three recipes, under their own names.
    "rcnn_fpn_baseline": {**_AUTHORS, "head": "baseline"},
    "rcnn_emd_simple": {**_AUTHORS, "head": "emd"},
    "rcnn_emd_refine": {**_AUTHORS, "head": "refine"},
}


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(DeviceOptions):
    test_size: int | None = None
    """Pictures are scaled to this short side, or with 0 left as they are. Default: the checkpoint's."""

    def __post_init__(self) -> None:
        _check_test_size(self.test_size)


@dataclass(frozen=True, kw_only=True)
class EvalConfig(HeldOutOptions, InferenceOptions):
    """Score a checkpoint, or any detector's results."""

    ckpt_path: Path | None = None
    """The weights to score. Default: those that come with the model."""
    predictions: Path | None = None
    """Instead of weights, a file of detections: the authors' lines of JSON, or a list of COCO results."""
    data_dir: Path | None = None
    """A data set, whose validation split is used. Default: the run's data, or else the demo data."""
    annotations: Path | None = None
    """The labels. Default: found in --data_dir. With --predictions, they need no pictures."""
    box: BoxKind | None = None
    """Which of a person's three boxes to read from an .odgt file. Default: the checkpoint's, or else full."""
    category: str | None = None
    """The class to score, where the labels have several. Default: the checkpoint's."""
    json: bool = False
    """Print the scores as one JSON object."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ckpt_path and self.predictions:
            raise UserError("give either --ckpt_path or --predictions")
        if not self.predictions and self.annotations and not self.data_dir:
            raise UserError("--annotations needs its pictures; give --data_dir")
        if self.predictions and self.test_size is not None:
            raise UserError("--test_size has no effect with --predictions")
        check_val_fraction(self.val_fraction)

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        return {"annotations": run.get("annotations" if run.get("val_fraction") else "eval_annotations")}


@dataclass(frozen=True, kw_only=True)
class LoadOptions(InferenceOptions):
    """The options that `load` takes."""

    ckpt_path: Path | None = None
    """The weights to use, or an ONNX file of export.py. Default: those that come with the model."""
    min_score: float | None = None
    """Only boxes with a higher score are kept. Default: the checkpoint's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise UserError(f"--min_score is {self.min_score}; it must lie between 0 and 1")


@dataclass(frozen=True, kw_only=True)
class PredictConfig(MediaOptions, LoadOptions):
    """Find the people in pictures. Each gives a picture with the boxes drawn and a JSON file; boxes.json has all."""


@dataclass(frozen=True, kw_only=True)
class ExportConfig(ExportOptions):
    """Export the network: float32 RGB pictures in 0..255, (batch, 3, height, width), to boxes before Set NMS."""

    ckpt_path: Path | None = None  # type: ignore[assignment]
    """The weights to export. Default: those that come with the model."""
    image_size: tuple[int, int] | None = None
    """Fix the pictures' height and width, and their number. Default: any for ONNX, and otherwise 832 1408."""
    batch_size: int | None = None
    """Fix the pictures in one call, and their size. Default: any for ONNX, and otherwise 1."""

    def __post_init__(self) -> None:
        self.require_at_least(1, "batch_size")
        if not all(32 <= side <= MAX_INPUT_SIDE for side in self.image_size or ()):
            raise UserError(f"--image_size is {self.image_size}; both must lie between 32 and {MAX_INPUT_SIDE}")
