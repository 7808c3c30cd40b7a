"""The options of the four scripts. Each field is a flag, and the docstring under it is its help."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from mszoo.toolkit.options import DeviceOptions, EvalOptions, ExportOptions, Rare, TrainOptions, part_of
from mszoo.toolkit.predict import MediaOptions

from .architecture import Architecture
from .degradation import Degradation

Scale = Literal[2, 3, 4, 8]
DEFAULT_TILE = 256


@dataclass(frozen=True, kw_only=True)
class DataOptions(Degradation):
    data_test: Rare[str | None] = None
    """Validation sets below the data folder, joined by +, such as Set5+Set14. Default: the folder itself."""
    data_range: Rare[str | None] = None
    """DIV2K's image numbers, as TRAIN/VALIDATION. Default: 1-800/801-900."""
    track: Rare[Literal["bicubic", "unknown", "mild", "difficult"]] = "bicubic"
    """The DIV2K track of the low-resolution (LR) images. If the data has no bicubic LR images, they are generated."""
    protocol: Rare[Literal["auto", "benchmark", "div2k"]] = "auto"
    """How PSNR and SSIM are computed. 'benchmark' uses the Y channel and crops a border of --scale pixels. 'div2k' uses
    RGB and crops --scale + 6 pixels. 'auto' chooses by the dataset."""
    save_dir: Rare[Path | None] = None
    """Also write each upscaled validation image into this folder."""


