"""The options of the four scripts. Each field is a flag, and the docstring under it is its help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from mszoo.common.errors import UserError
from mszoo.toolkit.options import DeviceOptions, ExportOptions, OptimizerName, Rare, TuningOptions, given_of, part_of
from mszoo.toolkit.text import MAX_INPUT_SIDE, TextEvalOptions, TextPredictOptions, TextTrainOptions

from .architecture import Architecture
from .decode import Decoding, Fit


@dataclass(frozen=True, kw_only=True)
class Config(TuningOptions, Decoding, Architecture, TextTrainOptions):
    """Train PSENet to find text in images."""

    SPELLINGS: ClassVar = {"lr_schedule": {"thirds": "step"}}

    epochs: int | None = 600
    batch_size: int | None = 4
    optimizer: OptimizerName = "sgd"
    momentum: float = 0.99
    weight_decay: float = 5e-4
    val_freq: int = 5000

    lr_schedule: Literal["step", "cosine"] = "step"
    """The learning-rate schedule. 'step' divides the learning rate by 10 after each third of the run."""
    warmup_ratio: Rare[float] = 1 / 3
    """The initial learning rate of the warm-up, as a fraction of --lr."""

    crop_size: int = 640
    """The height and width of a training crop."""
    scaling: Rare[Literal["paper", "test_size"]] = "paper"
    """The random scaling in training. 'paper' scales by 0.5, 1, 2 or 3. 'test_size' scales to between 0.7 and 1.3 times
    --test_size."""
    crop_around: Rare[Literal["text", "word"]] = "text"
    """Where training crops are placed. 'text': 5 of 8 crops are placed where the image has text. 'word': 3 of 4 crops
    are centred near a word, which is better for small crops."""
    rendered: float = 0.0
    """The fraction of crops that show rendered (synthetic) words, on paper or on a photograph, instead of real data."""
    min_scale: Rare[float] = 0.4
    """The size of the smallest text kernel, as a fraction of the size of the whole word."""
    kernel_mask: Rare[Literal["predicted", "true"]] = "predicted"
    """The region in which the kernel loss is computed: the predicted text ('predicted'), or the ground-truth text
    ('true')."""
    text_loss: Rare[Literal["crop", "both"]] = "crop"
    """The loss of the text mask. 'crop': the dice loss of each crop. 'both': the mean of that loss and the dice loss of
    the whole batch. Use 'both' with small crops, or the network does not learn the background."""
    reduced_decoding: Rare[bool] = True
    """Decode a JPEG at 1/2, 1/4 or 1/8 of its size if that is enough detail for the crop. This is faster."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(0, "bn_epsilon")
        self.require_at_least(1, "width", "neck_width")
        self.require_at_least(2, "kernel_num")
        self.require_at_least(32, "crop_size")
        self.require_between(0, 1, "warmup_ratio", "rendered")
        if not 0 < self.min_scale <= 1:
            raise UserError(f"--min_scale is {self.min_scale}; it must be over 0, and 1 at most")
        _check_decoding(self)

    def architecture(self) -> Architecture:
        return part_of(self, Architecture)

    def decoding(self) -> Decoding:
        return part_of(self, Decoding)


def _check_decoding(options: "Config | InferenceOptions") -> None:
    options.require_at_least(0, "min_seed_area", "min_area")
    options.require_at_least(-100, "threshold")
    options.require_between(32, MAX_INPUT_SIDE, "test_size")
    options.require_between(0, 1, "min_score")


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(DeviceOptions):
    """The decoding options for inference. Each one that is given replaces the checkpoint's own value."""

    test_size: int | None = None
    """The length of an image's side after scaling, in pixels. --fit chooses the side. Default: the checkpoint's."""
    fit: Fit | None = None
    """How images are scaled. 'short': scale the shorter side to --test_size, and round both sides up to a multiple of
    32. 'long': scale the longer side to --test_size. 'square': like 'long', and then pad the image to a square. 'text':
    like 'short', but detect again at another scale if the words are very small or very large."""
    threshold: float | None = None
    """The logit threshold: a pixel belongs to a mask if its logit is above this."""
    min_seed_area: float | None = None
    """The minimum area of a text kernel that is expanded into a word, in pixels of the scaled image."""
    min_area: float | None = None
    """The minimum area of a word, in pixels of the scaled image. Lower it to keep single characters."""
    min_score: float | None = None
    """The score threshold for a word. A word's score is the mean text probability of its pixels."""
    outline: Literal["quad", "polygon"] | None = None
    """The shape of a detection. 'quad' is the minimum-area rotated rectangle. 'polygon' follows curved text."""
    decode_stride: Literal[1, 4] | None = None
    """The stride at which the kernels are expanded. 4 is faster than 1, and a little less precise."""

    def __post_init__(self) -> None:
        _check_decoding(self)

    def changes(self) -> dict[str, Any]:
        return given_of(self, Decoding)


@dataclass(frozen=True, kw_only=True)
class EvalConfig(TextEvalOptions, InferenceOptions):
    """Score text detection, from a checkpoint or from saved predictions.

    The defaults of the image size and of the thresholds come from the checkpoint.
    """

    tune_on: int = 0
    """Before scoring, tune --threshold, --min_area and --min_score on this many images of the training split."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_decoding(self)
        self.require_at_least(0, "tune_on")
        self.refuse_with_predictions(*self.changes(), "tune_on")
        if self.tune_on and (fixed := sorted(self.changes().keys() & {"threshold", "min_area", "min_score"})):
            raise UserError(f"--tune_on chooses --{fixed[0]}; give only one of the two options")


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
    """Export the network. It takes float32 RGB images in 0..255, and gives logits as (batch, masks, height, width)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_between(32, MAX_INPUT_SIDE, "image_size")
