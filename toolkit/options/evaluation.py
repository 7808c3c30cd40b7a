"""The options of every eval.py."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mszoo.common.errors import UserError

from .device import DeviceOptions
from .fields import Internal, Rare
from .training import check_val_fraction


@dataclass(frozen=True, kw_only=True)
class EvalOptions(DeviceOptions):
    """Which weights eval.py scores, and on which images. A model's EvalConfig adds its own fields."""

    ckpt_path: Path | None = None
    """The weights to score: a checkpoint, an ONNX file, a URL, or a name from `mszoo weights`. Default: the model's
    shipped weights."""
    data_dir: Path | None = None
    """The dataset to score on. Default: the validation data of the checkpoint's run. Shipped weights are scored on the
    demo data by default."""
    split: Literal["val", "test"] | None = None
    """Score this split of the dataset. It is an error if the dataset has no such split."""
    preferred_split: Internal[Literal["val", "test"] | None] = None
    """The split to try first, if --split is not given. It depends on the checkpoint's run."""
    val_fraction: float | None = None
    """Score only the held-out images; give the same fraction as in training. You rarely need this, because checkpoints
    and ONNX files record the fraction."""
    split_version: Rare[Literal[1, 2, 3]] = 3
    """The version of the rule that chose the --val_fraction images. Default: the checkpoint's."""
    json: bool = False
    """Print the scores as one JSON object."""

    def __post_init__(self) -> None:
        check_val_fraction(self.val_fraction)
        if self.split and self.val_fraction:
            raise UserError("give --split or --val_fraction, not both")

    @staticmethod
    def scoring_of(run: Mapping[str, Any]) -> dict[str, Any]:
        """Given a run's training options, return the eval.py options that compute the scores in the same way."""
        return {}

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        """Given a run's training options, return the eval.py options that locate its validation data.

        If the run held out training images for validation, the returned options locate the training data.
        """
        return {}
