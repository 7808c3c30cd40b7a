"""Every option of the four scripts, and the presets."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mszoo.common.errors import UserError
from mszoo.toolkit.options.export import ExportOptions
from mszoo.toolkit.options.shared import DeviceOptions, HeldOutOptions, TrainOptions, WarmUpOptions
from mszoo.toolkit.predict.media import MediaOptions

from .architecture import Architecture
from .degradation import Degradation

Scale = Literal[2, 3, 4, 8]
DEFAULT_TILE = 256


@dataclass(frozen=True, kw_only=True)
class DataOptions(Degradation):
    data_test: str | None = None
    """Validation sets below the data folder, joined by +, such as Set5+Set14. Default: the folder itself."""
    data_range: str | None = None
    """DIV2K's picture numbers, as TRAIN/VALIDATION. Default: 1-800/801-900."""
    track: Literal["bicubic", "unknown", "mild", "difficult"] = "bicubic"
    """Which low-resolution pictures to read. Bicubic ones are made where the data has none."""
    protocol: Literal["auto", "benchmark", "div2k"] = "auto"
    """benchmark: Y, without a border of `scale`. div2k: RGB, border `scale` + 6. auto goes by the data."""
    save_dir: Path | None = None
    """Also write each upscaled validation picture into this folder."""


