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
    """The preset for a whole network in --pre_trained, unless another preset is given."""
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
    """Training data. Default: demo data, which the model makes itself."""
    eval_data_dir: Path | None = None
    """Validation data. Default: the validation split of --data_dir, if it has one."""
    val_fraction: float | None = None
    """Hold out this fraction of the training images for validation. Default: 0.1 if fine-tuning or --patience has
    no other validation data."""
    val_fraction_is_automatic: Internal[bool] = False
    """The run chose val_fraction itself, so a new run does not inherit it."""
    split_version: Internal[Literal[1, 2]] = 2
    """The rule that chooses the validation data. A stored run keeps the rule that it started with."""
    check_data: bool = False
    """Do not train. Read the whole dataset, list its problems, and draw samples into check_data.png."""
    skip_bad: Rare[bool] = False
    """Name each bad file or label, and train without it. By default the first one ends the run."""
    time_data: Rare[bool] = False
    """Do not train. Report how many samples per second the loader gives."""
    num_workers: int | None = None
    """Processes per rank that load data, or 0 for none. Default: 1 on a CPU; on an NPU or GPU, the spare cores."""

    # The run
    output: Path | None = None
    """The run folder. Default: a new one under runs/."""
    preset: str | None = None
    """A named recipe. A later source of options wins: the preset, a checkpoint, --config, flags."""
    config: Path | None = None
    """A YAML file of options, such as an earlier run's config.yaml."""
    resume: bool = False
    """Resume the run in --output, or start it if there is none."""
    pre_trained: str | None = None
    """Initial weights of the network or its backbone: a file, a URL, or a name from `mszoo weights` or Hugging Face."""
    val_at_start: Internal[bool] = False
    """Validate before the first step, so that best.ckpt is never worse than a whole network in --pre_trained."""
    continue_from: Rare[Path | None] = None
    """Continue training from this checkpoint in a new folder, with its optimizer's state, to another --num_steps."""
    seed: int = 1
    """Decides the initial weights, the order of the data and its augmentation."""
    num_steps: int | None = None
    """The length of the run in optimizer steps. 0 only validates."""
    epochs: int | None = None
    """The length of the run in epochs, instead of --num_steps."""
    patience: Rare[int | None] = None
    """End the run after this many validations in a row that do not improve the score."""
    max_time: Rare[str | None] = None
    """Save and stop before this much time has passed, such as 3:50:00 or 90m. --resume resumes the run."""

    # The batch
    batch_size: int | None = None
    """Samples per device in one forward pass."""
    global_batch_size: Rare[int | None] = None
    """Samples per optimizer step, over all ranks and micro-batches; instead of --batch_size."""
    accumulate: Rare[int] = 1
    """Micro-batches whose gradients are averaged into one step."""
    amp_level: Literal["O0", "O1", "O2", "auto"] = "O0"
    """O0 is float32. The others all mean mixed precision."""
    init_loss_scale: Rare[float | None] = None
    """The first value of the dynamic loss scale. Default: 65536 with float16, and otherwise no scaling."""

    # The optimizer
    optimizer: OptimizerName = "adam"
    """Each computes the same update as the optimizer of that name in torch.optim."""
    lr: float = 1e-3
    """The peak learning rate. It is never scaled by the batch size or the number of ranks."""
    warmup_steps: Rare[int | None] = None
    """Steps in which the learning rate rises to --lr. Default: the preset's, but at most a third of the run."""
    max_warmup_steps: Internal[int] = 0
    """The warm-up that a preset asks for. Unlike --warmup_steps, it is shortened to fit the run."""
    weight_decay: float = 0.0
    """Applies to every parameter: decoupled in adamw, and as an L2 term in the other optimizers."""
    momentum: Rare[float] = 0.9
    """The momentum of sgd and rmsprop."""
    betas: Rare[tuple[float, float]] = (0.9, 0.999)
    """The decay of the mean and of the mean square in adam and adamw."""
    alpha: Rare[float] = 0.99
    """The decay of the mean square in rmsprop."""
    epsilon: Rare[float] = 1e-8
    """Added to the root mean square in adam, adamw and rmsprop."""
    clip: Rare[float] = 0.0
    """The largest global norm of the gradients. 0 does not clip."""
    ema: Rare[float] = 0.0
    """The decay of a moving average of the weights, which validation and eval.py then use. 0 keeps no average."""
    freeze: bool = False
    """Do not train the backbone: it keeps the weights and the batch statistics of --pre_trained."""
    backbone_lr: Rare[float | None] = None
    """The backbone's own peak learning rate, on the same schedule. Default: --lr."""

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
    """START:STOP. Profile the steps START + 1 to STOP, into the run folder."""

    # Devices and ranks
    mode: Rare[Literal["graph", "pynative"]] = "graph"
    """graph compiles the step. pynative runs it line by line, for debugging."""
    sync_freq: Rare[int | None] = None
    """The most steps that are queued on the device before their losses are read. Default: 4, or 1 on a CPU."""
    run_distribute: bool = False
    """Train on several ranks: start them, or join the job that started this process."""
    device_num: int | None = None
    """Ranks on all nodes together. Default: every visible device, or two on a CPU."""
    rank_table: Rare[Path | None] = None
    """An Ascend rank table. On other devices it only says where each rank runs."""
    num_nodes: Rare[int | None] = None
    """Nodes in the job, if there is no rank table."""
    node_rank: Rare[int | None] = None
    """The number of this node, from 0."""
    master_addr: Rare[str | None] = None
    """The address of node 0, in a job of several nodes."""
    master_port: Rare[int | None] = None
    """The scheduler's port. Default: a free one on one node, and 18118 on several."""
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
            raise UserError("--check_data runs alone, without --time_data or --run_distribute")
        if self.backbone_lr is not None and not (0 < self.backbone_lr < math.inf and self.lr):
            raise UserError("--backbone_lr and --lr must be over 0; to leave the backbone as it is, give --freeze")
        if self.freeze and self.backbone_lr:
            raise UserError("give --freeze or --backbone_lr, not both")
        if self.freeze and not (self.pre_trained or self.continue_from):
            raise UserError("--freeze would hold random weights; give --pre_trained")

    @staticmethod
    def implied_by(given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that follow from those that the user gave, such as the preset of a stage."""
        return {}

    def unread(self) -> dict[str, str]:
        """Return the options that have no effect, each with the option that is the reason. Giving one is an error."""
        unread = {"sgd": ("betas", "alpha", "epsilon"), "rmsprop": ("betas",)}.get(
            self.optimizer, ("momentum", "alpha")
        )
        reasons = dict.fromkeys(unread, f"--optimizer {self.optimizer}")
        if not (self.max_warmup_steps if self.warmup_steps is None else self.warmup_steps):
            reasons["warmup_ratio"] = "--warmup_steps 0"
        return reasons

    @property
    def only_inspects_data(self) -> bool:
        """Such a run needs no initial weights and no run folder."""
        return self.check_data or self.time_data

    def count_warmup_steps(self, num_steps: int) -> int:
        """Return the length of the warm-up in a run of `num_steps`."""
        if self.warmup_steps is None:
            return min(self.max_warmup_steps, num_steps // 3)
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
        """Return the options without those that name this run's folder, so that they can start another run."""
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
    """Choose the thresholds on the images that are held out of the training set, and store them in checkpoints."""
    fixed_thresholds: Internal[tuple[str, ...]] = ()
    """The thresholds that the user gave, which --tune leaves as they are."""

    @staticmethod
    def implied_by(given: Mapping[str, Any]) -> dict[str, Any]:
        fixed = tuple(name for name in ("threshold", "strip_score", "min_area", "min_score") if name in given)
        return {"fixed_thresholds": fixed} if fixed else {}


def check_val_fraction(fraction: float | None) -> None:
    """Refuse a --val_fraction that would leave no training data."""
    if fraction is not None and not 0 <= fraction < 1:
        raise UserError(f"--val_fraction is {fraction}; give a fraction between 0 and 1, such as 0.2")


def _absolute_if_file(path: Path) -> str:
    """A path that does not exist may be a name that a model looks up, in its data or on Hugging Face."""
    return str(path.absolute() if path.exists() else path)
