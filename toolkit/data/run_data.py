"""What a model's `find_data` gives to train.py."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from .splits import Origin

Training = TypeVar("Training")
Scored = TypeVar("Scored")


@dataclass(frozen=True)
class RunData(Generic[Training, Scored]):
    """The data that a run trains on and the data that it validates on, each in the model's own form."""

    training: Training
    validation: Scored
    """Empty or None if there is no validation data. It must pickle, so that a resumed run notices changed labels."""
    origin: Origin = field(default_factory=Origin)
    """Where the validation data comes from, as `choose_validation` returns it."""
    validation_files: Sequence[Path | str] = ()
    """The validation images, for --check_data and to notice that they are also training images."""
