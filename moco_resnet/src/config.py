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
    """The layer whose output the kNN classifier uses. The published CIFAR scores of AVA and MoCo use 'head'."""
    knn_k: int = 200
    """The number of nearest neighbours that vote."""
    knn_t: Rare[float] = 0.1
    """The temperature of the kNN vote: each neighbour has the weight exp(cosine similarity / temperature)."""
    bank_size: Rare[int] = 50_000
    """The maximum number of training images in the kNN feature bank. A larger dataset is randomly subsampled."""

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
    """Also put a link to the run's train.log in this folder."""

    method: Literal["moco", "ava"] = "moco"
    """The method. 'moco' contrasts two views, with a queue and a momentum encoder. 'ava' contrasts three views within
    the batch."""
    sigma: float = 0.1
    """The temperature of the loss."""
    queue_length: int | None = None
    """The number of negatives in MoCo's queue. Default: half the number of training images, up to the preset's
    limit."""
    max_queue_length: Internal[int] = 4096
    """The longest default queue. Presets set this, so that their queue also fits a smaller dataset."""
    key_momentum: Rare[float] = 0.99
    """The momentum of the key encoder: the fraction of its weights that each step keeps."""
    symmetric: Rare[bool] = False
    """Use MoCo's symmetric loss: also swap the two views, and add the two losses."""
    bn_splits: Rare[int | None] = None
    """The number of groups per device for MoCo's shuffled batch norm. Default: enough for 8 groups on all devices
    together."""
    augment: Rare[Recipe | None] = None
    """The colour augmentation of MoCo v1, MoCo v2 or AVA. 'cifar' is MoCo v2's without blur. Default: depends on
    --method and --stem."""
    min_area: Rare[float] = 0.2
    """The smallest fraction of the image's area that a random crop covers."""

    lr_schedule: Literal["cosine", "step_cosine", "step"] = "cosine"
    """The learning-rate schedule. In each stage of --epoch_stage, 'step_cosine' restarts the cosine from a lower peak,
    and 'step' divides the learning rate by 10."""
    lr_mode: Rare[Literal["epoch", "step"]] = "epoch"
    """Whether the learning rate is updated after each epoch or after each step."""
    warmup_epoch: Rare[int | None] = None
    """Warm-up epochs. The learning rate rises once per epoch. Default: the preset's, but at most a third of the run."""
    max_warmup_epoch: Internal[int] = 0
    """The longest default warm-up. Presets set this, so that their warm-up also fits a shorter run."""
    epoch_stage: Rare[tuple[int, ...]] = ()
    """The length of each stage in epochs. They must add up to --epochs. Default: 60% and 40% for step_cosine, and 60%,
    20% and 20% for step."""
    reduced_decoding: Rare[bool] = True
    """Decode a JPEG at 1/2, 1/4 or 1/8 of its size if that is enough detail for the crop. This is faster."""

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
            raise UserError(
                "--warmup_epoch 1 has no effect, because the last warm-up epoch already uses the full --lr; give 0, "
                "or 2 or more"
            )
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
    """The weights to use. This model has no shipped weights."""
    backbone: Name | None = None
    """The ResNet variant to expect. Other weights are an error."""
    use_MLP: bool = False
    """Only for AVA's original files, which hold two heads: use the two-layer head."""


@dataclass(frozen=True, kw_only=True)
class EvalConfig(KnnOptions, WeightsOptions, EvalOptions):
    """Score an encoder with a weighted k-nearest-neighbour (kNN) classifier, and optionally with a linear probe."""

    data_dir: Path | None = None
    """The labelled images for the kNN feature bank, with an optional test split. Default: the run's data, or else the
    demo data."""
    eval_data_dir: Path | None = None
    """Labelled images to classify. Default: the test split of --data_dir."""
    linear_probe: bool = False
    """Also fit a linear classifier to the frozen backbone's features."""
    probe_epochs: int = 0
    """Train the probe with SGD on random crops for this many epochs; MoCo's authors use 100. With 0, fit it to fixed
    features with L-BFGS."""
    probe_lr: float = 30.0
    """The learning rate for --probe_epochs. The batch size is always 256."""
    save_probe: Path | None = None
    """Save the encoder and its probe to this checkpoint. With that checkpoint, predict.py also predicts classes."""
    log_path: Path | None = None
    """Also write the scores to scores.json in this folder."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_knn()
        self.require_at_least(0, "probe_epochs", "probe_lr")
        if self.val_fraction and self.eval_data_dir:
            raise UserError("give --val_fraction or --eval_data_dir, not both")
        if self.save_probe and self.save_probe.resolve() == self.ckpt_path.resolve():
            raise UserError("--save_probe would replace --ckpt_path; give it another name")
        if (self.save_probe or self.probe_epochs) and is_exported(self.ckpt_path):
            raise UserError(
                "--save_probe and --probe_epochs need the checkpoint, not an exported model; give it in --ckpt_path"
            )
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
    """The weights to use, or an ONNX file from export.py. This model has no shipped weights."""
    features: Layer = "backbone"
    """The layer whose output is the embedding."""


@dataclass(frozen=True, kw_only=True)
class PredictConfig(LoadOptions):
    """Embed images into embeddings.npz, and show their nearest neighbours in neighbours.json and neighbours.png."""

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
    """Export the backbone. It takes square float32 RGB images in 0..255, and gives one vector for each image."""

    FORMATS = ("MINDIR", "ONNX", "SAFETENSORS")

    file_format: Literal["MINDIR", "ONNX", "SAFETENSORS"] | None = None  # type: ignore[assignment]
    """The format. SAFETENSORS holds only the weights, under torchvision's names. MINDIR and ONNX files are checked by
    running them."""
    image_size: int | None = None  # type: ignore[assignment]
    """A fixed input height and width. This also makes the batch size fixed. Default: dynamic for ONNX, and otherwise as
    in training."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(8, "image_size")
