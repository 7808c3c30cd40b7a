"""Every option of the four scripts, and the presets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mszoo.common.errors import UserError
from mszoo.toolkit.options.export import ExportOptions
from mszoo.toolkit.options.shared import DeviceOptions, JpegOptions, TuningOptions, WarmUpOptions, given_of, part_of
from mszoo.toolkit.text.detection import MAX_INPUT_SIDE
from mszoo.toolkit.text.options import TextEvalOptions, TextPredictOptions, TextTrainOptions

from .architecture import Architecture
from .decode import Decoding


@dataclass(frozen=True, kw_only=True)
class Config(WarmUpOptions, TuningOptions, JpegOptions, Decoding, Architecture, TextTrainOptions):
    """Train PSENet to find text in pictures."""

    epochs: int | None = 600
    """The length of the run in epochs, instead of --num_steps."""
    batch_size: int | None = 4
    """Crops per device in one forward pass."""
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop"] = "sgd"
    """Each computes what its namesake in torch.optim does."""
    momentum: float = 0.99
    """Momentum of sgd and rmsprop."""
    weight_decay: float = 5e-4
    """On every parameter: decoupled in adamw, an L2 term in the others."""
    pre_trained: str | None = None
    """Weights of a whole PSENet or of a ResNet: a file, or a Hugging Face name such as timm/resnet50.a1_in1k."""
    val_freq: int = 5000
    """Steps between validations."""

    lr_schedule: Literal["thirds", "cosine"] = "thirds"
    """thirds divides the rate by 10 after each third of the run."""
    warmup_ratio: float = 1 / 3
    """The share of --lr that the warm-up starts from."""

    crop_size: int = 640
    """The side of a training crop."""
    scaling: Literal["paper", "test_size"] = "paper"
    """paper scales by 0.5, 1, 2 or 3; test_size scales to between 0.7 and 1.3 of --test_size."""
    crop_around: Literal["text", "word"] = "text"
    """text steers 5 crops in 8 towards the text; word centres 3 in 4 near a scored word, which suits small crops."""
    rendered: float = 0.0
    """The share of crops that show rendered words, on paper or on a photograph, instead of the data."""
    min_scale: float = 0.4
    """The size of the smallest kernel, as a share of its word's."""
    kernel_mask: Literal["predicted", "true"] = "predicted"
    """Inside which text the kernels' loss counts."""
    text_loss: Literal["crop", "both"] = "crop"
    """both averages the dice loss of each crop with the whole batch's. Small crops need it to learn background."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(0, "warmup_steps", "max_warmup_steps", "warmup_ratio", "bn_epsilon")
        self.require_at_least(1, "width", "neck_width")
        self.require_at_least(2, "kernel_num")
        self.require_at_least(32, "crop_size")
        if self.warmup_ratio > 1:
            raise UserError(f"--warmup_ratio is {self.warmup_ratio}; it is a share of --lr, so 1 at most")
        if not 0 <= self.rendered <= 1:
            raise UserError(f"--rendered is {self.rendered}; it is a share, between 0 and 1")
        if not 0 < self.min_scale <= 1:
            raise UserError(f"--min_scale is {self.min_scale}; it must be over 0, and 1 at most")
        _check_decoding(self)

    def unread(self) -> dict[str, str]:
        return super().unread() | self.unread_warmup()

    def architecture(self) -> Architecture:
        return part_of(self, Architecture)

    def decoding(self) -> Decoding:
        return part_of(self, Decoding)


def _check_decoding(options: "Config | InferenceOptions") -> None:
    options.require_at_least(0, "min_seed_area", "min_area")
    options.require_at_least(-100, "threshold")
    if options.test_size is not None and not 32 <= options.test_size <= MAX_INPUT_SIDE:
        raise UserError(f"--test_size is {options.test_size}; it must lie between 32 and {MAX_INPUT_SIDE}")
    if options.min_score is not None and not 0 <= options.min_score <= 1:
        raise UserError(f"--min_score is {options.min_score}; it must lie between 0 and 1")


PAPER_DECODING = {
    "fit": "long",
    "test_size": 2240,
    "threshold": 1,
    "min_seed_area": 5,
    "min_area": 800,
    "min_score": 0.93,
}
ZOO_DECODING = PAPER_DECODING | {"fit": "square", "test_size": 1920, "min_area": 600}

_SHORT: dict[str, object] = {
    "backbone": "resnet18",
    "optimizer": "adamw",
    "weight_decay": 1e-4,
    "lr_schedule": "cosine",
}
_SHORT |= {
    "scaling": "test_size",
    "crop_around": "word",
    "kernel_mask": "true",
    "warmup_ratio": 0.02,
    "text_loss": "both",
}
_IMAGENET = {"pre_trained": "timm/resnet50.a1_in1k"}
_LATER = {**_IMAGENET, "global_batch_size": 16, "scaling": "test_size", "kernel_mask": "true", "neck_bias": False}
_CURVED = {**_LATER, "crop_size": 640, "min_scale": 0.7, "outline": "polygon"}
PRESETS: dict[str, dict[str, object]] = {
    "demo": {**_SHORT, "width": 16, "neck_width": 24, "kernel_num": 3, "crop_size": 96, "test_size": 192}
    | {"global_batch_size": 8, "lr": 4e-3, "max_warmup_steps": 20, "num_steps": 500, "min_area": 100}
    | {"print_freq": 50, "val_freq": 250, "save_freq": 100},
    "cpu": {**_SHORT, "pre_trained": "timm/resnet18.a1_in1k", "neck_width": 64, "crop_size": 192, "test_size": 720}
    | {"global_batch_size": 8, "lr": 1e-3, "max_warmup_steps": 50, "num_steps": 800}
    | {"threshold": 1, "min_area": 300, "min_score": 0.93, "print_freq": 50, "save_freq": 200},
    # The recipe of the shipped weights.
    "scenes": {**_SHORT, "pre_trained": "timm/resnet18.a1_in1k", "backbone": "resnet16", "neck_width": 64}
    | {"kernel_num": 3, "crop_size": 160, "test_size": 736, "rendered": 0.15, "global_batch_size": 8}
    | {"lr": 1e-3, "max_warmup_steps": 100, "num_steps": 5000, "val_freq": 1250, "save_freq": 250}
    | {"threshold": 1, "min_area": 100, "min_score": 0.93},
    "finetune": {
        **_SHORT,
        "crop_size": 160,
        "global_batch_size": 8,
        "lr": 3e-4,
        "max_warmup_steps": 20,
        "num_steps": 400,
    }
    | {"print_freq": 50, "val_freq": 100, "save_freq": 100},
    # The paper's recipe, and the MindSpore model zoo's.
    "ic15": {**_IMAGENET, "global_batch_size": 16, **PAPER_DECODING},
    "ic15_zoo": {
        **_IMAGENET,
        "lr": 2e-3,
        "lr_schedule": "cosine",
        "max_warmup_steps": 620,
        "epochs": 1800,
        **ZOO_DECODING,
    },
    # Those of the authors' later code.
    "ic15_736": {**_LATER, "crop_size": 736},
    "ctw1500": _CURVED,
    "total_text": {**_CURVED, "min_score": 0.87},
}


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(DeviceOptions):
    """The decoding options for inference. Each one that is given replaces the checkpoint's own value."""

    test_size: int | None = None
    """Pictures are scaled to this many pixels, on the side that --fit names. Default: the checkpoint's."""
    fit: Literal["short", "long", "square"] | None = None
    """short then rounds both sides up to a multiple of 32; square pads right and below."""
    threshold: float | None = None
    """A pixel is in a map if its logit is above this."""
    min_seed_area: float | None = None
    """The smallest kernel that is grown, in pixels of the scaled picture."""
    min_area: float | None = None
    """The smallest word, in pixels of the scaled picture. Lower it to keep single characters."""
    min_score: float | None = None
    """The lowest mean probability of a word."""
    outline: Literal["quad", "polygon"] | None = None
    """quad is the smallest rotated rectangle; polygon follows curved text."""
    decode_stride: Literal[1, 4] | None = None
    """4 grows the kernels at a quarter of the size, which is faster and a little coarser."""

    def __post_init__(self) -> None:
        _check_decoding(self)

    def changes(self) -> dict[str, Any]:
        return given_of(self, Decoding)


