"""Every option of the four scripts, and the presets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from mszoo.common.errors import UserError
from mszoo.toolkit.options.export import ExportOptions
from mszoo.toolkit.options.shared import DeviceOptions, JpegOptions, TuningOptions, WarmUpOptions, given_of, part_of
from mszoo.toolkit.text.detection import MAX_INPUT_SIDE
from mszoo.toolkit.text.options import TextEvalOptions, TextPredictOptions, TextTrainOptions
from mszoo.toolkit.text.scoring import Protocol

from .anchors import STRIDE
from .architecture import Architecture
from .decode import Decoding


@dataclass(frozen=True, kw_only=True)
class Config(WarmUpOptions, TuningOptions, JpegOptions, Decoding, Architecture, TextTrainOptions):
    """Train CTPN to find lines of text. The defaults are the MindSpore model zoo's pre-training."""

    FINE_TUNING_PRESET: ClassVar[str] = "finetune_short"  # the model zoo's own recipe has the plain name

    epochs: int | None = 100
    """The length of the run in epochs, instead of --num_steps."""
    batch_size: int | None = 1
    """Pictures per device in one forward pass."""
    lr: float = 9e-4
    """The peak learning rate. It is never scaled by the number of ranks."""
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop"] = "sgd"
    """Each computes what its namesake in torch.optim does."""
    weight_decay: float = 1e-4
    """On every parameter: decoupled in adamw, an L2 term in the others."""
    pre_trained: str | None = None
    """Weights of a whole CTPN, a VGG16 with batch norm or a ResNet: a file, or a Hugging Face name."""
    val_freq: int = 5000
    """Steps between validations."""
    protocol: Protocol = "deteval"
    """How to score: iou is ICDAR 2015's way; deteval is ICDAR 2013's, which accepts one line for several words."""

    task_type: Literal["Pretraining", "Finetune"] | None = None
    """Pretraining takes only the backbone of --pre_trained, and Finetune the whole network. Each has a preset."""
    freeze_bn: bool = False
    """Batch norm keeps the statistics of --pre_trained, which suits a batch of one."""
    freeze_convs: int = 0
    """So many of the first convolutions keep the weights of --pre_trained."""
    max_warmup_steps: int = 30_000
    """The longest default warm-up."""
    warmup_ratio: float = 1 / 3
    """The share of --lr that the warm-up starts from."""
    crop_size: tuple[int, int] | None = None
    """Train on crops of this height and width, most of them around a word. Default: whole images at --test_size with
    --fit stretch, and otherwise 576 960."""
    samples: int = 512
    """Anchors of a picture that the loss sees. Up to half are text."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(0, "warmup_steps", "max_warmup_steps", "warmup_ratio", "bn_epsilon", "freeze_convs")
        self.require_at_least(1, "width", "neck_width", "hidden_size")
        self.require_at_least(2, "samples")
        if self.warmup_ratio > 1:
            raise UserError(f"--warmup_ratio is {self.warmup_ratio}; it is a share of --lr, so 1 at most")
        _check_size("crop_size", self.crop_size)
        _check_decoding(self)
        if not self.pre_trained and self.task_type:
            raise UserError(f"--task_type {self.task_type} needs weights to start from; give --pre_trained")
        if not self.pre_trained and (self.freeze_bn or self.freeze_convs):
            raise UserError("--freeze_bn and --freeze_convs would freeze random weights; give --pre_trained")

    def unread(self) -> dict[str, str]:
        unread = super().unread() | self.unread_warmup()
        only_resnet = ("stem", "strided_conv", "pad_after") if self.backbone == "vgg16" else ()
        return unread | dict.fromkeys(only_resnet, "--backbone vgg16")

    def crop(self) -> tuple[int, int] | None:
        """Return the size of a training crop, or None for whole images. Only stretched images all have one shape."""
        return self.crop_size or (None if self.fit == "stretch" else Decoding.test_size)

    def architecture(self) -> Architecture:
        return part_of(self, Architecture)

    def decoding(self) -> Decoding:
        return part_of(self, Decoding)


def _check_size(name: str, size: tuple[int, int] | None) -> None:
    if size and any(side % STRIDE or not 0 < side <= MAX_INPUT_SIDE for side in size):
        raise UserError(f"--{name} is {size}; both must be multiples of {STRIDE}, up to {MAX_INPUT_SIDE}")


def _check_decoding(options: "Config | InferenceOptions") -> None:
    _check_size("test_size", options.test_size)
    options.require_at_least(STRIDE, "max_gap")
    options.require_at_least(1, "min_strips")
    for name, value in (("strip_score", options.strip_score), ("min_score", options.min_score)):
        if value is not None and not 0 <= value <= 1:
            raise UserError(f"--{name} is {value}; it must lie between 0 and 1")


# A small crop has few anchors. Drawing 512 would leave text too rare among them to reach the thresholds.
_SHORT: dict[str, object] = {"optimizer": "adamw", "fit": "keep", "global_batch_size": 8, "samples": 128}
_SHORT |= {"max_warmup_steps": 50, "warmup_ratio": 0.02, "print_freq": 50}
_RESNET = _SHORT | {
    "backbone": "resnet18",
    "pre_trained": "timm/resnet18.a1_in1k",
    "neck_width": 128,
    "hidden_size": 64,
}
_ZOO: dict[str, object] = {"freeze_bn": True, "freeze_convs": 4}
PRESETS: dict[str, dict[str, object]] = {
    "demo": {**_SHORT, "width": 8, "neck_width": 64, "hidden_size": 32, "test_size": (256, 416), "crop_size": (96, 128)}
    | {"lr": 4e-3, "num_steps": 1500, "val_freq": 500, "save_freq": 250, "strip_score": 0.6, "min_score": 0.8},
    "cpu": {**_RESNET, "test_size": (720, 1280), "crop_size": (160, 224)}
    | {"lr": 1e-3, "num_steps": 1200, "val_freq": 1200, "save_freq": 300},
    # The recipe of the shipped weights.
    "receipts": {**_RESNET, "fit": "long", "test_size": (1536, 1536), "crop_size": (160, 272), "samples": 256}
    | {"global_batch_size": 6, "lr": 1.5e-3, "num_steps": 2400, "val_freq": 800, "save_freq": 200}
    | {"max_gap": 32, "min_strips": 1},
    "finetune_short": {**_SHORT, "crop_size": (160, 272), "global_batch_size": 6, "lr": 3e-4, "num_steps": 400}
    | {"val_freq": 100, "save_freq": 100},
    # The MindSpore model zoo's two stages.
    "pretraining": {**_ZOO, "task_type": "Pretraining"},
    "finetune": {**_ZOO, "task_type": "Finetune", "lr": 5e-4, "max_warmup_steps": 300, "epochs": 50},
}


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(DeviceOptions):
    """The decoding options for inference. Each one that is given replaces the checkpoint's own value."""

    test_size: tuple[int, int] | None = None
    """The height and width that pictures are scaled to. Default: the checkpoint's."""
    fit: Literal["stretch", "keep", "long"] | None = None
    """keep scales a picture's short side to the lower number of --test_size; long, its long side to the higher."""
    strip_score: float | None = None
    """The lowest probability of a strip."""
    min_score: float | None = None
    """The lowest mean probability of a line."""
    max_gap: int | None = None
    """How far apart two strips of a line may begin, in pixels of the scaled picture. More also joins columns."""
    min_strips: int | None = None
    """The shortest line, in strips of 16 pixels. 1 keeps narrow single characters."""

    def __post_init__(self) -> None:
        _check_decoding(self)

    def changes(self) -> dict[str, Any]:
        return given_of(self, Decoding)


