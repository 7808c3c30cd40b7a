"""The options of every train.py."""

import dataclasses
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from mszoo.common.errors import UserError
from mszoo.common.log import log

from .device import DeviceOptions
from .fields import Internal, Rare

OptimizerName = Literal["adam", "adamw", "sgd", "rmsprop"]
"""The choices of --optimizer."""

_DISTRIBUTED = "run_distribute device_num rank_table num_nodes node_rank master_addr master_port max_restarts"
_REPORTS = "print_freq val_freq save_freq keep_checkpoint_max histograms"
# Neither of these two sets changes what a run computes, so a resumed run may change them.
# Where a run is placed is not remembered at all: --resume takes those options from the command line alone.
REPORTING = frozenset(_REPORTS.split())
PLACEMENT = frozenset(
    [
        *_DISTRIBUTED.split(),
        *("device_target", "device_id", "kernels", "mode", "num_workers", "sync_freq"),
        *("output", "resume", "config", "profile", "check_data", "time_data", "max_time"),
    ]
)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(DeviceOptions):
    """The options that the shared training loop reads. A model's Config adds its own fields and defaults."""

    FINE_TUNING_PRESET: ClassVar[str] = "finetune"
    """The default preset when --pre_trained is a full checkpoint, and not only a backbone."""
    HELP_GROUPS: ClassVar[Mapping[str, str]] = {
        "data": "data_dir eval_data_dir val_fraction labels eval_labels check_data skip_bad time_data num_workers",
        "run": "output preset config resume pre_trained continue_from seed num_steps epochs patience max_time",
        "batch": "batch_size global_batch_size accumulate amp_level init_loss_scale",
        "optimizer": "optimizer lr lr_schedule warmup_steps warmup_ratio weight_decay momentum betas alpha epsilon "
        "clip ema freeze backbone_lr",
        "report": f"{_REPORTS} profile",
        "device": f"device_target device_id kernels mode sync_freq {_DISTRIBUTED}",
    }

    # Data
    data_dir: Path | None = None
    """The folder of the training data. Default: demo data that the model generates."""
    eval_data_dir: Path | None = None
    """The folder of the validation data. Default: the validation split of --data_dir, if it has one."""
    val_fraction: float | None = None
    """Hold out this fraction of the training images for validation. Default: 0.1 if you fine-tune or give --patience,
    provided that there is no other validation data. Otherwise 0."""
    val_fraction_is_automatic: Internal[bool] = False
    """The run chose val_fraction itself, so a new run does not inherit it."""
    split_version: Internal[Literal[1, 2, 3]] = 3
    """The version of the rule that chooses the validation data. A stored run keeps the version that it started with."""
    check_data: bool = False
    """Do not train. Read the whole dataset, list its problems, and draw samples into check_data.png."""
    skip_bad: Rare[bool] = False
    """Log each bad file or label, and train without it. By default, the first one stops the run."""
    time_data: Rare[bool] = False
    """Do not train. Measure the data loader's speed in samples per second."""
    num_workers: int | None = None
    """Data loader processes per rank; 0 loads in the main process. Default: 1 on a CPU. On an NPU or GPU, it is
    the number of CPU cores per rank minus 2, but at least 1 and at most 16."""

    # The run
    output: Path | None = None
    """The run folder. Default: a new one under runs/."""
    preset: str | None = None
    """A named set of options. Flags and --config override the preset's values."""
    config: Path | None = None
    """A YAML file of options, such as an earlier run's config.yaml."""
    resume: bool = False
    """Resume the run in --output, or start it if there is none."""
    pre_trained: str | None = None
    """Initial weights of the network or its backbone: a file, a URL, or a name from `mszoo weights` or Hugging Face."""
    val_at_start: Internal[bool] = False
    """Validate before the first step, so that best.ckpt is never worse than a full checkpoint in --pre_trained."""
    continue_from: Rare[Path | None] = None
    """Continue training from this checkpoint in a new run folder, with its optimizer state. Give the new total length
    in --num_steps."""
    seed: int = 1
    """The random seed for the initial weights, the order of the data and its augmentation."""
    num_steps: int | None = None
    """The length of the run in optimizer steps. With 0, the run only validates."""
    epochs: int | None = None
    """The length of the run in epochs, instead of --num_steps."""
    patience: int | None = None
    """Early stopping: end the run after this many validations in a row that do not improve the score."""
    max_time: Rare[str | None] = None
    """A time limit, such as 3:50:00 or 90m. Shortly before the limit, the run saves a checkpoint and stops. --resume
    continues it."""

    # The batch
    batch_size: int | None = None
    """Samples per device in one forward pass."""
    global_batch_size: int | None = None
    """Samples per optimizer step, summed over all ranks and micro-batches. Give this or --batch_size."""
    accumulate: int = 1
    """Gradient accumulation: the number of micro-batches whose gradients are averaged in one optimizer step."""
    amp_level: Literal["O0", "O1", "O2", "auto"] = "O0"
    """O0 is float32. The others all mean mixed precision."""
    init_loss_scale: Rare[float | None] = None
    """The first value of the dynamic loss scale. Default: 65536 with float16, and otherwise no scaling."""

    # The optimizer
    optimizer: OptimizerName = "adam"
    """The optimizer. Each computes the same update as the optimizer of that name in torch.optim."""
    lr: float = 1e-3
    """The peak learning rate. It is never scaled by the batch size or the number of ranks."""
    warmup_steps: Rare[int | None] = None
    """Warm-up steps, in which the learning rate rises to --lr. Default: the preset's, but at most a third of the
    run."""
    max_warmup_steps: Internal[int] = 0
    """The number of warm-up steps in a preset. It is limited to a third of the run, and --warmup_steps overrides it."""
    weight_decay: float = 0.0
    """The weight decay of all parameters. With adamw, it is decoupled from the gradient. With the other optimizers, it
    is an L2 penalty."""
    momentum: Rare[float] = 0.9
    """The momentum of sgd and rmsprop."""
    betas: Rare[tuple[float, float]] = (0.9, 0.999)
    """beta1 and beta2 of adam and adamw: the decay rates of the first and second moments."""
    alpha: Rare[float] = 0.99
    """The smoothing constant of rmsprop: the decay rate of the mean squared gradient."""
    epsilon: Rare[float] = 1e-8
    """The term that adam, adamw and rmsprop add to the denominator, for numerical stability."""
    clip: Rare[float] = 0.0
    """Clip the gradients to this global norm. 0 turns clipping off."""
    ema: Rare[float] = 0.0
    """Keep an exponential moving average of the weights, with this decay. Validation and eval.py then use the averaged
    weights. 0 turns it off."""
    freeze: bool = False
    """Freeze the backbone: it keeps the weights and the batch norm statistics of --pre_trained."""
    backbone_lr: Rare[float | None] = None
    """A separate peak learning rate for the backbone, on the same schedule. Default: --lr."""

    # Reports
    print_freq: int = 100
    """Steps between lines of the log."""
    val_freq: int = 1000
    """Steps between validations."""
    save_freq: int = 1000
    """Steps between checkpoints."""
    keep_checkpoint_max: Rare[int] = 5
    """How many periodic checkpoints to keep, besides last.ckpt and best.ckpt."""
    histograms: Rare[bool] = False
    """Write histograms of the weights to TensorBoard, every --val_freq steps."""
    profile: Rare[str | None] = None
    """Profile some steps, and write the trace into the run folder. For example, 10:15 profiles the steps 11 to 15."""

    # Devices and ranks
    mode: Rare[Literal["graph", "pynative"]] = "graph"
    """'graph' compiles the training step. 'pynative' runs it eagerly, for debugging."""
    sync_freq: Rare[int | None] = None
    """The maximum number of steps that are queued on the device before their losses are read. Default: 4, or 1 on a
    CPU."""
    run_distribute: bool = False
    """Train with data parallelism. This starts the ranks, or joins the job if a launcher such as msrun started this
    process."""
    device_num: int | None = None
    """The total number of ranks on all nodes. Default: one for each visible device, or two on a CPU."""
    rank_table: Rare[Path | None] = None
    """An Ascend rank table (JSON). On a GPU or CPU, it only assigns the ranks to nodes and devices."""
    num_nodes: Rare[int | None] = None
    """Nodes in the job, if there is no rank table."""
    node_rank: Rare[int | None] = None
    """The index of this node, from 0."""
    master_addr: Rare[str | None] = None
    """The address of node 0, in a job of several nodes."""
    master_port: Rare[int | None] = None
    """The scheduler's port. Default: any free port for one node, and 18118 for several nodes."""
    max_restarts: Rare[int] = 0
    """How many times to resume from the last checkpoint after a rank has died."""

    def __post_init__(self) -> None:
        self.require_at_least(0, "num_steps", "lr", "weight_decay", "clip", "epsilon", "num_workers", "warmup_steps")
        self.require_at_least(0, "max_warmup_steps", "keep_checkpoint_max", "device_id", "node_rank", "max_restarts")
        self.require_at_least(1, "epochs", "batch_size", "global_batch_size", "accumulate", "init_loss_scale")
        self.require_at_least(1, "print_freq", "val_freq", "save_freq", "sync_freq", "patience")
        self.require_at_least(1, "device_num", "num_nodes")
        self.require_between(0, 2**31 - 1, "seed")
        self.require_between(1024, 65535, "master_port")
        decays = {"betas": self.betas, "alpha": [self.alpha], "momentum": [self.momentum], "ema": [self.ema]}
        for name, values in decays.items():
            if not all(0 <= value < 1 for value in values):
                raise UserError(f"--{name} is {getattr(self, name)}; it must be at least 0 and under 1")
        check_val_fraction(self.val_fraction)
        self.profile_window()
        self.seconds_allowed()
        if self.val_fraction and self.eval_data_dir:
            raise UserError("give --val_fraction or --eval_data_dir, not both")
        if self.check_data and (self.time_data or self.run_distribute):
            raise UserError("--check_data cannot be combined with --time_data or --run_distribute")
        if self.backbone_lr is not None and not (0 < self.backbone_lr < math.inf and self.lr):
            raise UserError("--backbone_lr and --lr must be over 0; to keep the backbone unchanged, give --freeze")
        if self.freeze and self.backbone_lr:
            raise UserError("give --freeze or --backbone_lr, not both")
        if self.freeze and not (self.pre_trained or self.continue_from):
            raise UserError("--freeze would keep the backbone at random weights; give --pre_trained")

    @staticmethod
    def implied_by(given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that the user's options imply. For example, a --stage option may choose a preset."""
        return {}

    def unread(self) -> dict[str, str]:
        """Return the options that this run ignores, each with the reason.

        For example, `{"betas": "--optimizer sgd"}` means that SGD ignores --betas.

        Giving one of these options as a flag is an error.
        """
        unread = {"sgd": ("betas", "alpha", "epsilon"), "rmsprop": ("betas",)}.get(
            self.optimizer, ("momentum", "alpha")
        )
        reasons = dict.fromkeys(unread, f"--optimizer {self.optimizer}")
        if not (self.max_warmup_steps if self.warmup_steps is None else self.warmup_steps):
            reasons["warmup_ratio"] = "--warmup_steps 0"
        return reasons

    @property
    def only_inspects_data(self) -> bool:
        """Whether the run only checks or times its data. Such a run needs no initial weights and no run folder."""
        return self.check_data or self.time_data

    def count_warmup_steps(self, num_steps: int) -> int:
        """Return the length of the warm-up in a run of `num_steps`."""
        if self.warmup_steps is None:
            steps = min(self.max_warmup_steps, num_steps // 3)
            if steps < self.max_warmup_steps and num_steps:
                log.info(
                    "this run is short, so its scores may be poor; the warm-up is shortened from %d steps to %d",
                    *(self.max_warmup_steps, steps),
                )
            return steps
        if self.warmup_steps > num_steps > 0:
            log.warning("--warmup_steps is %d, so a run of %d steps never reaches --lr", self.warmup_steps, num_steps)
        return self.warmup_steps

    def seconds_allowed(self) -> float:
        """Return --max_time in seconds, or infinity if it is not set."""
        if self.max_time is None:
            return math.inf
        if found := re.fullmatch(r"(\d+(?:\.\d+)?)([hms])", self.max_time):
            return float(found[1]) * {"h": 3600, "m": 60, "s": 1}[found[2]]
        if found := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", self.max_time):  # as Slurm writes it
            days, hours, minutes, seconds = map(int, found.groups("0"))
            return ((24 * days + hours) * 60 + minutes) * 60 + seconds
        raise UserError(f"--max_time is {self.max_time!r}; give HOURS:MINUTES:SECONDS, or a number with h, m or s")

    def profile_window(self) -> range:
        """Return the steps to profile."""
        if self.profile is None:
            return range(0)
        start, _, stop = self.profile.partition(":")
        if not (start.isdecimal() and stop.isdecimal() and int(start) < int(stop)):
            raise UserError(f"--profile is {self.profile!r}; give START:STOP in steps, such as 10:15")
        return range(int(start) + 1, int(stop) + 1)

    def replayable(self) -> dict[str, Any]:
        """Return the options without `output`, `resume` and `config`, so that they can start a new run."""
        return {name: value for name, value in self.as_dict().items() if name not in ("output", "resume", "config")}

    def as_dict(self) -> dict[str, Any]:
        """Return plain values for YAML and JSON, with paths that are valid from any working directory."""
        values = dataclasses.asdict(self)
        for name, value in values.items():
            if isinstance(value, Path):
                values[name] = str(value.absolute())
            elif isinstance(value, tuple):
                values[name] = [_absolute_if_file(item) if isinstance(item, Path) else item for item in value]
        if self.pre_trained:
            values["pre_trained"] = _absolute_if_file(Path(self.pre_trained))
        return values


@dataclass(frozen=True, kw_only=True)
class TuningOptions:
    """How a detector chooses its thresholds during training."""

    tune: Rare[bool] = True
    """Tune the thresholds on the images that are held out of the training set, and store them in checkpoints."""
    fixed_thresholds: Internal[tuple[str, ...]] = ()
    """The thresholds that the user gave, which --tune leaves as they are."""

    @staticmethod
    def implied_by(given: Mapping[str, Any]) -> dict[str, Any]:
        fixed = tuple(name for name in ("threshold", "strip_score", "min_area", "min_score") if name in given)
        return {"fixed_thresholds": fixed} if fixed else {}


def check_data_dir(data_dir: Path | None) -> None:
    """Refuse a --data_dir that does not exist."""
    if data_dir and not data_dir.exists():
        raise UserError(f"--data_dir {data_dir} does not exist; check the path")


def check_val_fraction(fraction: float | None) -> None:
    """Refuse a --val_fraction that would leave no training data."""
    if fraction is not None and not 0 <= fraction < 1:
        raise UserError(f"--val_fraction is {fraction}; give a fraction between 0 and 1, such as 0.2")


def _absolute_if_file(path: Path) -> str:
    """Make a path absolute if it exists. Otherwise it may be a name inside the dataset or on Hugging Face."""
    return str(path.absolute() if path.exists() else path)
