"""Scoring the network during training."""

import contextlib
import math
import pickle
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mindspore import nn

from ..checkpoints.format import DamagedFile, load_checkpoint
from ..errors import Diverged
from ..log import log
from ..networks.parameters import assign
from ..options import TrainOptions
from ..training.events import Event, Progress
from ..training.run import Run
from ..training.train_state import TrainState

__all__ = ["Validation", "Validator"]


@dataclass(frozen=True)
class Validation:
    score: Callable[[], Mapping[str, object]]
    """Called on every rank; `Ranks.map` shares the work out. Returns the keys of `eval.py --json`."""
    key: str
    """The score that chooses best.ckpt."""
    higher_is_better: bool = True
    pictures: Callable[[], Mapping[str, np.ndarray]] = dict
    """Called on rank 0. Returns uint8 RGB pictures of predictions beside the truth, by name."""
    files: Sequence[Path | str] = ()
    """The pictures that are scored, for --check_data and to notice that they have trained."""
    truth: object = None
    """Their labels, in any form that pickles, to notice that they have changed before a resume."""
    thresholds: Callable[[Mapping[str, Any]], Mapping[str, float]] | None = None
    """Takes the scores, and returns the network settings that they were reached with. Checkpoints store those."""

    def fingerprint(self, options: TrainOptions) -> int:
        """Return a checksum that differs if the validation data may differ."""
        sizes = [Path(file).stat().st_size if Path(file).exists() else 0 for file in self.files]
        places = [options.as_dict()[name] for name in ("data_dir", "eval_data_dir")]
        return zlib.crc32(pickle.dumps((places, list(map(str, self.files)), sizes, self.truth)))


@dataclass
class Validator:
    validation: Validation | None
    run: Run
    network: nn.Cell
    state: TrainState
    num_steps: int

    def is_due(self, progress: Progress) -> bool:
        """Tell whether to validate now. That includes just after a resume, if the run stopped before validating."""
        at_start = self.run.validates_at_start and progress.step == progress.start_step
        on_schedule = at_start or Event(progress, self.num_steps).is_due(self.run.options.val_freq)
        return self.validation is not None and on_schedule and progress.validated_step != progress.step

    def is_out_of_patience(self, progress: Progress) -> bool:
        return progress.validations_without_gain >= (self.run.options.steering().patience or math.inf)

    def validate(self, progress: Progress) -> Event:
        assert self.validation is not None
        event = Event(progress, self.num_steps)
        self.run.ranks.copy_from_first(self.state.buffers)  # score the batch statistics that get saved
        self.network.set_train(False)
        with self.state.averaged():
            scores = self.run.ranks.share(dict(self.validation.score()))  # all ranks must draw the same conclusions
            if self.run.folder:
                event.pictures.update(self.validation.pictures())
        self.network.set_train(True)

        score = float(scores[self.validation.key])
        if not math.isfinite(score):
            raise Diverged(f"{self.validation.key} is {score} at step {progress.step}; try a lower --lr")
        sign = 1 if self.validation.higher_is_better else -1
        gains = progress.best_score is None or sign * score > sign * progress.best_score
        # On a few pictures a score soon reaches its ceiling of 1, and the weights go on improving.
        event.is_best = gains or (sign > 0 and score == progress.best_score == 1 != progress.start_score)
        event.validation = {"step": progress.step, **scores}
        progress.validated_step, progress.last_score = progress.step, score
        progress.validations_without_gain = 0 if gains else progress.validations_without_gain + 1
        if event.is_best:
            progress.best_score = score
        if progress.step == progress.start_step:
            progress.start_score = score
        if self.validation.thresholds:
            progress.thresholds = dict(self.validation.thresholds(scores))
        event.ends_run = self.is_out_of_patience(progress)
        return event

    def sum_up(self, progress: Progress) -> None:
        """Say why the run has ended, if it has ended early, and how far it has moved from its start."""
        if progress.step < self.num_steps:
            log.info("--patience ends the run, after %d validations without a gain", progress.validations_without_gain)
        start, best = progress.start_score, progress.best_score
        if self.validation is None or start is None or best is None or progress.step == progress.start_step:
            return
        figures = self.validation.key, start, progress.last_score, best, best - start
        log.info("%s went from %.4f at the start to %.4f; best.ckpt has %.4f (%+.4f)", *figures)
        if best == start:
            log.warning("no validation beat the start, so best.ckpt holds the first weights; try a lower --lr")

    def rescore_best(self, progress: Progress) -> None:
        """After a resume on other validation data, score best.ckpt on that too, so that like is compared with like."""
        folder, ranks, best = self.run.folder, self.run.ranks, None
        if self.validation is None or progress.best_score is None:
            return
        if folder and folder.best.exists():
            with contextlib.suppress(DamagedFile):
                best = load_checkpoint(folder.best).arrays
        if not ranks.share(best is not None):
            progress.best_score = None
            return
        own, trial = self.state.arrays(), Progress(progress.step)
        assign(self.state.tensors, best or own)
        ranks.copy_from_first(self.state.tensors)
        self.validate(trial)
        assign(self.state.tensors, own)
        if trial.best_score != progress.best_score:
            scores = self.validation.key, trial.best_score, progress.best_score
            log.warning("the validation data has changed: on it best.ckpt has %s %.4f, and not %.4f", *scores)
            progress.start_score, progress.validations_without_gain = None, 0
        progress.best_score = trial.best_score
