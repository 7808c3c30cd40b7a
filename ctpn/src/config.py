"""The options of the four scripts. Each field is a flag, and the docstring under it is its help."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from mszoo.common.errors import UserError
from mszoo.toolkit.options import DeviceOptions, ExportOptions, OptimizerName, Rare, TuningOptions, given_of, part_of
from mszoo.toolkit.text import MAX_INPUT_SIDE, Protocol, TextEvalOptions, TextPredictOptions, TextTrainOptions

from .anchors import STRIDE
from .architecture import Architecture
from .decode import Decoding


@dataclass(frozen=True, kw_only=True)
class Config(TuningOptions, Decoding, Architecture, TextTrainOptions):
    """Train CTPN to find lines of text. The defaults are the MindSpore ModelZoo's pre-training."""

    FINE_TUNING_PRESET: ClassVar[str] = "finetune_short"  # the model zoo's own recipe has the plain name

    epochs: int | None = 100
    batch_size: int | None = 1
    lr: float = 9e-4
    optimizer: OptimizerName = "sgd"
    weight_decay: float = 1e-4
    val_freq: int = 5000
    protocol: Protocol = "deteval"
    """The scoring protocol. 'iou' is the protocol of ICDAR 2015. 'deteval' is the protocol of ICDAR 2013, in which one
    detected line can match several words."""

    task_type: Literal["Pretraining", "Finetune"] | None = None
    """The training stage. 'Pretraining' loads only the backbone from --pre_trained, and 'Finetune' loads the whole
    network. Each stage has a preset."""
    freeze_bn: bool = False
    """Freeze the batch norm statistics of --pre_trained. This is better for a batch size of 1."""
    freeze_convs: Rare[int] = 0
    """Freeze this many of the first convolutions at the weights of --pre_trained."""
    max_warmup_steps: int = 30_000
    warmup_ratio: Rare[float] = 1 / 3
    """The initial learning rate of the warm-up, as a fraction of --lr."""
    crop_size: tuple[int, int] | None = None
    """Train on crops of this height and width, most of them around a word. Default: whole images at --test_size with
    --fit stretch, and otherwise 576 960."""
    samples: Rare[int] = 512
    """The number of anchors per image that are sampled for the loss. Up to half of them are text."""
    rendered: Rare[float] = 0.0
    """The fraction of crops that show rendered (synthetic) lines, on paper or on a photograph, instead of real data."""
    reduced_decoding: Rare[bool] = True
    """Decode a JPEG at 1/2, 1/4 or 1/8 of its size if that is enough detail for the crop. This is faster."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(0, "bn_epsilon", "freeze_convs")
        self.require_at_least(1, "width", "neck_width", "hidden_size")
        self.require_at_least(2, "samples")
        self.require_between(0, 1, "warmup_ratio", "rendered")
        _check_size("crop_size", self.crop_size)
        _check_decoding(self)
        if not self.pre_trained and self.task_type:
            raise UserError(f"--task_type {self.task_type} needs weights to start from; give --pre_trained")
        if not self.pre_trained and (self.freeze_bn or self.freeze_convs):
            raise UserError("--freeze_bn and --freeze_convs would freeze random weights; give --pre_trained")

    @staticmethod
    def implied_by(given: Mapping[str, Any]) -> dict[str, Any]:
        """With --data_dir, --task_type selects the preset of the same name."""
        has_stage = given.get("task_type") and given.get("data_dir")
        stage = {"preset": given["task_type"].lower()} if has_stage else {}
        return TuningOptions.implied_by(given) | stage

    def unread(self) -> dict[str, str]:
        only_resnet = ("stem", "strided_conv", "pad_after") if self.backbone == "vgg16" else ()
        return super().unread() | dict.fromkeys(only_resnet, "--backbone vgg16")

    def crop(self) -> tuple[int, int] | None:
        """Return the size of a training crop, or None for whole images. Those have one shape only if stretched."""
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
    options.require_between(0, 1, "strip_score", "min_score")


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(DeviceOptions):
    """The decoding options for inference. Each one that is given replaces the checkpoint's own value."""

    test_size: tuple[int, int] | None = None
    """The height and width that images are scaled to. Default: the checkpoint's."""
    fit: Literal["stretch", "keep", "long"] | None = None
    """How images are scaled. 'stretch': resize to exactly --test_size. 'keep': scale the short side to the smaller
    number of --test_size. 'long': scale the long side to the larger number. 'keep' and 'long' do not change the aspect
    ratio."""
    strip_score: float | None = None
    """The score threshold for a text proposal."""
    min_score: float | None = None
    """The score threshold for a line. A line's score is the mean score of its text proposals."""
    max_gap: int | None = None
    """The largest distance between neighbouring text proposals of a line, in pixels of the scaled image. A large value
    can join separate columns of text."""
    min_strips: int | None = None
    """The minimum number of text proposals (16 pixels each) in a line. 1 keeps narrow single characters."""

    def __post_init__(self) -> None:
        _check_decoding(self)

    def changes(self) -> dict[str, Any]:
        return given_of(self, Decoding)


@dataclass(frozen=True, kw_only=True)
class EvalConfig(TextEvalOptions, InferenceOptions):
    """Score text detection, from a checkpoint or from saved predictions.

    The defaults of the image size and of the thresholds come from the checkpoint.
    """

    protocol: Protocol = "deteval"
    """The scoring protocol. 'iou' is the protocol of ICDAR 2015. 'deteval' is the protocol of ICDAR 2013, in which one
    detected line can match several words."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_decoding(self)
        self.refuse_with_predictions(*self.changes())


@dataclass(frozen=True, kw_only=True)
class LoadOptions(InferenceOptions):
    """The options that `load` takes."""

    ckpt_path: Path | None = None
    """The weights to use, or an ONNX file from export.py. Default: the model's shipped weights."""


@dataclass(frozen=True, kw_only=True)
class PredictConfig(TextPredictOptions, LoadOptions):
    """Detect text in images or videos. For each input, write a copy with the polygons drawn, and a JSON file.

    The defaults of the image size and of the thresholds come from the checkpoint.
    """


@dataclass(frozen=True, kw_only=True)
class ExportConfig(ExportOptions):
    """Export the network. It takes float32 RGB images in 0..255, and gives six numbers for each anchor."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_size("image_size", self.image_size)
