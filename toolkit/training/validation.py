"""Scoring the network during training."""

import contextlib
import io
import math
import pickle
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from mindspore import nn

from mszoo.common.errors import Diverged
from mszoo.common.events import Event, Progress
from mszoo.common.log import log

from ..data.splits import Origin
from ..nn.parameters import assign
from ..options.training import TrainOptions
from ..weights.format import DamagedFile, load_checkpoint
from .run import Run
from .train_state import TrainState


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
    origin: Origin = field(default_factory=Origin)
    """Where the data comes from, as `choose_validation` returns it."""

    def fingerprint(self, options: TrainOptions) -> int:
        """Return a checksum that differs if the validation data may differ."""
        files = list(map(Path, self.files))
        sizes = [file.stat().st_size if file.exists() else 0 for file in files]
        pickler = _ContentPickler(content := io.BytesIO(), protocol=4)
        pickler.fast = True  # equal objects then give equal bytes, whether or not they are the same object
        pickler.dump((options.data_dir, options.eval_data_dir, files, sizes, self.truth))
        return zlib.crc32(content.getvalue())


class _ContentPickler(pickle.Pickler):
    """Leaves out what depends on how the script was started: the names of modules, and the working directory."""

    def persistent_id(self, value: object) -> str | None:
        if isinstance(value, type):
            return value.__qualname__
        return str(value.absolute()) if isinstance(value, Path) else None


@dataclass
class Validator:
    validation: Validation | None
    run: Run
    network: nn.Cell
    state: TrainState
    num_steps: int
    # The score of best.ckpt. After a resume from an older checkpoint, it can be better than any that `progress` knows.
    saved_score: float | None = None

    def is_due(self, progress: Progress) -> bool:
        """Tell whether to validate now. That includes just after a resume, if the run stopped before validating."""
        at_start = self.run.validates_at_start and progress.step == progress.start_step
        on_schedule = at_start or Event(progress, self.num_steps).is_due(self.run.options.val_freq)
        return self.validation is not None and on_schedule and progress.validated_step != progress.step

    def is_out_of_patience(self, progress: Progress) -> bool:
        return progress.validations_without_gain >= (self.run.options.patience or math.inf)

    def validate(self, progress: Progress) -> Event:
        assert self.validation is not None
        event = Event(progress, self.num_steps, is_test=self.validation.origin.is_test)
        with self._evaluating():
            scores = self._scores()
            if self.run.folder:
                event.pictures.update(self.validation.pictures())

        score = float(scores[self.validation.key])
        if not math.isfinite(score):
            raise Diverged(f"{self.validation.key} is {score} at step {progress.step}; try a lower --lr")
        gains = self._replaces(score, progress.best_score)
        # On a few images a score soon reaches its ceiling of 1, and the weights go on improving.
        is_perfect = self.validation.higher_is_better and score == self.saved_score == 1 != progress.start_score
        event.is_best = is_perfect or self._replaces(score, self.saved_score)
        event.validation = {"step": progress.step, **scores}
        progress.validated_step, progress.last_score = progress.step, score
        progress.validations_without_gain = 0 if gains else progress.validations_without_gain + 1
        if gains:
            progress.best_score = score
        if event.is_best:
            self.saved_score = score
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
        start, best = progress.start_score, self.saved_score
        if self.validation is None or start is None or best is None or progress.step == progress.start_step:
            return
        figures = self.validation.key, start, progress.last_score, best, best - start
        log.info("%s went from %.4f at the start to %.4f; best.ckpt has %.4f (%+.4f)", *figures)
        if best == start and not self.validation.origin.is_test:
            log.warning("no validation beat the start, so best.ckpt holds the initial weights; try a lower --lr")

    def read_best(self, progress: Progress, fingerprint: int) -> None:
        """On a resume, learn the score of best.ckpt. If it may be from other validation data, score the file again."""
        assert self.validation is not None
        folder, ranks, best = self.run.folder, self.run.ranks, None
        if folder and folder.best.exists():
            with contextlib.suppress(DamagedFile):
                best = load_checkpoint(folder.best)
        header = ranks.share(best.header if best else {})
        recorded = header.get("progress", {}).get("last_score", header.get("progress", {}).get("best_score"))
        self.saved_score = recorded
        if recorded is not None and header.get("validation") != fingerprint:
            own = self.state.arrays()
            assign(self.state.tensors, best.arrays if best else own)
            ranks.copy_from_first(self.state.tensors)
            with self._evaluating():
                self.saved_score = float(self._scores()[self.validation.key])
            assign(self.state.tensors, own)

        resumed_fingerprint = ranks.share(self.run.checkpoint and self.run.checkpoint[1].header.get("validation"))
        if resumed_fingerprint == fingerprint:
            return
        if self.saved_score is None:
            progress.best_score = None
        elif not math.isclose(self.saved_score, recorded, rel_tol=1e-5):  # other kernels round differently
            scores = self.validation.key, self.saved_score, recorded
            log.warning("the validation data has changed: on it best.ckpt has %s %.4f, and not %.4f", *scores)
            progress.best_score, progress.start_score, progress.validations_without_gain = self.saved_score, None, 0

    def _replaces(self, score: float, earlier: float | None) -> bool:
        """Tell whether `score` beats `earlier`. A test split must not choose, so there the latest score always wins."""
        assert self.validation is not None
        if earlier is None or self.validation.origin.is_test:
            return True
        return score > earlier if self.validation.higher_is_better else score < earlier

    def _scores(self) -> dict[str, Any]:
        assert self.validation is not None
        return self.run.ranks.share(dict(self.validation.score()))  # all ranks must draw the same conclusions

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        self.run.ranks.copy_from_first(self.state.buffers)  # score the batch statistics that get saved
        self.network.set_train(False)
        with self.state.averaged():
            yield
        self.network.set_train(True)
