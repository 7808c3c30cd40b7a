"""What a model's `find_data` gives to train.py."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from .splits import Origin

Training = TypeVar("Training")
Scored = TypeVar("Scored")


@dataclass(frozen=True)
class RunData(Generic[Training, Scored]):
    """The training data and the validation data of a run. Each model chooses their types."""

    training: Training
    validation: Scored
    """Empty or None if there is no validation data. It must be picklable, because a resumed run compares a checksum of
    the pickled data to detect changed labels."""
    origin: Origin = field(default_factory=Origin)
    """Where the validation data comes from, as `choose_validation` returns it."""
    validation_files: Sequence[Path | str] = ()
    """The validation images. --check_data reads them, and `fit` warns if they are also training images."""
    find_test_files: Callable[[], Sequence[Path | str]] = tuple
    """Reads the test split's labels and returns its images. Only --check_data calls it."""