@dataclass(frozen=True, kw_only=True)
class EvalConfig(TextEvalOptions, InferenceOptions):
    """Score text detection: a checkpoint's, or results that exist already."""

    tune_on: int = 0
    """First choose --threshold, --min_area and --min_score on this many pictures of the training split."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(0, "tune_on")
        self.check([*self.changes(), *["tune_on"] * bool(self.tune_on)])
        if self.tune_on and (fixed := sorted(self.changes().keys() & {"threshold", "min_area", "min_score"})):
            raise UserError(f"--tune_on chooses --{fixed[0]}; give one of them")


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
    """Export the network: float32 RGB pictures in 0..255, (batch, 3, height, width), to logits of the same size."""

    ckpt_path: Path | None = None  # type: ignore[assignment]
    """The weights to export. Default: those that come with the model."""
    image_size: tuple[int, int] | None = None
    """Fix the pictures' height and width, and their number. Default: any for ONNX, and otherwise 736 1280."""
    batch_size: int | None = None
    """Fix the pictures in one call, and their size. Default: any for ONNX, and otherwise 1."""

    def __post_init__(self) -> None:
        self.require_at_least(1, "batch_size")
        if not all(32 <= side <= MAX_INPUT_SIDE for side in self.image_size or ()):
            raise UserError(f"--image_size is {self.image_size}; both must lie between 32 and {MAX_INPUT_SIDE}")
