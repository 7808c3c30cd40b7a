"""The options of the four scripts. Each field is a flag, and the docstring under it is its help."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tyro

from mszoo.common.errors import UserError
from mszoo.toolkit.options import DeviceOptions, EvalOptions, ExportOptions, OptimizerName, Rare, TrainOptions
from mszoo.toolkit.predict import FrameOptions

from .architecture import MAX_POSITIONS, MIN_SIDE, STRIDE, Architecture

SetName = Literal["chairs", "things", "sintel", "kitti", "kitti2012", "hd1k", "middlebury"]


@dataclass(frozen=True, kw_only=True)
class AttentionOptions:
    position_only: Rare[bool] = False
    """Use GMA's attention by relative position instead of by content. The authors' files do not record which kind they
    use."""
    position_and_content: Rare[bool] = False
    """Use GMA's attention by both relative position and content."""

    def attention(self) -> str:
        if self.position_only and self.position_and_content:
            raise UserError("give --position_only or --position_and_content, not both")
        return "position" if self.position_only else "both" if self.position_and_content else "content"


@dataclass(frozen=True, kw_only=True)
class Config(AttentionOptions, TrainOptions):
    """Train GMA or RAFT for optical flow."""

    num_steps: int | None = 100_000
    batch_size: int | None = 6
    lr: float = 1.25e-4
    optimizer: OptimizerName = "adamw"
    weight_decay: float = 5e-5
    clip: float = 1.0
    seed: int = 1234
    val_freq: int = 10_000
    warmup_steps: int | None = None
    """Warm-up steps, in which the learning rate rises to --lr. Default: 5% of the run."""

    model_name: Literal["gma", "raft", "raft_small"] = "gma"
    """The network."""
    num_heads: Rare[int] = 1
    """The number of GMA's attention heads."""
    upsample: Rare[Literal["convex", "bilinear"] | None] = None
    """How the flow is upsampled to full size. Default: 'bilinear' for raft_small, and otherwise 'convex'."""
    correlation: Rare[Literal["product", "softmax"]] = "product"
    """The correlation volume. 'product' is the dot product, as in the paper. 'softmax' turns it into match
    probabilities and adds a matching loss, which is better for short runs."""
    coarse_to_fine: Rare[bool] = False
    """Validate and predict with an image pyramid and variational refinement. This helps a network that was trained
    briefly or on small crops."""
    iters: int = 12
    """The number of refinement iterations in training."""
    dropout: Rare[float] = 0.0
    """The dropout rate for the encoders' output channels."""
    freeze_bn: bool = False
    """Freeze the batch norm statistics, as RAFT does after the chairs stage."""
    gamma: Rare[float] = 0.8
    """The decay of the sequence loss: each iteration's weight is gamma times that of the next iteration."""

    stage: Literal["chairs", "things", "sintel", "kitti"] | None = None
    """The training stage. It selects the datasets below --data_dir, and the preset of the same name. Default: the only
    dataset in --data_dir."""
    train_ds: Rare[Literal["C+T+K+S+H", "C+T+K/S"]] = "C+T+K+S+H"
    """The datasets of the sintel stage. Both choices use Sintel and FlyingThings3D. C+T+K+S+H adds KITTI and HD1K."""
    from_photos: bool = False
    """Train on synthetic pairs, which are generated from the ordinary photographs in --data_dir. To validate, give
    --eval_data_dir."""
    image_size: tuple[int, int] = (384, 512)
    """The height and width of a training crop."""
    augment: Rare[Literal["full", "flip", "crop"]] = "full"
    """The augmentation. 'full': colour, eraser, scale, flips and a crop, as in the paper. 'flip': only flips and a
    crop. 'crop': only a crop."""
    add_noise: Rare[bool] = False
    """Add Gaussian noise with a standard deviation of up to 5, in 0..255."""
    validation: tuple[SetName, ...] = ()
    """The datasets to validate on. Default: the stage's usual validation set if it exists, or else those in
    --eval_data_dir."""
    val_iters: Rare[int | None] = None
    """The number of refinement iterations in validation. Default: as in eval.py."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(1, "num_heads", "iters", "val_iters")
        self.require_at_least(0, "gamma")
        if not 0 <= self.dropout < 1:
            raise UserError(f"--dropout is {self.dropout}; it must be at least 0 and under 1")
        _check_image_size(self.image_size)
        if self.attention() != "content" and max(self.image_size) > STRIDE * MAX_POSITIONS:
            raise UserError(
                f"attention by position supports at most {STRIDE * MAX_POSITIONS} pixels per side; lower --image_size"
            )
        if self.model_name != "gma" and (self.attention() != "content" or self.num_heads != 1):
            raise UserError("--num_heads and the --position options need --model_name gma")
        if self.model_name == "raft_small" and self.freeze_bn:
            raise UserError("--freeze_bn has no effect, because raft_small has no batch norm; leave the option out")
        if self.train_ds != Config.train_ds and self.stage != "sintel":
            raise UserError("--train_ds needs --stage sintel")
        if self.from_photos and not self.data_dir:
            raise UserError("--from_photos needs a folder of photographs; give --data_dir")

    def unread(self) -> dict[str, str]:
        of_real_pairs = ("stage", "augment", "val_fraction") if self.from_photos else ()
        return super().unread() | dict.fromkeys(of_real_pairs, "--from_photos")

    @staticmethod
    def implied_by(given: Mapping[str, Any]) -> dict[str, Any]:
        """--stage selects its published preset: RAFT's for --model_name raft, and otherwise GMA's."""
        if "preset" in given or not (stage := given.get("stage")):
            return {}
        return {"preset": f"raft_{stage}" if given.get("model_name") == "raft" else stage}

    def architecture(self) -> Architecture:
        upsample = self.upsample or ("bilinear" if self.model_name == "raft_small" else "convex")
        return Architecture(
            self.model_name,
            upsample,
            self.attention(),
            self.num_heads,
            self.iters,
            self.correlation,
            self.coarse_to_fine,
        )


def _check_image_size(size: tuple[int, int]) -> None:
    if any(side < MIN_SIDE or side % STRIDE for side in size):
        raise UserError(f"--image_size is {size}; both must be multiples of {STRIDE}, and {MIN_SIDE} or more")


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(AttentionOptions, DeviceOptions):
    ckpt_path: Path | None = None
    """The weights to use. Default: the model's shipped weights."""
    warm_start: bool = False
    """In a sequence, initialise each pair's flow from the flow of the previous pair."""
    coarse_to_fine: bool | None = None
    """Predict with an image pyramid and variational refinement. Default: the checkpoint's setting."""
    max_memory: float | None = None
    """The memory limit for one pair, in GB. Prediction scales larger frames down, and evaluation refuses them. Default:
    the device's free memory."""


