"""The options that every model's scripts share."""

import dataclasses
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from mszoo.common.errors import UserError
from mszoo.common.log import log

T = TypeVar("T")


def part_of(options: object, cls: type[T]) -> T:
    """Fill the dataclass `cls` from the options of the same names."""
    return cls(**{field.name: getattr(options, field.name) for field in dataclasses.fields(cls)})  # type: ignore[arg-type]


def given_of(options: object, cls: type[Any]) -> dict[str, Any]:
    """Return the options that are named as the fields of `cls` are, unless they are None."""
    values = {field.name: getattr(options, field.name) for field in dataclasses.fields(cls)}
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class DeviceOptions:
    """The options that say where a network computes."""

    device_target: Literal["auto", "CPU", "GPU", "Ascend"] = "auto"
    """Where to compute. auto takes Ascend, then GPU, then CPU."""
    device_id: int | None = None
    """Which card of this host to use."""
    kernels: Literal["native", "stock"] = "native"
    """On a CPU, use this zoo's own operators if a C++ compiler is there, or only MindSpore's."""

    def require_at_least(self, minimum: float, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if value is not None and not minimum <= value < math.inf:
                raise UserError(f"--{name} is {value}; it must be {minimum} or more")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options that say where a run's data, options and first weights come from, and where it is kept."""

    data_dir: Path | None = None
    """Training data. Without it, demo data is made and used."""
    eval_data_dir: Path | None = None
    """Validation data. Default: the validation split of --data_dir, if it has one."""
    val_fraction: float | None = None
    """Instead, validate on this fraction of the training images. Default: 0.1 where fine-tuning or --patience has no
    validation data, and otherwise 0."""
    split_version: Literal[1, 2] = 2
    """How validation data is chosen. 1 repeats the choice of runs that were stored before this option existed."""
    output: Path | None = None
    """The run folder. Default: a new one under runs/."""
    preset: str | None = None
    """A named recipe. Later wins: defaults, --preset, --config, flags."""
    config: Path | None = None
    """A YAML file of options, such as an earlier run's config.yaml."""
    resume: bool = False
    """Resume the run in --output, or start it if there is none."""
    pre_trained: str | None = None
    """Weights to start from. The optimizer and the schedule start afresh."""
    seed: int = 1
    """Decides the first weights, the order of the data and its augmentation."""
    num_workers: int | None = None
    """Processes per rank that load data, or 0 for none. Default: 1 on a CPU, and by a rank's cores on a card."""
    skip_bad: bool = False
    """Name a bad file or label and carry on without it. By default the first one ends the run."""
    check_data: bool = False
    """Do not train, but read the whole set, list its problems, and draw samples into check_data.png."""
    time_data: bool = False
    """Do not train, but report how many samples a second the loader gives."""


@dataclass(frozen=True, kw_only=True)
class StepOptions:
    """The options that say how many steps a run takes, and what each one computes."""

    num_steps: int | None = None
    """The length of the run in optimizer steps. 0 only validates."""
    epochs: int | None = None
    """The length of the run in epochs, instead of --num_steps."""
    batch_size: int | None = None
    """Samples per device in one forward pass."""
    global_batch_size: int | None = None
    """Samples per optimizer step, shared out over ranks and --accumulate; instead of --batch_size."""
    accumulate: int = 1
    """Forward passes whose gradients are averaged into one step."""
    lr: float = 1e-3
    """The peak learning rate. It is never scaled by the number of ranks."""
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop"] = "adam"
    """Each computes what its namesake in torch.optim does."""
    betas: tuple[float, float] = (0.9, 0.999)
    """Decay of the mean and the mean square in adam and adamw."""
    alpha: float = 0.99
    """Decay of the mean square in rmsprop."""
    momentum: float = 0.9
    """Momentum of sgd and rmsprop."""
    epsilon: float = 1e-8
    """Added to the root mean square in adam, adamw and rmsprop."""
    weight_decay: float = 0.0
    """On every parameter: decoupled in adamw, an L2 term in the others."""
    clip: float = 0.0
    """The largest global norm of the gradients. 0 does not clip."""
    ema: float = 0.0
    """Decay of a moving average of the weights, which validation and eval.py then use. 0 keeps none."""
    amp_level: Literal["O0", "O1", "O2", "auto"] = "O0"
    """O0 is float32. The others all mean mixed precision: float16 with a loss scale, or on a CPU bfloat16 where
    that is faster."""
    init_loss_scale: float | None = None
    """Where the dynamic loss scale starts. Default: 65536 wherever products run in float16, else no scaling."""
    mode: Literal["graph", "pynative"] = "graph"
    """graph compiles the step; pynative runs it line by line, for debugging."""
    sync_freq: int | None = None
    """The most steps that are queued on the device before the host reads their losses. Default: 4, or 1 on a CPU."""


@dataclass(frozen=True, kw_only=True)
class SteeringOptions:
    """The options that protect the weights that a run starts from, and that end it early or take it further."""

    val_at_start: bool = False
    """Validate before the first step, so that best.ckpt is never worse. Whole --pre_trained weights turn this on."""
    freeze: bool = False
    """The backbone keeps the weights and the batch statistics of --pre_trained."""
    backbone_lr: float | None = None
    """Instead, the backbone's own peak learning rate, on the same schedule. Default: --lr."""
    patience: int | None = None
    """End the run after this many validations in a row without a gain."""
    max_time: str | None = None
    """Stop and save before this much time has passed, such as 3:50:00 or 90m. --resume carries on."""
    continue_from: Path | None = None
    """A run's checkpoint to go on from in a new folder, with its optimizer's state, to another --num_steps or --lr."""

    def seconds_allowed(self) -> float:
        if self.max_time is None:
            return math.inf
        if found := re.fullmatch(r"(\d+(?:\.\d+)?)([hms])", self.max_time):
            return float(found[1]) * {"h": 3600, "m": 60, "s": 1}[found[2]]
        if found := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", self.max_time):  # as Slurm writes it
            days, hours, minutes, seconds = map(int, found.groups("0"))
            return ((24 * days + hours) * 60 + minutes) * 60 + seconds
        raise UserError(f"--max_time is {self.max_time!r}; give HOURS:MINUTES:SECONDS, or a number with h, m or s")


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """The options that say how often a run logs, validates and saves."""

    print_freq: int = 100
    """Steps between lines of the log."""
    val_freq: int = 1000
    """Steps between validations."""
    save_freq: int = 1000
    """Steps between checkpoints."""
    keep_checkpoint_max: int = 5
    """How many periodic checkpoints to keep, beside last.ckpt and best.ckpt."""
    histograms: bool = False
    """Write histograms of the weights to TensorBoard, every --val_freq steps."""
    profile: str | None = None
    """START:STOP. Profile the steps after START up to STOP, into the run folder."""


@dataclass(frozen=True, kw_only=True)
class RankOptions:
    """The options that say which processes share a run, and how they find each other."""

    run_distribute: bool = False
    """Train on several ranks: start them, or join the job that started this process."""
    device_num: int | None = None
    """Ranks on all hosts together. Default: every visible device, or two on CPU."""
    rank_table: Path | None = None
    """An Ascend rank table, or the folder that holds it. On other devices it only says where each rank runs."""
    num_nodes: int | None = None
    """Hosts in the job, where no rank table says so."""
    node_rank: int | None = None
    """Which of the hosts this is, from 0."""
    master_addr: str | None = None
    """The address of host 0, in a job of several hosts."""
    master_port: int | None = None
    """The scheduler's port. Default: a free one on one host, 18118 on several."""
    max_restarts: int = 0
    """How often to resume from the last checkpoint after a rank has died."""


def check_val_fraction(fraction: float | None) -> None:
    if fraction is not None and not 0 <= fraction < 1:
        raise UserError(f"--val_fraction is {fraction}; give a fraction between 0 and 1, such as 0.2")


def _names(*groups: type[Any]) -> frozenset[str]:
    return frozenset(field.name for group in groups for field in dataclasses.fields(group))


# A resumed run may change these two sets, because they do not change what it computes.
# Where a run is placed is not even remembered: --resume takes that from the command line alone.
PLACEMENT = _names(DeviceOptions, RankOptions) | {"output", "resume", "config", "profile", "mode", "num_workers"}
PLACEMENT |= {"sync_freq", "check_data", "time_data", "max_time"}
REPORTING = _names(ReportOptions) - PLACEMENT
# Each pair is two ways to say one thing. The later one wins, so a flag can replace a preset's other way.
ALTERNATIVES = (("num_steps", "epochs"), ("batch_size", "global_batch_size"))


@dataclass(frozen=True, kw_only=True)
class TrainOptions(RankOptions, ReportOptions, SteeringOptions, StepOptions, RunOptions, DeviceOptions):
    """The options that the shared training loop reads. A model's Config adds its own fields and defaults."""

    SPELLINGS: ClassVar[Mapping[str, str]] = {}
    """Other words for the choices of an option, in lower case."""
    FINE_TUNING_PRESET: ClassVar[str] = "finetune"
    """The preset for whole --pre_trained weights, unless another preset is given."""

    def __post_init__(self) -> None:
        self.require_at_least(0, "num_steps", "seed", "lr", "weight_decay", "clip", "epsilon", "num_workers")
        self.require_at_least(0, "keep_checkpoint_max", "device_id", "node_rank", "max_restarts")
        self.require_at_least(1, "epochs", "batch_size", "global_batch_size", "accumulate", "init_loss_scale")
        self.require_at_least(1, "print_freq", "val_freq", "save_freq", "sync_freq", "device_num", "num_nodes")
        decays = {"betas": self.betas, "alpha": [self.alpha], "momentum": [self.momentum], "ema": [self.ema]}
        for name, values in decays.items():
            if not all(0 <= value < 1 for value in values):
                raise UserError(f"--{name} is {getattr(self, name)}; it must be at least 0 and under 1")
        if self.master_port is not None and not 1024 <= self.master_port <= 65535:
            raise UserError(f"--master_port is {self.master_port}; it must lie between 1024 and 65535")
        if self.seed >= 2**31:
            raise UserError(f"--seed is {self.seed}; it must be under 2**31")
        check_val_fraction(self.val_fraction)
        if self.val_fraction and self.eval_data_dir:
            raise UserError("give --val_fraction or --eval_data_dir, not both")
        if self.check_data and (self.time_data or self.run_distribute):
            raise UserError("--check_data runs alone, without --time_data or --run_distribute")
        self.profile_window()
        self._check_steering()

    def _check_steering(self) -> None:
        self.seconds_allowed()
        self.require_at_least(1, "patience")
        if self.backbone_lr is not None and not (0 < self.backbone_lr < math.inf and self.lr):
            raise UserError("--backbone_lr and --lr must be over 0; --freeze holds the backbone still")
        if self.freeze and self.backbone_lr:
            raise UserError("give --freeze or --backbone_lr, not both")
        if self.freeze and not (self.pre_trained or self.continue_from):
            raise UserError("--freeze would hold random weights; give --pre_trained")

    @staticmethod
    def choose_preset(given: Mapping[str, Any]) -> str | None:
        """Return the preset that the given options ask for. A model may let other options imply one."""
        return given.get("preset")

    @staticmethod
    def implied_by(given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that follow from those given, unless they are given themselves."""
        return {}

    def unread(self) -> dict[str, str]:
        """Return the options that have no effect, given the others, each with the reason."""
        read = {"sgd": {"momentum"}, "rmsprop": {"momentum", "alpha", "epsilon"}}.get(
            self.optimizer, {"betas", "epsilon"}
        )
        return dict.fromkeys({"momentum", "alpha", "epsilon", "betas"} - read, f"--optimizer {self.optimizer}")

    @property
    def only_inspects_data(self) -> bool:
        """Such a run needs no first weights and no run folder."""
        return self.check_data or self.time_data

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
        """Return plain values for YAML and JSON, with paths that hold from any working directory."""
        values = dataclasses.asdict(self)
        for name, value in values.items():
            if isinstance(value, Path):
                values[name] = str(value.absolute())
            elif isinstance(value, tuple):
                values[name] = [_typed_path(item) if isinstance(item, Path) else item for item in value]
        if self.pre_trained:
            values["pre_trained"] = _typed_path(Path(self.pre_trained))
        return values


def _typed_path(path: Path) -> str:
    """Make a file's path absolute. Anything else may be a name that a model looks up, in its data or on a hub."""
    return str(path.absolute() if path.exists() else path)


@dataclass(frozen=True, kw_only=True)
class JpegOptions:
    """How a model that shrinks its training pictures reads them."""

    reduced_decoding: bool = True
    """Decode a JPEG at a half, a quarter or an eighth of its size where its crop needs no more, which is faster."""


@dataclass(frozen=True, kw_only=True)
class WarmUpOptions:
    """The length of the learning rate's warm-up."""

    warmup_steps: int | None = None
    """Steps in which the learning rate rises to --lr. Default: a third of the run, up to --max_warmup_steps."""
    max_warmup_steps: int = 0
    """The longest default warm-up. Presets set this, so that their warm-up also fits a shorter run."""

    def count_warmup_steps(self, num_steps: int) -> int:
        if self.warmup_steps is None:
            return min(self.max_warmup_steps, num_steps // 3)
        if self.warmup_steps > num_steps > 0:
            log.warning(
                "--warmup_steps is %d, so this run of %d steps never reaches --lr", self.warmup_steps, num_steps
            )
        return self.warmup_steps

    def unread_warmup(self) -> dict[str, str]:
        """Return the warm-up's options that have no effect, each with the reason."""
        unread = {} if self.warmup_steps is None else {"max_warmup_steps": "--warmup_steps"}
        longest = self.max_warmup_steps if self.warmup_steps is None else self.warmup_steps
        return unread if longest else unread | {"warmup_ratio": "--warmup_steps 0"}


@dataclass(frozen=True, kw_only=True)
class TuningOptions:
    """How a detector chooses its thresholds."""

    tune: bool = True
    """Choose the thresholds on the images that are held out of the training set, and store them."""
    fixed_thresholds: tuple[str, ...] = ()
    """The thresholds that --tune leaves as they are, by name. Default: those that you give."""

    @staticmethod
    def implied_by(given: Mapping[str, Any]) -> dict[str, Any]:
        fixed = tuple(name for name in ("threshold", "strip_score", "min_area", "min_score") if name in given)
        return {"fixed_thresholds": fixed} if fixed else {}


# What a run that was stored before an option existed did, where that is not the option's default.
EARLIER_VALUES = {"reduced_decoding": False, "tune": False, "fixed_thresholds": (), "split_version": 1}


@dataclass(frozen=True, kw_only=True)
class HeldOutOptions:
    """Which images eval.py scores, and which of its options default to those of the checkpoint's run."""

    split: Literal["val", "test"] | None = None
    """The split to score, where the data has both."""
    split_version: Literal[1, 2] = 2
    """How --val_fraction chooses its images, as in train.py. Default: the checkpoint's."""
    val_fraction: float | None = None
    """Score the fraction of the training images that train.py held out. Default: the checkpoint's, on its own data."""

    @staticmethod
    def scoring_of(run: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that score any data in the way that a run with the options `run` did."""
        return {}

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that find the run's validation data. With a val_fraction, that is its training data."""
        return {}
