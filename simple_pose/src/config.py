"""The options of the four scripts. Each field is a flag, and the docstring under it is its help."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from mszoo.common.errors import UserError
from mszoo.toolkit.labels import LabelledEvalOptions, LabelledTrainOptions
from mszoo.toolkit.options import DeviceOptions, ExportOptions, Rare, ResNetOptions, part_of
from mszoo.toolkit.predict import MediaOptions

from .architecture import Architecture

_COARSE_SIGMAS = (2.6 / 1.4, 2.0 / 1.4, 1.7 / 1.4)  # as multiples of the finest
MAX_SIDE = 2048


@dataclass(frozen=True, kw_only=True)
class Config(Architecture, LabelledTrainOptions):
    """Train SimpleBaseline or MSPN to find keypoints."""

    ALIASES: ClassVar = {"lr_steps": "milestones", "train_annotations": "labels", "val_annotations": "eval_labels"}
    SPELLINGS: ClassVar = {"lr_schedule": {"steps": "step"}}

    epochs: int | None = 140
    batch_size: int | None = 32
    val_freq: int = 5000

    lr_schedule: Literal["step", "linear", "cosine"] = "step"
    """The learning-rate schedule. 'step' multiplies the learning rate by --lr_factor at --milestones. 'linear' and
    'cosine' decay to 0."""
    milestones: Rare[tuple[int, ...]] = ()
    """The epochs at which the learning rate drops. Default: 90 and 120 of 140 epochs, scaled to the length of the
    run."""
    lr_factor: Rare[float] = 0.1
    """The factor by which the learning rate is multiplied at each milestone."""

    labels: tuple[Path, ...] = ()  # type: ignore[assignment]
    """The training labels: one or more files, by path or by name in the annotations folder. Default: found in
    --data_dir."""
    boxes: Rare[Path | None] = None
    """Validate on the boxes in this detector's file, and choose best.ckpt by ap.
    Default: validate on the ground-truth boxes, and choose by pck."""
    flip_test: bool = True
    """Flip test: in validation, average each crop's heatmaps with those of its mirror image."""

    sigma: float = 2.0
    """The standard deviation of a joint's Gaussian, in heatmap pixels."""
    multi_scale_supervision: Rare[bool] = False
    """Train MSPN's three coarser outputs on wider Gaussians."""
    flip: bool = True
    """Mirror half of the crops."""
    scale_factor: Rare[float] = 0.3
    """Randomly scale each box by up to this fraction."""
    rotation: Rare[float] = 40.0
    """The random rotation in degrees. It is the standard deviation with --convention microsoft, and otherwise the
    maximum."""
    half_body: Rare[float] = 0.0
    """The fraction of crops that show only the upper or the lower body."""
    extend_box: Rare[float] = 0.0
    """Before the random scaling, randomly enlarge each box by up to this fraction."""
    colour_jitter: Rare[float] = 0.0
    """Brightness, contrast and saturation change by up to this fraction."""
    reduced_decoding: Rare[bool] = True
    """Decode a JPEG at 1/2, 1/4 or 1/8 of its size if that is enough detail for the crop. This is faster."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.val_fraction and len(self.labels) > 1:
            raise UserError("--val_fraction works with only one training file; give one file in --labels")
        self.require_at_least(0, "lr_factor", "rotation", "extend_box", "bn_epsilon")
        self.require_at_least(1, "width", "head_width", "mspn_stages", "mspn_blocks")
        self.require_between(0, 1, "colour_jitter")
        self.require_at_least(0.5, "sigma")
        _check_image_size(self.image_size)
        if self.model_name == "mspn" and self.convention == "softmax":
            raise UserError("--convention softmax needs --model_name simple_baseline")
        if not (0 <= self.scale_factor < 1 and 0 <= self.half_body <= 1):
            raise UserError("--scale_factor and --half_body are fractions, between 0 and 1")

    def unread(self) -> dict[str, str]:
        if self.model_name == "mspn":
            names = {*ResNetOptions.__dataclass_fields__, "final_kernel", "laterals"} - {"width"}
        else:
            names = {"mspn_stages", "mspn_blocks", "multi_scale_supervision"}
        unread = super().unread() | dict.fromkeys(names, f"--model_name {self.model_name}")
        if self.lr_schedule != "step":
            unread |= dict.fromkeys(("milestones", "lr_factor"), f"--lr_schedule {self.lr_schedule}")
        return unread

    def as_dict(self) -> dict[str, Any]:
        is_bare_name = self.eval_labels and not self.eval_labels.exists()
        return super().as_dict() | ({"eval_labels": str(self.eval_labels)} if is_bare_name else {})

    def architecture(self) -> Architecture:
        return part_of(self, Architecture)

    def sigmas(self) -> list[float]:
        """Return the target heatmaps' sigma for each output of a stage, the finest last."""
        coarse = [self.sigma * (factor if self.multi_scale_supervision else 1) for factor in _COARSE_SIGMAS]
        return [*coarse, self.sigma] if self.model_name == "mspn" else [self.sigma]