@dataclass(frozen=True, kw_only=True)
class Config(WarmUpOptions, DataOptions, TrainOptions):
    """Train WDSR. The defaults are those of the MindSpore model zoo's script, with weight normalisation."""

    epochs: int | None = 300
    """The length of the run in epochs of --test_every steps, instead of --num_steps."""
    batch_size: int | None = 16
    """Samples per device in one forward pass."""

    scale: Scale = 4
    """How many times larger the result is, on each side."""
    block: Literal["a", "b"] = "b"
    """a: two 3x3 convolutions. b: a wider 1x1, a narrow linear 1x1, then a 3x3."""
    n_resblocks: int = 16
    """Residual blocks."""
    n_feats: int = 64
    """Channels between the blocks."""
    expansion: int | None = None
    """How many times wider a block is inside. Default: 4 for block a, 6 for block b."""
    res_scale: float = 1.0
    """A factor on what each block adds."""
    weight_norm: bool = True
    """Learn each filter's length apart from its direction. Without it, use a tenth of the --lr."""
    r_mean: float = 0.4488
    """The mean of red that is taken from the input, in 0..1."""
    g_mean: float = 0.4371
    """The same for green."""
    b_mean: float = 0.4040
    """The same for blue."""
    rgb_std: float = 0.5
    """What the input is then divided by, in 0..1."""
    rgb_range: float = 255.0
    """The value of white in the loss."""

    data_train: str | None = None
    """Training sets below --data_dir, joined by +, such as DIV2K+Flickr2K. Default: the folder itself."""
    patch_size: int = 48
    """The side of a training patch, in low-resolution pixels."""
    no_augment: bool = False
    """Do not flip or turn the patches."""
    ext: Literal["sep", "img", "reset"] = "sep"
    """sep keeps decoded pictures in the cache folder; reset decodes them anew; img decodes for each patch."""

    lr_schedule: Literal["step", "milestones", "cosine"] = "step"
    """step drops the rate every --decay epochs, milestones after each of --milestones; cosine falls to 0."""
    test_every: int = 1000
    """Steps in an epoch, on any number of ranks."""
    decay: int = 200
    """Epochs between drops of the step schedule."""
    milestones: tuple[int, ...] = (20, 25)
    """The epochs after which the milestones schedule drops."""
    gamma: float = 0.5
    """What a drop multiplies the rate by."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(1, "n_resblocks", "expansion", "patch_size", "test_every", "decay")
        self.require_at_least(2, "n_feats")
        self.require_at_least(0, "warmup_steps", "max_warmup_steps", "gamma", "res_scale", "r_mean", "g_mean", "b_mean")
        self.require_at_least(1e-3, "rgb_std", "rgb_range")
        self.check_degradation()

    def unread(self) -> dict[str, str]:
        read = {
            "step": {"decay", "gamma"},
            "milestones": {"milestones", "gamma"},
        }.get(self.lr_schedule, set())
        unread = {"decay", "milestones", "gamma"} - read
        return super().unread() | self.unread_warmup() | dict.fromkeys(unread, f"--lr_schedule {self.lr_schedule}")

    def architecture(self) -> Architecture:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(Architecture)}
        values["expansion"] = self.expansion or {"a": 4, "b": 6}[self.block]
        return Architecture(**values)


_SHORT = {"block": "a", "scale": 2, "patch_size": 24, "lr_schedule": "cosine"}
_T91 = {**_SHORT, "n_resblocks": 6, "n_feats": 32, "global_batch_size": 16, "lr": 4e-3, "max_warmup_steps": 200}
_FAN = {  # ychfan/wdsr, whose weights gave the published scores
    **{"block": "a", "scale": 2, "r_mean": 0.5, "g_mean": 0.5, "b_mean": 0.5, "rgb_std": 1.0, "rgb_range": 1.0},
    **{"global_batch_size": 16, "lr": 1e-3, "epochs": 30, "test_every": 50_000},
    **{"lr_schedule": "milestones", "milestones": (20, 25), "gamma": 0.2, "val_freq": 50_000},
}
PRESETS: dict[str, dict[str, object]] = {
    "demo": {
        **_SHORT,
        **{"n_resblocks": 2, "n_feats": 24, "global_batch_size": 24, "lr": 6e-3, "max_warmup_steps": 30},
        **{"num_steps": 800, "print_freq": 50, "val_freq": 100, "save_freq": 100},
    },
    "cpu": {
        **_SHORT,
        **{"n_resblocks": 4, "n_feats": 32, "global_batch_size": 16, "lr": 2e-3, "max_warmup_steps": 100},
        **{"num_steps": 3600, "val_freq": 900, "save_freq": 300, "rgb_std": 1.0},
    },
    # The recipes of the shipped weights.
    "t91": {**_T91, "num_steps": 10_000},
    "photo": {**_T91, "scale": 4, "num_steps": 7000, "blur": 0.6, "noise": 5, "jpeg_quality": (60, 98)},
    "finetune": {**_SHORT, "global_batch_size": 16, "lr": 1e-4, "max_warmup_steps": 50, "num_steps": 1000}
    | {"val_freq": 200, "save_freq": 200},
    "baseline": {**_FAN, "n_resblocks": 16, "n_feats": 32},
    "large": {**_FAN, "n_resblocks": 32, "n_feats": 128},
    # JiahuiYu/wdsr_ntire2018: the 8-block rows of its table.
    "ntire_a": {"block": "a", "scale": 2, "n_resblocks": 8, "n_feats": 32, "global_batch_size": 16, "epochs": 250},
    "ntire_b": {"block": "b", "scale": 2, "n_resblocks": 8, "n_feats": 64, "global_batch_size": 16, "epochs": 250},
    # krasserm/super-resolution
    "keras": {
        **{"block": "b", "scale": 4, "n_resblocks": 32, "n_feats": 32, "patch_size": 24, "global_batch_size": 16},
        **{"num_steps": 300_000, "lr_schedule": "milestones", "milestones": (200,)},
    },
    # The MindSpore model zoo's one-card run.
    "zoo": {"scale": 2, "weight_norm": False, "lr": 1e-4, "epochs": 1000, "test_every": 100},
}


@dataclass(frozen=True, kw_only=True)
class WeightsOptions:
    res_scale: float | None = None
    """The residual scale that imported weights were trained with: their files do not say. Default: 1."""
    scale: Scale | None = None
    """The scale to expect. A checkpoint knows its own."""


@dataclass(frozen=True, kw_only=True)
class EvalConfig(HeldOutOptions, DataOptions, WeightsOptions, DeviceOptions):
    """Score a WDSR checkpoint, or bicubic interpolation, by PSNR and SSIM."""

    ckpt_path: Path | None = None
    """The weights to score. Default: those that come with the zoo; with --jpeg_quality, those for photographs."""
    baseline: Literal["bicubic"] | None = None
    """Score plain interpolation by --scale instead."""
    data_dir: Path | None = None
    """DIV2K, a benchmark folder or any folder of images. Default: the run's data, or else the demo data."""
    json: bool = False
    """Print the scores as one JSON object."""

    def __post_init__(self) -> None:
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
    """Upscale pictures, or folders of them, to PNG, and videos to MP4."""

    output: Path = Path("upscaled")
    """The folder for the results."""


@dataclass(frozen=True, kw_only=True)
class ExportConfig(WeightsOptions, ExportOptions):
    """Export WDSR. It takes and gives float32 RGB in 0..255, as (batch, 3, height, width)."""

    ckpt_path: Path | None = None  # type: ignore[assignment]
    """The weights to export. Default: those that come with the zoo for clean pictures, for --scale 2 or 4."""
    image_size: tuple[int, int] | None = None
    """Fix the input's height and width, and a batch of 1. Default: any for ONNX, and otherwise 128 128."""

    def __post_init__(self) -> None:
        if self.image_size and min(self.image_size) < 1:
            raise UserError(f"--image_size is {self.image_size}; both must be 1 or more")