@dataclass(frozen=True, kw_only=True)
class EvalConfig(EvalOptions, InferenceOptions):
    """Score optical flow by end-point error and Fl-all, or write a Sintel or KITTI submission."""

    data_dir: Path | None = None
    """A dataset, or a folder of them. Default: the run's data. Shipped weights default to the demo data."""
    validation: tuple[SetName, ...] = ()
    """The datasets in --data_dir to score on. Default: all."""
    iters: int | None = None
    """The number of refinement iterations. Default: the authors' number for this network and dataset, or as in training
    if that was under 12."""
    submission: Path | None = None
    """Instead of scoring, write the flow of the test split into this folder, in the benchmark's submission format."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(1, "iters")
        if self.split:
            raise UserError(
                "--split does not apply to optical flow, whose test splits have no public ground truth; choose a "
                "dataset with --validation, or give --submission"
            )
        if self.val_fraction and self.submission:
            raise UserError("--val_fraction has no effect with --submission")

    @staticmethod
    def scoring_of(run: Mapping[str, Any]) -> dict[str, Any]:
        return {"iters": run.get("val_iters")}

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        stage = run.get("stage")
        if run.get("val_fraction"):
            return {"validation": stage}
        usual = None if run.get("eval_data_dir") else {"things": "sintel"}.get(str(stage), stage)
        return {"validation": run.get("validation") or usual}


@dataclass(frozen=True, kw_only=True)
class LoadOptions(InferenceOptions):
    """The options that `load` takes."""

    ckpt_path: Path | None = None
    """The weights to use, or an ONNX file from export.py. Default: the model's shipped weights."""
    iters: int | None = None
    """The number of refinement iterations. Default: as in training."""
    max_side: int | None = None
    """Scale larger frames down to this many pixels on their longer side. The flow is scaled back up."""

    def __post_init__(self) -> None:
        self.require_at_least(1, "iters")
        self.require_at_least(MIN_SIDE, "max_side")


@dataclass(frozen=True, kw_only=True)
class PredictConfig(FrameOptions, LoadOptions):
    """Estimate the flow between two frames, or through a folder of frames or a video."""

    inputs: tyro.conf.Positional[tuple[Path, ...]]
    """Frames in their order, multi-page TIFFs, videos, and folders of them."""
    output: Path = Path("predictions")
    """The folder for the results. Each result is named after its first frame."""
    max_flow: float | None = None
    """The motion, in pixels, that is drawn at full colour saturation. Default: the largest motion in each image pair or
    video."""
    save_flow: bool = False
    """For a video, also write a .flo file for each frame (16 MB each at 1920x1080). Image pairs always get a .flo
    file."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(1e-3, "max_flow")


@dataclass(frozen=True, kw_only=True)
class ExportConfig(AttentionOptions, ExportOptions):
    """Export the network. It takes two float32 RGB frames in 0..255, and gives their flow."""

    iters: int | None = None
    """The number of refinement iterations. Default: as in training."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_at_least(1, "iters")