def _check_image_size(size: tuple[int, int] | None) -> None:
    if size and any(side % 32 or not 0 < side <= MAX_SIDE for side in size):
        raise UserError(f"--image_size is {size}; height and width must be multiples of 32, up to {MAX_SIDE}")


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(DeviceOptions):
    image_size: tuple[int, int] | None = None
    """The height and width of a crop. Default: the checkpoint's, or 256 192 for third-party weights."""
    strided_conv: Literal[1, 2] | None = None
    """Whether the first (1) or the second (2) convolution of a block has stride 2. For Microsoft's Caffe-style weights,
    give --strided_conv 1, because the file does not show this."""

    def __post_init__(self) -> None:
        _check_image_size(self.image_size)


@dataclass(frozen=True, kw_only=True)
class EvalConfig(LabelledEvalOptions, NetworkOptions):
    """Score keypoints by COCO's average precision, and by PCK: the fraction of joints within 0.1 x the box size."""

    ALIASES: ClassVar = {"annotations": "labels"}

    boxes: Path | None = None
    """A person detector's results. Default: the ground-truth boxes, which score about 2 points of AP higher."""
    flip_test: bool = True
    """Flip test: average each crop's heatmaps with those of its mirror image."""
    results: Path | None = None
    """Also write the poses to this file, as COCO keypoint results."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_image_size(self.image_size)
        self.refuse_with_predictions("boxes", "flip_test", "results", "image_size", "strided_conv")

    @staticmethod
    def scoring_of(run: Mapping[str, Any]) -> dict[str, Any]:
        return {"flip_test": run.get("flip_test")}

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        return LabelledEvalOptions.data_of(run) | {"boxes": run.get("boxes")}


@dataclass(frozen=True, kw_only=True)
class LoadOptions(NetworkOptions):
    """The options that `load` takes."""

    ckpt_path: Path | None = None
    """The weights to use, or an ONNX file from export.py. Default: the model's shipped weights."""
    flip_test: bool = True
    """Flip test: average each crop's heatmaps with those of its mirror image."""


@dataclass(frozen=True, kw_only=True)
class PredictConfig(MediaOptions, LoadOptions):
    """Estimate poses in images or videos. For each input, write a copy with the skeletons drawn, and COCO JSON."""

    boxes: Path | None = None
    """A JSON list of boxes, each with a bbox and a file_name or an image_id. Default: each image is one person."""
    box: tuple[float, float, float, float] | None = None
    """Instead of --boxes, one box for every image: x, y, width and height."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.box and self.boxes:
            raise UserError("give --box or --boxes, not both")
        if self.box and not all(0 < side < float("inf") for side in self.box[2:]):
            raise UserError(f"--box is {self.box}; its width and height must be over 0")


@dataclass(frozen=True, kw_only=True)
class ExportConfig(NetworkOptions, ExportOptions):
    """Export the network. It takes float32 RGB crops in 0..255, and gives their heatmaps."""

    def __post_init__(self) -> None:
        NetworkOptions.__post_init__(self)
        ExportOptions.__post_init__(self)
