"""The options of every eval.py."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .device import DeviceOptions
from .fields import Rare
from .training import check_val_fraction


@dataclass(frozen=True, kw_only=True)
class EvalOptions(DeviceOptions):
    """Which weights eval.py scores, and on which images. A model's EvalConfig adds its own fields."""

    ckpt_path: Path | None = None
    """The weights to score: a file, a URL, or a name from `mszoo weights`. Default: those that come with the model."""
    data_dir: Path | None = None
    """The data set to score on. Default: the validation data of the checkpoint's run, or else the demo data."""
    split: Literal["val", "test"] | None = None
    """The split to score, if the data has both."""
    val_fraction: float | None = None
    """Score the fraction of the training images that train.py held out. Default: the checkpoint's, on its own data."""
    split_version: Rare[Literal[1, 2]] = 2
    """The rule that held those images out. Default: the checkpoint's. An ONNX export does not record it."""
    json: bool = False
    """Print the scores as one JSON object."""

    def __post_init__(self) -> None:
        check_val_fraction(self.val_fraction)

    @staticmethod
    def scoring_of(run: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that score any data in the same way as a run with the options `run`."""
        return {}

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that find the run's validation data. With a val_fraction, that is its training data."""
        return {}
