"""Every option of the four scripts, and the presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mszoo.common.errors import UserError
from mszoo.toolkit.options.export import ExportOptions
from mszoo.toolkit.options.resnet import ResNetOptions
from mszoo.toolkit.options.shared import (
    DeviceOptions,
    HeldOutOptions,
    JpegOptions,
    TrainOptions,
    WarmUpOptions,
    check_val_fraction,
    part_of,
)
from mszoo.toolkit.predict.media import MediaOptions

from .architecture import Architecture

_COARSE_SIGMAS = (2.6 / 1.4, 2.0 / 1.4, 1.7 / 1.4)  # as multiples of the finest
MAX_SIDE = 2048


@dataclass(frozen=True, kw_only=True)
class Config(WarmUpOptions, JpegOptions, Architecture, TrainOptions):
    """Train SimpleBaseline or MSPN to find keypoints."""

    epochs: int | None = 140
    """The length of the run in epochs, instead of --num_steps."""
    batch_size: int | None = 32
    """Crops per device in one forward pass."""
    pre_trained: str | None = None
    """Weights of a whole network or of a ResNet: a file, or a Hugging Face name such as timm/resnet50.a1_in1k."""
    val_freq: int = 5000
    """Steps between validations."""

    lr_schedule: Literal["steps", "linear", "cosine"] = "steps"
    """steps multiplies the rate by --lr_factor at --lr_steps; the others fall to 0."""
    lr_steps: tuple[int, ...] = ()
    """The epochs of the drops. Default: 90 and 120 of 140, or the same shares of another length."""
    lr_factor: float = 0.1
    """What each drop multiplies the rate by."""

    train_annotations: tuple[Path, ...] = ()
    """COCO JSON files, by path or by name in the annotations folder. Default: person_keypoints_train2017.json."""
    val_annotations: Path | None = None
    """The same for validation. Default: person_keypoints_val2017.json, if it is there."""
    boxes: Path | None = None
    """Validate on the boxes in this detector's file, and choose best.ckpt by ap. Default: true boxes, and pck."""
    flip_test: bool = True
    """Validation averages each crop's heatmaps with its mirror image's."""

    sigma: float = 2.0
    """The spread of a joint's heatmap, in cells."""
    multi_scale_supervision: bool = False
    """MSPN's three coarser outputs learn wider heatmaps."""
    flip: bool = True
    """Mirror half of the crops."""
    scale_factor: float = 0.3
    """A box is scaled by up to this share."""
    rotation: float = 40.0
    """Degrees: the deviation of a turn under --convention microsoft, and its limit under megengine."""
    half_body: float = 0.0
    """The share of crops that show only the upper or the lower body."""
    extend_box: float = 0.0
    """A box is first enlarged by up to this share."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.val_fraction and (self.val_annotations or len(self.train_annotations) > 1):
            raise UserError("--val_fraction divides one training file; give no --val_annotations, and no second file")
        self.require_at_least(
            0, "lr_factor", "warmup_steps", "max_warmup_steps", "rotation", "extend_box", "bn_epsilon"
        )
        self.require_at_least(1, "width", "head_width", "mspn_stages")
        self.require_at_least(0.5, "sigma")
        _check_image_size(self.image_size)
        if self.model_name == "mspn" and self.convention == "softmax":
            raise UserError("--convention softmax needs --model_name simple_baseline")
        if min(self.mspn_blocks) < 1:
            raise UserError(f"--mspn_blocks is {self.mspn_blocks}; each must be 1 or more")
        if not (0 <= self.scale_factor < 1 and 0 <= self.half_body <= 1):
            raise UserError("--scale_factor and --half_body are shares, between 0 and 1")

    def unread(self) -> dict[str, str]:
        if self.model_name == "mspn":
            names = {*ResNetOptions.__dataclass_fields__, "final_kernel", "laterals"} - {"width"}
        else:
            names = {"mspn_stages", "mspn_blocks", "multi_scale_supervision"}
        unread = super().unread() | self.unread_warmup() | dict.fromkeys(names, f"--model_name {self.model_name}")
        if self.lr_schedule != "steps":
            unread |= dict.fromkeys(("lr_steps", "lr_factor"), f"--lr_schedule {self.lr_schedule}")
        return unread

    def as_dict(self) -> dict[str, Any]:
        is_bare_name = self.val_annotations and not self.val_annotations.exists()
        return super().as_dict() | ({"val_annotations": str(self.val_annotations)} if is_bare_name else {})

    def architecture(self) -> Architecture:
        return part_of(self, Architecture)

    def sigmas(self) -> list[float]:
        """Return the target heatmaps' sigma for each output of a stage, the finest last."""
        coarse = [self.sigma * (factor if self.multi_scale_supervision else 1) for factor in _COARSE_SIGMAS]
        return [*coarse, self.sigma] if self.model_name == "mspn" else [self.sigma]


def _check_image_size(size: tuple[int, int] | None) -> None:
    if size and any(side % 32 or not 0 < side <= MAX_SIDE for side in size):
        raise UserError(f"--image_size is {size}; height and width must be multiples of 32, up to {MAX_SIDE}")


