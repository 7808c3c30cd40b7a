"""Scoring the network during training, and choosing best.ckpt."""

import contextlib
import io
import math
import pickle
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from mindspore import nn

from mszoo.common.errors import DamagedFile, Diverged
from mszoo.common.events import Event, Progress
from mszoo.common.log import log

from ..data.run_data import RunData
from ..nn.parameters import assign
from ..weights.format import load_checkpoint
from .run import Run
from .train_state import TrainState


@dataclass(frozen=True)
class Validation:
    """How a run scores its network. If `data` has no validation data, these functions are never called."""

    data: RunData
    key: str
    """The name of the score that chooses best.ckpt. On a tie, the earlier checkpoint is kept. The exception is a score
    that training has raised to a perfect 1.0: then the later checkpoint is kept, because it may still be better."""
    score: Callable[[], Mapping[str, object]]
    """Returns the scores, with the same keys as `eval.py --json`. It is called on every rank; use `Ranks.map` to divide
    the work."""
    draw: Callable[[], Mapping[str, np.ndarray]] = dict
    """Returns uint8 RGB images of predictions beside the ground truth, by name. It is called on rank 0."""
    higher_is_better: bool = field(kw_only=True)
    """True for a score such as accuracy, and False for an error. It has no default, because the wrong value would make
    best.ckpt the worst checkpoint."""
    thresholds: Callable[[Mapping[str, Any]], Mapping[str, float]] | None = None
    """Only for a model that tunes its thresholds, such as a minimum score. This function takes the result of `score`,
    and returns the best thresholds. Checkpoints store them with the network's settings."""

    def fingerprint(self) -> int:
        """Return a checksum of the validation data, so that a resumed run can detect a change."""
        files = list(map(Path, self.data.validation_files))
        sizes = [file.stat().st_size if file.exists() else 0 for file in files]
        pickler = _ContentPickler(content := io.BytesIO(), protocol=4)
        pickler.fast = True  # equal objects then give equal bytes, whether or not they are the same object
        pickler.dump((files, sizes, self.data.validation))
        return zlib.crc32(content.getbuffer())

    def replaces(self, score: float, earlier: float | None) -> bool:
        """Tell whether `score` replaces `earlier` as the best. On a test split, the latest score always does."""
        if earlier is None or self.data.origin.is_test:
            return True
        return score > earlier if self.higher_is_better else score < earlier


class _ContentPickler(pickle.Pickler):
    """Leaves out what depends on how the script was started: the names of modules, and the working directory."""

    def persistent_id(self, value: object) -> str | None:
        if isinstance(value, type):
            return value.__qualname__
        return str(value.absolute()) if isinstance(value, Path) else None


@dataclass
class Validator:
    """Runs the validations of one run, and keeps their results in `progress`."""

    validation: Validation
    run: Run
    network: nn.Cell
    state: TrainState
    progress: Progress
    num_steps: int
    # The score of best.ckpt. After a resume from an older checkpoint, it can be better than any that `progress` knows.
    saved_score: float | None = None

    def is_due(self) -> bool:
        """Tell whether to validate now. That includes just after a resume, if the run stopped before validating."""
        progress = self.progress
        at_start = self.run.validates_at_start and progress.step == progress.start_step
        on_schedule = at_start or Event(progress, self.num_steps).is_due(self.run.options.val_freq)
        return on_schedule and progress.validated_step != progress.step

    def is_out_of_patience(self) -> bool:
        return self.progress.validations_without_gain >= (self.run.options.patience or math.inf)

    def validate(self) -> Event:
        validation, progress = self.validation, self.progress
        with self._evaluating():
            scores = self._scores()
            images = dict(validation.draw()) if self.run.folder else {}
        score = float(scores[validation.key])
        if not math.isfinite(score):
            raise Diverged(f"the score {validation.key} is {score} at step {progress.step}; try a lower --lr")

        event = Event(progress, self.num_steps, pictures=images, is_test=validation.data.origin.is_test)
        event.validation = {"step": progress.step, **scores}
        # On a few images a score soon reaches its ceiling of 1, and the weights go on improving.
        is_perfect = validation.higher_is_better and score == self.saved_score == 1 != progress.start_score
        if is_perfect or validation.replaces(score, self.saved_score):
            event.is_best, self.saved_score = True, score
        progress.validated_step, progress.last_score = progress.step, score
        progress.validations_without_gain += 1
        if validation.replaces(score, progress.best_score):
            progress.best_score, progress.validations_without_gain = score, 0
        if progress.step == progress.start_step:
            progress.start_score = score
        if validation.thresholds:
            progress.thresholds = dict(validation.thresholds(scores))
        event.ends_run = progress.step == self.num_steps or self.is_out_of_patience()
        return event

    def sum_up(self) -> None:
        """Log the reason for an early stop, and how much the score has changed since the start."""
        progress, start, best = self.progress, self.progress.start_score, self.saved_score
        if progress.step < self.num_steps:
            log.info(
                "--patience ends the run: the score did not improve in %d validations",
                progress.validations_without_gain,
            )
        if start is None or best is None or progress.step == progress.start_step:
            return
        figures = self.validation.key, start, progress.last_score, best
        log.info("%s was %.4f at the start and %.4f at the end; best.ckpt has %.4f", *figures)
        if best == start and not self.validation.data.origin.is_test:
            advice = "" if progress.last_score == start else "; try more steps, or a lower --lr"
            if start == 1 and self.validation.higher_is_better:
                advice = "; the score was already perfect, so validate on more or harder images"
            log.info(
                "best.ckpt keeps the weights of step %d, because no later step scored better%s",
                progress.start_step,
                advice,
            )

    def read_best(self, fingerprint: int) -> None:
        """On a resume, read the score of best.ckpt. If the validation data may have changed, score best.ckpt again."""
        folder, ranks, best = self.run.folder, self.run.ranks, None
        if folder and folder.best.exists():
            with contextlib.suppress(DamagedFile):
                best = load_checkpoint(folder.best)
        if not (header := ranks.share(best.header if best else {})).get("progress"):
            self.progress.best_score = None
            return
        self.saved_score = recorded = header["progress"].get("last_score", header["progress"]["best_score"])
        if header.get("validation") == fingerprint:
            return

        own = self.state.arrays()
        assign(self.state.tensors, best.arrays if best else own)
        ranks.copy_from_first(self.state.tensors)
        with self._evaluating():
            self.saved_score = score = float(self._scores()[self.validation.key])
        assign(self.state.tensors, own)
        is_news = ranks.share(self.run.checkpoint and self.run.checkpoint.header.get("validation")) != fingerprint
        if is_news and not math.isclose(score, recorded, rel_tol=1e-5):  # other kernels round differently
            figures = self.validation.key, score, recorded
            log.warning("the validation data has changed: best.ckpt now has %s %.4f instead of %.4f", *figures)
            self.progress.best_score, self.progress.start_score, self.progress.validations_without_gain = score, None, 0

    def _scores(self) -> dict[str, Any]:
        return self.run.ranks.share(dict(self.validation.score()))  # all ranks must draw the same conclusions

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        self.run.ranks.copy_from_first(self.state.buffers)  # score the batch statistics that get saved
        self.network.set_train(False)
        with self.state.averaged():
            yield
        self.network.set_train(True)