@dataclass(frozen=True, kw_only=True)
class Config(DataOptions, TrainOptions):
    """Train WDSR. The defaults follow the original MindSpore ModelZoo's script, and add weight normalisation."""

    ALIASES: ClassVar = {"gamma": "lr_factor"}

    epochs: int | None = 300
    """The length of the run in epochs, instead of --num_steps. For WDSR, an epoch is a fixed number of steps, which
    --test_every sets (see --help_all)."""
    batch_size: int | None = 16

    scale: Scale = 4
    """The upscaling factor for the height and the width."""
    block: Literal["a", "b"] = "b"
    """The type of residual block. 'a' (WDSR-A) has two 3x3 convolutions. 'b' (WDSR-B) has a wide 1x1, a narrow linear
    1x1, and a 3x3."""
    n_resblocks: int = 16
    """The number of residual blocks."""
    n_feats: int = 64
    """Channels between the blocks."""
    expansion: Rare[int | None] = None
    """The factor by which a block expands the channels before its ReLU. Default: 4 for block a, 6 for block b."""
    res_scale: Rare[float] = 1.0
    """Residual scaling: the factor for each block's residual branch."""
    weight_norm: Rare[bool] = True
    """Use weight normalisation in the convolutions. If you turn it off, also give a ten times lower --lr."""
    r_mean: Rare[float] = 0.4488
    """The mean of the red channel, in 0..1. It is subtracted from the input."""
    g_mean: Rare[float] = 0.4371
    """The mean of the green channel, in 0..1."""
    b_mean: Rare[float] = 0.4040
    """The mean of the blue channel, in 0..1."""
    rgb_std: Rare[float] = 0.5
    """The standard deviation, in 0..1. The input is divided by it after the mean is subtracted."""
    rgb_range: Rare[float] = 255.0
    """The pixel range in which the loss is computed. It scales only the loss, not the input."""

    data_train: Rare[str | None] = None
    """Training sets below --data_dir, joined by +, such as DIV2K+Flickr2K. Default: the folder itself."""
    patch_size: int = 48
    """The side of a training patch, in low-resolution pixels."""
    no_augment: Rare[bool] = False
    """Do not flip or rotate the patches."""
    ext: Rare[Literal["sep", "img", "reset"]] = "sep"
    """The cache of decoded images. 'sep' uses the cache, 'reset' rebuilds it, and 'img' decodes the image again for
    each patch."""

    lr_schedule: Literal["step", "milestones", "cosine"] = "step"
    """The learning-rate schedule. 'step' lowers the learning rate every --decay epochs, and 'milestones' lowers it
    after each of --milestones. 'cosine' decays to 0."""
    test_every: Rare[int] = 1000
    """The number of steps in one epoch. Despite its name, which is from the MindSpore ModelZoo, this option does not
    set how often to validate. --val_freq does that."""
    decay: Rare[int] = 200
    """With --lr_schedule step, the learning rate drops at regular intervals of this many epochs. For example, --decay
    200 lowers it at the start of epochs 200, 400 and so on, where the first epoch is epoch 1."""
    milestones: Rare[tuple[int, ...]] = (20, 25)
    """With --lr_schedule milestones, the learning rate drops after these epochs."""
    lr_factor: Rare[float] = 0.5
    """The factor by which the learning rate is multiplied at each drop."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(1, "n_resblocks", "expansion", "patch_size", "test_every", "decay")
        self.require_at_least(2, "n_feats")
        self.require_at_least(0, "lr_factor", "res_scale", "r_mean", "g_mean", "b_mean")
        self.require_at_least(1e-3, "rgb_std", "rgb_range")
        self.check_degradation()

    def unread(self) -> dict[str, str]:
        read = {
            "step": {"decay", "lr_factor"},
            "milestones": {"milestones", "lr_factor"},
        }.get(self.lr_schedule, set())
        unread = {"decay", "milestones", "lr_factor"} - read
        return super().unread() | dict.fromkeys(unread, f"--lr_schedule {self.lr_schedule}")

    def architecture(self) -> Architecture:
        return part_of(self, Architecture, expansion=self.expansion or {"a": 4, "b": 6}[self.block])


@dataclass(frozen=True, kw_only=True)
class WeightsOptions:
    res_scale: float | None = None
    """The residual scale that third-party weights were trained with, if their file does not record it. Default: 1."""
    scale: Scale | None = None
    """The upscaling factor. Without --ckpt_path, it selects the shipped weights: 2 (the default) or 4. With
    --ckpt_path, you can leave it out."""


@dataclass(frozen=True, kw_only=True)
class EvalConfig(DataOptions, WeightsOptions, EvalOptions):
    """Score a WDSR checkpoint, or bicubic interpolation, by PSNR and SSIM."""

    ckpt_path: Path | None = None
    """The weights to score, or an ONNX file. Default: the shipped weights that best match --jpeg_quality."""
    baseline: Literal["bicubic"] | None = None
    """Score bicubic interpolation by --scale, instead of a network."""
    data_dir: Path | None = None
    """DIV2K, a benchmark folder or any folder of images. Default: the run's data. Shipped weights default to the
    demo data."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_degradation()

    @staticmethod
    def scoring_of(run: Mapping[str, Any]) -> dict[str, Any]:
        return {name: run.get(name) for name in ("blur", "noise", "jpeg_quality", "protocol")}

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        sets, numbers = run.get("data_train" if run.get("val_fraction") else "data_test"), run.get("data_range")
        if numbers and "/" not in numbers and not run.get("val_fraction"):  # eval.py would score these, which trained
            numbers = f"{max(int(numbers.partition('-')[2]) + 1, 801)}-900"
        return {"data_test": sets, "data_range": numbers, "track": run.get("track")}


@dataclass(frozen=True, kw_only=True)
class LoadOptions(WeightsOptions, DeviceOptions):
    """The options that `load` takes."""

    ckpt_path: Path | None = None
    """The weights to use, or an ONNX file from export.py. Default: the shipped weights, for --scale 2 or 4."""
    tile: int = DEFAULT_TILE
    """The size of the tiles in which an image is upscaled, in input pixels. It limits memory use, and does not change
    the result."""

    def __post_init__(self) -> None:
        self.require_at_least(8, "tile")


@dataclass(frozen=True, kw_only=True)
class PredictConfig(MediaOptions, LoadOptions):
    """Upscale images to PNG, and videos to MP4."""

    output: Path = Path("upscaled")
    """The folder for the results."""


@dataclass(frozen=True, kw_only=True)
class ExportConfig(WeightsOptions, ExportOptions):
    """Export WDSR. It takes and gives float32 RGB in 0..255, as (batch, 3, height, width)."""
