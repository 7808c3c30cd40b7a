"""The options of the four scripts. Each field is a flag, and the docstring under it is its help."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import tyro

from mszoo.common.errors import UserError
from mszoo.toolkit.options import (
    DeviceOptions,
    EvalOptions,
    ExportOptions,
    Internal,
    Name,
    OptimizerName,
    Rare,
    TrainOptions,
    part_of,
)
from mszoo.toolkit.predict import is_exported

from .architecture import Architecture, Layer
from .augment import Recipe

BN_GROUPS = 8  # the authors trained on 8 GPUs, each with batch statistics of its own


@dataclass(frozen=True, kw_only=True)
class KnnOptions(DeviceOptions):
    features: Layer = "backbone"
    """Whose output the nearest neighbours are found in. AVA's and MoCo's published CIFAR figures use head."""
    knn_k: int = 200
    """The neighbours that vote."""
    knn_t: Rare[float] = 0.1
    """A vote counts exp(cosine / this)."""
    bank_size: Rare[int] = 50_000
    """The most training images to compare with. More are thinned out at random."""

    def check_knn(self) -> None:
        self.require_at_least(1, "knn_k", "bank_size")
        self.require_at_least(1e-3, "knn_t")


@dataclass(frozen=True, kw_only=True)
class Config(KnnOptions, Architecture, TrainOptions):
    """Pre-train a ResNet without labels, by MoCo or AVA."""

    SPELLINGS: ClassVar = {
        "stem": {"cifar": "3x3", "imagenet": "7x7"},
        "lr_schedule": {"cosine_lr": "cosine", "step_cosine_lr": "step_cosine", "step_lr": "step"},
    }

    epochs: int | None = 200
    batch_size: int | None = 128
    lr: float = 0.03
    optimizer: OptimizerName = "sgd"
    weight_decay: float = 5e-4
    val_freq: int = 5000
    log_path: Rare[Path | None] = None
    """A folder that gets a link to the run's train.log."""

    method: Literal["moco", "ava"] = "moco"
    """moco compares two views by a queue and a momentum encoder; ava compares three within the batch."""
    sigma: float = 0.1
    """The temperature of the loss."""
    queue_length: int | None = None
    """MoCo's negatives. Default: half as many as there are training images, up to the preset's number."""
    max_queue_length: Internal[int] = 4096
    """The longest default queue. Presets set this, so that their queue also fits a smaller dataset."""
    key_momentum: Rare[float] = 0.99
    """The fraction of the key encoder's weights that each step keeps."""
    symmetric: Rare[bool] = False
    """MoCo also swaps the two views, and adds the losses."""
    bn_splits: Rare[int | None] = None
    """Groups that MoCo's batch norm splits a device's batch into. Default: enough for 8 on all devices together."""
    augment: Rare[Recipe | None] = None
    """The colour changes: MoCo v1's, v2's, v2's without blur (cifar), or AVA's. Default: by method and stem."""
    min_area: Rare[float] = 0.2
    """The smallest fraction of an image that a view shows."""

    lr_schedule: Literal["cosine", "step_cosine", "step"] = "cosine"
    """step_cosine starts a lower cosine in each stage; step divides the learning rate by 10."""
    lr_mode: Rare[Literal["epoch", "step"]] = "epoch"
    """How often the learning rate changes."""
    warmup_epoch: Rare[int | None] = None
    """Epochs in which the learning rate rises, by one step each. Default: the preset's, up to a third of the run."""
    max_warmup_epoch: Internal[int] = 0
    """The longest default warm-up. Presets set this, so that their warm-up also fits a shorter run."""
    epoch_stage: Rare[tuple[int, ...]] = ()
    """The stages' lengths, which add up to --epochs. Default: 60% and 40%, or for step 60%, 20% and 20%."""
    reduced_decoding: Rare[bool] = True
    """Decode a JPEG at 1/2, 1/4 or 1/8 of its size if the crop needs no more, which is faster."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_knn()
        self.require_at_least(0, "warmup_epoch", "max_warmup_epoch", "bn_epsilon")
        self.require_at_least(1, "width", "queue_length", "max_queue_length", "bn_splits")
        self.require_between(1, 65_536, "low_dims")
        self.require_at_least(8, "image_size")
        self.require_at_least(1e-3, "sigma")
        if not (0 <= self.key_momentum <= 1 and 0 < self.min_area <= 1):
            raise UserError("--key_momentum and --min_area are fractions, between 0 and 1")
        if self.warmup_epoch == 1:
            raise UserError("--warmup_epoch 1 has no effect, since the last epoch of a warm-up has the full rate")
        if self.epoch_stage and (min(self.epoch_stage) < 1 or self.epochs not in (None, sum(self.epoch_stage))):
            raise UserError(f"--epoch_stage is {self.epoch_stage}; give lengths over 0 that add up to --epochs")

    def unread(self) -> dict[str, str]:
        unread = super().unread()
        if self.method == "ava":
            of_moco = "queue_length", "key_momentum", "symmetric", "bn_splits"
            unread |= dict.fromkeys(of_moco, "--method ava")
        if self.lr_schedule == "cosine":
            unread["epoch_stage"] = "--lr_schedule cosine"
        return unread

    def architecture(self) -> Architecture:
        return part_of(self, Architecture)

    def recipe(self) -> Recipe:
        return self.augment or ("ava" if self.method == "ava" else "cifar" if self.stem == "3x3" else "v2")


@dataclass(frozen=True, kw_only=True)
class WeightsOptions(DeviceOptions):
    ckpt_path: Path = field()
    """The weights to use."""
    backbone: Name | None = None
    """Refuse the weights unless they are this ResNet's."""
    use_MLP: bool = False
    """AVA's own files hold two heads. Take the one of two layers."""


