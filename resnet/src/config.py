"""The options of the four scripts. Each field is a flag, and the docstring under it is its help."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from mszoo.common import UserError
from mszoo.toolkit.options import (
    DeviceOptions,
    EvalOptions,
    ExportOptions,
    Name,
    OptimizerName,
    Rare,
    ResNetOptions,
    TrainOptions,
    part_of,
)
from mszoo.toolkit.predict import MediaOptions


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(ResNetOptions):
    backbone: Name = "resnet18"
    image_size: int = 224
    """The height and width of the network's square input."""
    crop_fraction: Rare[float] = 0.875
    """The centre crop for evaluation and prediction, as a fraction of the image's shorter side."""
    interpolation: Rare[Literal["bilinear", "bicubic"]] = "bilinear"
    """The interpolation that resizes an image for the centre crop."""


@dataclass(frozen=True, kw_only=True)
class Architecture(NetworkOptions):
    """The settings that are needed to rebuild the network and use it. Checkpoints and ONNX files store them."""

    classes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Config(NetworkOptions, TrainOptions):
    """Train an image classifier on class folders or on CIFAR."""

    epochs: int | None = 90
    batch_size: int | None = 64
    optimizer: OptimizerName = "sgd"
    lr: float = 0.05
    weight_decay: float = 5e-4
    lr_schedule: Literal["cosine", "step"] = "cosine"
    """The learning-rate schedule. 'cosine' decays to 0. 'step' divides the learning rate by 10 after each third of the
    run."""
    freeze_bn: bool = False
    """Freeze the batch norms of --pre_trained. This allows very small batches."""
    label_smoothing: float = 0.0
    """Label smoothing: the fraction of each target that is spread evenly over all classes."""
    min_area: float | None = 0.35
    """The smallest fraction of the image's area that a random crop covers. With --min_area None, the image is
    shifted instead of cropped, as is usual for CIFAR."""
    flip: bool = True
    """Mirror half of the training images. Turn it off if left and right matter, as in digits or arrows."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(1, "width")
        self.require_between(8, 4096, "image_size")
        self.require_between(0, 1, "label_smoothing")
        self.require_between(0.01, 1, "min_area", "crop_fraction")
        if self.freeze_bn and not self.pre_trained:
            raise UserError("--freeze_bn would freeze untrained batch norms; give --pre_trained")

    def architecture(self, classes: tuple[str, ...]) -> Architecture:
        return Architecture(**asdict(part_of(self, NetworkOptions)), classes=classes)


@dataclass(frozen=True, kw_only=True)
class LoadOptions(DeviceOptions):
    ckpt_path: Path = field()
    """This model has no shipped weights. Give a checkpoint, an ONNX file, or a Hugging Face name such as
    timm/resnet50.a1_in1k."""


@dataclass(frozen=True, kw_only=True)
class EvalConfig(LoadOptions, EvalOptions):
    """Score a classifier by its top-1 and top-5 accuracy, and show its confusion matrix."""

    confusion: Path | None = None
    """Also write the whole confusion matrix to this CSV file."""


@dataclass(frozen=True, kw_only=True)
class PredictConfig(LoadOptions, MediaOptions):
    """Classify images or videos. For each, write a copy that shows its class, and the top 5 classes as JSON."""


@dataclass(frozen=True, kw_only=True)
class ExportConfig(LoadOptions, ExportOptions):
    """Export to MindIR or ONNX. The file takes float32 RGB in 0..255, and gives logits."""

    ckpt_path: Path = field()
    """The weights to export. This model has no shipped weights."""
    image_size: int | None = None  # type: ignore[assignment]
    """A fixed input height and width. Default: dynamic for ONNX, and as in training for MindIR."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(8, 4096, "image_size")
