"""The events that the training loop sends to its callbacks, and the counters that a checkpoint stores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Record = dict[str, Any]
"""One line of metrics.jsonl."""


@dataclass
class Progress:
    """The counters and scores of a run so far. Checkpoints store them as JSON."""

    step: int = 0  # steps taken
    lr: float = 0.0  # the learning rate of the last step
    validated_step: int | None = None
    best_score: float | None = None
    window: dict[str, list[float]] = field(default_factory=dict)  # each value's [sum, count] since the last log line
    start_step: int = 0  # the step at which the run began; above 0 only with --continue_from
    start_score: float | None = None
    last_score: float | None = None
    validations_without_gain: int = 0
    thresholds: dict[str, float] = field(default_factory=dict)  # the thresholds that the last validation chose


@dataclass
class Event:
    """What the callbacks receive for one step or one validation. A callback may add values for later callbacks."""

    progress: Progress
    num_steps: int
    values: dict[str, float] = field(default_factory=dict)  # the step's loss and timings; empty if no step was taken
    training: Record | None = None  # the means since the last record, every --print_freq steps
    validation: Record | None = None  # the scores, after a validation
    pictures: dict[str, np.ndarray] = field(default_factory=dict)  # a validation's sample images, by name
    is_test: bool = False  # whether the scores come from a test split, which never chooses best.ckpt
    is_best: bool = False
    ends_run: bool = False  # no step or validation follows

    def is_due(self, every: int) -> bool:
        """Tell whether this is the last step, or a positive multiple of `every`."""
        step = self.progress.step
        return step == self.num_steps or (step > 0 and step % every == 0)

    def records(self) -> list[Record]:
        """Return the records that this event adds to metrics.jsonl."""
        return [record for record in (self.training, self.validation) if record]


Callback = Callable[[Event], None]
"""A function that `fit` calls before the first step, after each step and after each validation."""
