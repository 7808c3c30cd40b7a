"""Every option of the four scripts, and the presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import tyro

from mszoo.common.errors import UserError
from mszoo.toolkit.options.export import ExportOptions
from mszoo.toolkit.options.resnet import Name
from mszoo.toolkit.options.shared import DeviceOptions, HeldOutOptions, JpegOptions, TrainOptions, part_of
from mszoo.toolkit.predict.loading import is_exported

from .architecture import Architecture, Layer
from .augment import Recipe

BN_GROUPS = 8  # the authors trained on 8 cards, each with batch statistics of its own


@dataclass(frozen=True, kw_only=True)
class KnnOptions(DeviceOptions):
    features: Layer = "backbone"
    """Whose output the nearest neighbours are found in. AVA's and MoCo's published CIFAR figures use head."""
    knn_k: int = 200
    """The neighbours that vote."""
    knn_t: float = 0.1
    """A vote counts exp(cosine / this)."""
    bank_size: int = 50_000
    """The most training pictures to compare with. More are thinned out at random."""

    def check_knn(self) -> None:
        self.require_at_least(1, "knn_k", "bank_size")
        self.require_at_least(1e-3, "knn_t")


@dataclass(frozen=True, kw_only=True)
class Config(JpegOptions, KnnOptions, Architecture, TrainOptions):
    """Pre-train a ResNet without labels, by MoCo or AVA."""

    SPELLINGS: ClassVar[Mapping[str, str]] = {"cifar": "3x3", "imagenet": "7x7"}

    epochs: int | None = 200
    """The length of the run in epochs, instead of --num_steps."""
    batch_size: int | None = 128
    """Pictures per device in one forward pass."""
    lr: float = 0.03
    """The peak learning rate. It is never scaled by the batch or the number of ranks."""
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop"] = "sgd"
    """Each computes what its namesake in torch.optim does."""
    weight_decay: float = 5e-4
    """On every parameter of the trained encoder: decoupled in adamw, an L2 term in the others."""
    pre_trained: str | None = None
    """Weights of MoCo, AVA or a ResNet: a file, or a Hugging Face name such as timm/resnet50.a1_in1k."""
    val_freq: int = 5000
    """Steps between validations."""
    log_path: Path | None = None
    """A folder that gets a link to the run's train.log."""

    method: Literal["moco", "ava"] = "moco"
    """moco compares two views by a queue and a momentum encoder; ava compares three within the batch."""
    sigma: float = 0.1
    """The temperature of the loss."""
    queue_length: int | None = None
    """MoCo's negatives. Default: half as many as there are training images, up to --max_queue_length."""
    max_queue_length: int = 4096
    """The longest default queue. Presets set this, so that their queue also fits a smaller data set."""
    key_momentum: float = 0.99
    """The share of the key encoder's weights that each step keeps."""
    symmetric: bool = False
    """MoCo also swaps the two views, and adds the losses."""
    bn_splits: int | None = None
    """Groups that MoCo's batch norm splits a device's batch into. Default: enough for 8 on all devices together."""
    augment: Recipe | None = None
    """The colour changes: MoCo v1's, v2's, v2's without blur (cifar), or AVA's. Default: by method and stem."""
    min_area: float = 0.2
    """The smallest share of a picture that a view shows."""

    lr_schedule: Literal["cosine_lr", "step_cosine_lr", "step_lr"] = "cosine_lr"
    """step_cosine_lr starts a lower cosine in each stage; step_lr divides the rate by 10."""
    lr_mode: Literal["epoch", "step"] = "epoch"
    """How often the rate changes."""
    warmup_epoch: int | None = None
    """Epochs in which the learning rate rises, by one step each. Default: a third of the run, up to the next option."""
    max_warmup_epoch: int = 0
    """The longest default warm-up. Presets set this, so that their warm-up also fits a shorter run."""
    epoch_stage: tuple[int, ...] = ()
    """The stages' lengths, which add up to --epochs. Default: 60% and 40%, or for step_lr 60%, 20% and 20%."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_knn()
        self.require_at_least(0, "warmup_epoch", "max_warmup_epoch", "bn_epsilon")
        self.require_at_least(1, "width", "low_dims", "queue_length", "max_queue_length", "bn_splits")
        self.require_at_least(8, "image_size")
        self.require_at_least(1e-3, "sigma")
        if not (0 <= self.key_momentum <= 1 and 0 < self.min_area <= 1):
            raise UserError("--key_momentum and --min_area are shares, between 0 and 1")
        if self.warmup_epoch == 1:
            raise UserError("--warmup_epoch 1 has no effect, since the last epoch of a warm-up has the full rate")
        if self.epoch_stage and (min(self.epoch_stage) < 1 or self.epochs not in (None, sum(self.epoch_stage))):
            raise UserError(f"--epoch_stage is {self.epoch_stage}; give lengths over 0 that add up to --epochs")

    @staticmethod
    def choose_preset(given: Mapping[str, Any]) -> str | None:
        """Return the preset asked for. AVA's three views take longer than MoCo's two, so its `cpu` is `cpu_ava`."""
        return "cpu_ava" if (given.get("preset"), given.get("method")) == ("cpu", "ava") else given.get("preset")

    def unread(self) -> dict[str, str]:
        unread = super().unread()
        for name in ("queue_length", "warmup_epoch"):
            if getattr(self, name) is not None:
                unread[f"max_{name}"] = f"--{name}"
        if self.method == "ava":
            of_moco = "queue_length", "max_queue_length", "key_momentum", "symmetric", "bn_splits"
            unread |= dict.fromkeys(of_moco, "--method ava")
        if self.lr_schedule == "cosine_lr":
            unread["epoch_stage"] = "--lr_schedule cosine_lr"
        return unread

    def architecture(self) -> Architecture:
        return part_of(self, Architecture)

    def recipe(self) -> Recipe:
        return self.augment or ("ava" if self.method == "ava" else "cifar" if self.stem == "3x3" else "v2")


Preset = dict[str, object]
_SHORT: Preset = {"use_MLP": True, "sigma": 0.2, "lr": 0.06, "lr_mode": "step", "max_warmup_epoch": 2}
_SHORT |= {"global_batch_size": 64, "bn_splits": 4}
_IMAGENET: Preset = {"backbone": "resnet50", "stem": "7x7", "image_size": 224, "global_batch_size": 256}
_IMAGENET |= {"weight_decay": 1e-4, "max_queue_length": 65_536, "key_momentum": 0.999, "val_freq": 50_000}
PRESETS: dict[str, Preset] = {
    "demo": {**_SHORT, "width": 8, "bn_splits": None, "max_queue_length": 512}
    | {"use_MLP": False, "sigma": 0.1, "key_momentum": 0.95, "min_area": 0.6}
    | {"optimizer": "adam", "lr": 0.003, "num_steps": 300}
    | {"knn_k": 20, "print_freq": 50, "val_freq": 50, "save_freq": 100},
    "cpu": {**_SHORT, "width": 16, "max_queue_length": 1024, "global_batch_size": 128}
    | {"num_steps": 1860, "val_freq": 930, "save_freq": 465},
    "cpu_ava": {**_SHORT, "method": "ava", "width": 16, "sigma": 0.1, "lr": 0.03, "augment": "cifar"}
    | {"num_steps": 600, "val_freq": 300, "save_freq": 300},
    "finetune": {**_SHORT, "max_queue_length": 256, "max_warmup_epoch": 0, "lr": 0.01, "num_steps": 400}
    | {"print_freq": 50, "val_freq": 100, "save_freq": 100},
    # The published recipes.
    "ava": {"method": "ava", "epochs": 1000, "seed": 123},
    "cifar": {"global_batch_size": 512, "lr": 0.06, "min_area": 0.08},
    "v1": {**_IMAGENET, "sigma": 0.07, "augment": "v1", "lr_schedule": "step_lr"},
    "v2": {**_IMAGENET, "sigma": 0.2, "use_MLP": True},
}


@dataclass(frozen=True, kw_only=True)
class WeightsOptions(DeviceOptions):
    ckpt_path: Path
    """The weights to use."""
    backbone: Name | None = None
    """Refuse the weights unless they are this ResNet's."""
    use_MLP: bool = False
    """AVA's own files hold two heads. Take the one of two layers."""