@dataclass(frozen=True, kw_only=True)
class EvalConfig(KnnOptions, WeightsOptions, EvalOptions):
    """Score an encoder by a weighted vote of nearest neighbours, and by a linear classifier."""

    data_dir: Path | None = None
    """Labelled images to compare with, and perhaps a test split. Default: the run's data, or else the demo data."""
    eval_data_dir: Path | None = None
    """Labelled images to classify. Default: the test split of --data_dir."""
    linear_probe: bool = False
    """Also fit a linear classifier to the frozen backbone's features."""
    probe_epochs: int = 0
    """Train the probe by SGD on fresh crops, as MoCo's authors do for 100 epochs. 0 solves it on fixed features."""
    probe_lr: float = 30.0
    """The learning rate of that SGD, whose batch is always 256."""
    save_probe: Path | None = None
    """Write the encoder and its probe to this checkpoint, with which predict.py names classes."""
    log_path: Path | None = None
    """A folder that also gets the scores, as scores.json."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_knn()
        self.require_at_least(0, "probe_epochs", "probe_lr")
        if self.val_fraction and self.eval_data_dir:
            raise UserError("give --val_fraction or --eval_data_dir, not both")
        if self.save_probe and self.save_probe.resolve() == self.ckpt_path.resolve():
            raise UserError("--save_probe would replace --ckpt_path; give it another name")
        if (self.save_probe or self.probe_epochs) and is_exported(self.ckpt_path):
            raise UserError("--save_probe and --probe_epochs need the checkpoint, and not its export")
        if self.probe_lr != EvalConfig.probe_lr and not self.probe_epochs:
            raise UserError("--probe_lr has no effect without --probe_epochs")

    @staticmethod
    def scoring_of(run: Mapping[str, Any]) -> dict[str, Any]:
        return {name: run.get(name) for name in ("features", "knn_k", "knn_t", "bank_size")}

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        return {name: run.get(name) for name in ("data_dir", "eval_data_dir")}


@dataclass(frozen=True, kw_only=True)
class LoadOptions(WeightsOptions):
    """The options that `load` takes."""

    ckpt_path: Path
    """The weights to use, or an ONNX file of export.py."""
    features: Layer = "backbone"
    """Whose output to take."""


@dataclass(frozen=True, kw_only=True)
class PredictConfig(LoadOptions):
    """Turn images into embeddings.npz, and give their nearest neighbours in neighbours.json and neighbours.png."""

    inputs: tyro.conf.Positional[tuple[Path, ...]]
    """Images, and folders of them."""
    output: Path = Path("predictions")
    """The folder for the results."""
    data_dir: Path | None = None
    """Look for neighbours among this dataset's training images. Default: among the inputs."""
    neighbours: int = 8
    """How many neighbours of each image to list."""

    def __post_init__(self) -> None:
        self.require_at_least(1, "neighbours")


@dataclass(frozen=True, kw_only=True)
class ExportConfig(WeightsOptions, ExportOptions):
    """Export the backbone: float32 RGB images in 0..255, (batch, 3, side, side), to one vector each."""

    FORMATS = ("MINDIR", "ONNX", "SAFETENSORS")

    file_format: Literal["MINDIR", "ONNX", "SAFETENSORS"] | None = None  # type: ignore[assignment]
    """SAFETENSORS holds the weights alone, under torchvision's names. The others are run again before they are kept."""
    image_size: int | None = None  # type: ignore[assignment]
    """Fix the images' side, and their number. Default: any for ONNX, and otherwise as in training."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(8, "image_size")