Preset = dict[str, object]
_SHORT: Preset = {"backbone": "resnet18", "lr_schedule": "cosine", "max_warmup_steps": 50, "rotation": 20}
_SHORT |= {"global_batch_size": 16, "print_freq": 50}
_DEMO: Preset = {**_SHORT, "image_size": (96, 64), "head_width": 32, "sigma": 1, "lr": 5e-3, "save_freq": 100}
_IMAGENET: Preset = {"pre_trained": "timm/resnet50.a1_in1k"}
_MEGENGINE: Preset = {"convention": "megengine", "sigma": 1.4, "half_body": 0.3, "extend_box": 0.6}
_MEGENGINE |= {"lr": 3e-4, "lr_schedule": "linear", "epochs": 200, "global_batch_size": 256}
PRESETS: dict[str, Preset] = {
    "demo": {**_DEMO, "width": 16, "num_steps": 500, "val_freq": 250},
    "demo_mspn": {**_DEMO, "model_name": "mspn", "width": 8, "mspn_stages": 2, "mspn_blocks": (1, 1, 1, 1)}
    | {"head_width": 16, "multi_scale_supervision": True, "num_steps": 500, "val_freq": 250},
    "cpu": {**_SHORT, "pre_trained": "timm/resnet18.a1_in1k", "image_size": (128, 96), "head_width": 128}
    | {"sigma": 1.5, "lr": 2e-3, "num_steps": 1200, "val_freq": 600, "save_freq": 300},
    # The recipe of the shipped weights.
    "joints": {**_SHORT, "pre_trained": "timm/resnet18.a1_in1k", "backbone": "resnet16", "image_size": (128, 96)}
    | {"head_width": 96, "laterals": True, "convention": "softmax", "sigma": 0.8, "half_body": 0.1, "scale_factor": 0.2}
    | {"lr": 2e-3, "num_steps": 5000, "val_freq": 1250, "save_freq": 300},
    "finetune": {**_SHORT, "scale_factor": 0.2, "lr": 5e-4, "num_steps": 400, "val_freq": 100, "save_freq": 100},
    # Microsoft's recipe, and the MindSpore model zoo's version of it.
    "microsoft": {**_IMAGENET, "global_batch_size": 128},
    "microsoft_384": {**_IMAGENET, "global_batch_size": 128, "image_size": (384, 288), "sigma": 3},
    "mindspore": {**_IMAGENET, "batch_size": 64, "amp_level": "O2"},
    # MegEngine's.
    "megengine": {**_MEGENGINE, **_IMAGENET, "final_kernel": 3},
    "mspn": {**_MEGENGINE, "model_name": "mspn", "multi_scale_supervision": True, "rotation": 45}
    | {"lr": 2.4e-3, "weight_decay": 1e-5, "max_warmup_steps": 585},
}


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(DeviceOptions):
    image_size: tuple[int, int] | None = None
    """The height and width of a crop. Default: the checkpoint's, or 256 192 for other people's weights."""
    strided_conv: Literal[1, 2] | None = None
    """Give 1 for Microsoft's Caffe-style weights, which look like any others."""

    def __post_init__(self) -> None:
        _check_image_size(self.image_size)


@dataclass(frozen=True, kw_only=True)
class EvalConfig(NetworkOptions, HeldOutOptions):
    """Score keypoints by COCO's average precision, and by the share of joints within 0.1 of the box."""

    ckpt_path: Path | None = None
    """The weights to score. Default: those that come with the model."""
    predictions: Path | None = None
    """Instead of weights, a file of COCO keypoint results to score."""
    data_dir: Path | None = None
    """A data set in COCO's layout. Default: the run's data, or else the demo data."""
    annotations: Path | None = None
    """The truth, by path or by name in the annotations folder. Default: person_keypoints_val2017.json."""
    boxes: Path | None = None
    """A person detector's results. Default: the true boxes, which score about 2 points of AP higher."""
    flip_test: bool = True
    """Average each crop's heatmaps with its mirror image's."""
    results: Path | None = None
    """Also write the poses to this file, as COCO keypoint results."""
    json: bool = False
    """Print the scores as one JSON object."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_val_fraction(self.val_fraction)
        if self.ckpt_path and self.predictions:
            raise UserError("give either --ckpt_path or --predictions")
        for name in ("boxes", "flip_test", "results", "image_size", "strided_conv"):
            if self.predictions and getattr(self, name) != getattr(EvalConfig, name):
                raise UserError(f"--{name} has no effect with --predictions")

    @staticmethod
    def scoring_of(run: Mapping[str, Any]) -> dict[str, Any]:
        return {"flip_test": run.get("flip_test")}

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        training = next(iter(run.get("train_annotations", ())), None)
        annotations = training if run.get("val_fraction") else run.get("val_annotations")
        return {"annotations": annotations, "boxes": run.get("boxes")}


@dataclass(frozen=True, kw_only=True)
class LoadOptions(NetworkOptions):
    """The options that `load` takes."""

    ckpt_path: Path | None = None
    """The weights to use, or an ONNX file of export.py. Default: those that come with the model."""
    flip_test: bool = True
    """Average each crop's heatmaps with its mirror image's."""


@dataclass(frozen=True, kw_only=True)
class PredictConfig(MediaOptions, LoadOptions):
    """Find the joints of people in pictures. Each gives a picture with the skeletons drawn, and COCO JSON."""

    boxes: Path | None = None
    """A JSON list of boxes, each with a bbox and a file_name or an image_id. Default: each picture is one person."""
    box: tuple[float, float, float, float] | None = None
    """Instead of --boxes, one box for every picture: x, y, width and height."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.box and self.boxes:
            raise UserError("give --box or --boxes, not both")
        if self.box and not all(0 < side < float("inf") for side in self.box[2:]):
            raise UserError(f"--box is {self.box}; its width and height must be over 0")


@dataclass(frozen=True, kw_only=True)
class ExportConfig(NetworkOptions, ExportOptions):
    """Export the network: float32 RGB crops in 0..255, (batch, 3, height, width), to their heatmaps."""

    ckpt_path: Path | None = None  # type: ignore[assignment]
    """The weights to export. Default: those that come with the model."""
    batch_size: int | None = None
    """Fix the crops in one call, and their size. Default: any for ONNX, and otherwise 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(1, "batch_size")
