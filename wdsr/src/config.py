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
    """Which low-resolution images to read. Bicubic ones are made where the data has none."""
    protocol: Rare[Literal["auto", "benchmark", "div2k"]] = "auto"
    """benchmark: Y, without a border of `scale`. div2k: RGB, border `scale` + 6. auto goes by the data."""
    save_dir: Rare[Path | None] = None
    """Also write each upscaled validation image into this folder."""


@dataclass(frozen=True, kw_only=True)
class Config(DataOptions, TrainOptions):
    """Train WDSR. The defaults are those of the MindSpore model zoo's script, with weight normalisation."""

    ALIASES: ClassVar = {"gamma": "lr_factor"}

    epochs: int | None = 300
    """The length of the run in epochs of --test_every steps, instead of --num_steps."""
    batch_size: int | None = 16

    scale: Scale = 4
    """How many times larger the result is, on each side."""
    block: Literal["a", "b"] = "b"
    """a: two 3x3 convolutions. b: a wider 1x1, a narrow linear 1x1, then a 3x3."""
    n_resblocks: int = 16
    """Residual blocks."""
    n_feats: int = 64
    """Channels between the blocks."""
    expansion: Rare[int | None] = None
    """How many times wider a block is inside. Default: 4 for block a, 6 for block b."""
    res_scale: Rare[float] = 1.0
    """A factor on what each block adds."""
    weight_norm: Rare[bool] = True
    """Learn the length of each convolution weight apart from its direction. Without it, use a tenth of the --lr."""
    r_mean: Rare[float] = 0.4488
    """The mean of red that is taken from the input, in 0..1."""
    g_mean: Rare[float] = 0.4371
    """The same for green."""
    b_mean: Rare[float] = 0.4040
    """The same for blue."""
    rgb_std: Rare[float] = 0.5
    """What the input is then divided by, in 0..1."""
    rgb_range: Rare[float] = 255.0
    """The value of white in the loss. It scales only the loss, and not the input."""

    data_train: Rare[str | None] = None
    """Training sets below --data_dir, joined by +, such as DIV2K+Flickr2K. Default: the folder itself."""
    patch_size: int = 48
    """The side of a training patch, in low-resolution pixels."""
    no_augment: Rare[bool] = False
    """Do not flip or rotate the patches."""
    ext: Rare[Literal["sep", "img", "reset"]] = "sep"
    """sep keeps decoded images in the cache folder; reset decodes them anew; img decodes for each patch."""

    lr_schedule: Literal["step", "milestones", "cosine"] = "step"
    """step drops the learning rate every --decay epochs, milestones after each of --milestones; cosine falls to 0."""
    test_every: Rare[int] = 1000
    """Steps in an epoch, on any number of ranks. The name is the MindSpore model zoo's; --val_freq sets validation."""
    decay: Rare[int] = 200
    """The step schedule drops as epoch N, 2N and so on begins. The first epoch is 1."""
    milestones: Rare[tuple[int, ...]] = (20, 25)
    """The epochs after which the milestones schedule drops."""
    lr_factor: Rare[float] = 0.5
    """What a drop multiplies the learning rate by."""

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
    """The residual scale that imported weights were trained with: their files do not say. Default: 1."""
    scale: Scale | None = None
    """The scale to expect. A checkpoint knows its own."""


@dataclass(frozen=True, kw_only=True)
class EvalConfig(DataOptions, WeightsOptions, EvalOptions):
    """Score a WDSR checkpoint, or bicubic interpolation, by PSNR and SSIM."""

    ckpt_path: Path | None = None
    """The weights to score. Default: those that come with the zoo, and that suit --jpeg_quality."""
    baseline: Literal["bicubic"] | None = None
    """Score plain interpolation by --scale instead."""
    data_dir: Path | None = None
    """DIV2K, a benchmark folder or any folder of images. Default: the run's data, or else the demo data."""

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
    """The weights to use, or an ONNX file of export.py. Default: those that come with the zoo, for --scale 2 or 4."""
    tile: int = DEFAULT_TILE
    """Input pixels on a side that are upscaled at once. It bounds memory and does not change the result."""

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