@dataclass(frozen=True, kw_only=True)
class EvalConfig(TextEvalOptions, InferenceOptions):
    """Score text detection: a checkpoint's, or results that exist already."""

    protocol: Protocol = "deteval"
    """How to score: iou is ICDAR 2015's way; deteval is ICDAR 2013's, which accepts one line for several words."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check(list(self.changes()))


@dataclass(frozen=True, kw_only=True)
class LoadOptions(InferenceOptions):
    """The options that `load` takes."""

    ckpt_path: Path | None = None
    """The weights to use, or an ONNX file of export.py. Default: those that come with the model."""


@dataclass(frozen=True, kw_only=True)
class PredictConfig(TextPredictOptions, LoadOptions):
    """Find the text in pictures. Each gives a picture with the outlines drawn, and a JSON file."""


@dataclass(frozen=True, kw_only=True)
class ExportConfig(ExportOptions):
    """Export the network: float32 RGB pictures in 0..255, (batch, 3, height, width), to six numbers for each anchor."""

    ckpt_path: Path | None = None  # type: ignore[assignment]
    """The weights to export. Default: those that come with the model."""
    image_size: tuple[int, int] | None = None
    """Fix the pictures' height and width, and their number. Default: any for ONNX, and otherwise 576 960."""
    batch_size: int | None = None
    """Fix the pictures in one call, and their size. Default: any for ONNX, and otherwise 1."""

    def __post_init__(self) -> None:
        self.require_at_least(1, "batch_size")
        if self.image_size:
            _check_size("image_size", self.image_size)