@dataclass(frozen=True, kw_only=True)
class EvalConfig(HeldOutOptions, KnnOptions, WeightsOptions):
    """Score an encoder by a weighted vote of nearest neighbours, and by a linear classifier."""

    data_dir: Path | None = None
    """Labelled pictures to compare with, and perhaps a test split. Default: the run's data, or else the demo data."""
    eval_data_dir: Path | None = None
    """Labelled pictures to classify. Default: the test split of --data_dir."""
    linear_probe: bool = False
    """Also fit a linear classifier to the frozen backbone's features."""
    probe_epochs: int = 0
    """Train the probe by SGD on fresh crops, as MoCo's authors do for 100 epochs. 0 solves it on fixed features."""
    probe_lr: float = 30.0
    """The rate of that SGD, whose batch is always 256."""
    save_probe: Path | None = None
    """Write the encoder and its probe to this checkpoint, with which predict.py names classes."""
    log_path: Path | None = None
    """A folder that also gets the scores, as scores.json."""
    json: bool = False
    """Print the scores as one JSON object."""

    def __post_init__(self) -> None:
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
    """Turn pictures into embeddings.npz, and give their nearest neighbours in neighbours.json and neighbours.png."""

    inputs: tyro.conf.Positional[tuple[Path, ...]]
    """Pictures, and folders of them."""
    output: Path = Path("predictions")
    """The folder for the results."""
    data_dir: Path | None = None
    """Look for neighbours among this data set's training pictures. Default: among the inputs."""
    neighbours: int = 8
    """How many neighbours of each picture to list."""

    def __post_init__(self) -> None:
        self.require_at_least(1, "neighbours")


@dataclass(frozen=True, kw_only=True)
class ExportConfig(WeightsOptions, ExportOptions):
    """Export the backbone: float32 RGB pictures in 0..255, (batch, 3, side, side), to one vector each."""

    FORMATS = ("MINDIR", "ONNX", "SAFETENSORS")

    file_format: Literal["MINDIR", "ONNX", "SAFETENSORS"] | None = None  # type: ignore[assignment]
    """SAFETENSORS holds the weights alone, under torchvision's names. The others are run again before they are kept."""
    image_size: int | None = None
    """Fix the pictures' side, and their number. Default: any for ONNX, and otherwise as in training."""
    batch_size: int | None = None
    """Fix the pictures in one call, and their size. Default: any for ONNX, and otherwise 1."""

    def __post_init__(self) -> None:
        self.require_at_least(1, "batch_size")
        self.require_at_least(8, "image_size")
